"""Send a browser to the identity provider, and take it back, to sign in or to confirm who it is.

A link leads there, not a form, because `form-action 'self'` also covers a form's redirects.
"""

from types import ModuleType
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from agents.identity import sessions, sign_on
from approvals.dashboard.access import next_url
from approvals.dashboard.sign_in import first_step
from toolhub.audit.actors import SERVER
from toolhub.calls.refusals import Forbidden, Refusal

if TYPE_CHECKING:
    from agents.identity.oidc import Trip


@require_GET
def start(request: HttpRequest) -> HttpResponse:
    oidc, person = _oidc(), sessions.person_of(request)
    confirming = person.pk if person and "confirm" in request.GET else None
    try:
        response: HttpResponse = oidc.send_to_provider(
            request, next_url(request) or "/", confirming
        )
    except Refusal as refusal:
        return first_step.refuse(request, refusal)
    if person is None:
        request.session.set_expiry(first_step.UNFINISHED_SECONDS)
    return response


@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    oidc, trip, claims = _oidc(), None, None
    try:
        trip = oidc.end_trip(request)
        claims = oidc.claims_from(request, trip)
        if trip.confirming:
            return _confirm(request, trip, claims)
        person = sign_on.person_for(claims)
    except Refusal as refusal:
        if claims:
            who = {"issuer": settings.OIDC_ISSUER, "subject": ascii(claims["sub"])[1:-1][:255]}
            sessions.log_event("sign_on_refused", request, SERVER, **who, reason=str(refusal))
        return first_step.refuse(request, refusal, trip.next if trip else "")
    return first_step.admit(request, person, "sign_on", trip.next, oidc.authenticated_at(claims))


def _confirm(request: HttpRequest, trip: "Trip", claims: dict[str, Any]) -> HttpResponse:
    person, theirs = sessions.person_of(request), (settings.OIDC_ISSUER, claims["sub"])
    if not person or person.pk != trip.confirming or (person.issuer, person.subject) != theirs:
        raise Forbidden("At the identity provider you are someone else than you are in Toolhub.")
    sign_on.person_for(claims)  # What the provider has taken away since the sign-in goes now.
    if not (at := _oidc().authenticated_at(claims, trip)):
        raise Forbidden(
            "The identity provider did not say that it has just checked who you are, so this "
            "proves nothing. Sign out there and try again, or use a second factor."
        )
    sessions.note(request, proved_at=at, confirmed_by="sign_on", confirmed_at=at)
    sessions.log_event("confirmed", request, person.actor, method="sign_on")
    return redirect(trip.next)


def _oidc() -> ModuleType:
    if not settings.OIDC_ISSUER:
        raise Http404
    from agents.identity import oidc

    return oidc
