"""Ask someone to prove who they are: as the second step of a sign-in, or to confirm it later."""

import time
from typing import Any

from axes.handlers.proxy import AxesProxyHandler
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import authenticate, user_login_failed
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agents.identity import factors, sessions
from agents.models import Person
from approvals.dashboard.access import next_url, perhaps_enrolling
from approvals.dashboard.sign_in import first_step
from toolhub.calls.refusals import Refusal


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def second_step(request: HttpRequest) -> HttpResponse:
    then = next_url(request) or "/"
    if not (halfway := first_step.halfway(request)):
        if request.method == "POST":
            messages.warning(request, "That took too long. Sign in again.")
        return redirect_to_login(then)
    person, method = halfway
    if request.method != "POST":
        return _ask(request, person)
    try:
        factor = _factor_in(request, person)
    except Refusal as refusal:
        return _ask(request, person, refusal)
    sessions.start(request, person, method, proved_at=time.time(), factor=factor)
    return redirect(then)


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@perhaps_enrolling
def confirm(request: HttpRequest, person: Person) -> HttpResponse:
    """Take a fresh proof, for a rule that demands one or, with `?factors`, to change factors."""
    has_factor, is_for_factors = factors.of(person).exists(), "factors" in request.GET
    is_linked = person.subject and person.issuer == settings.OIDC_ISSUER
    has_password = settings.PASSWORDS and person.has_usable_password()
    ways: dict[str, Any] = {
        "is_confirming": True,
        "is_for_factors": is_for_factors,
        "by_sign_on": is_linked and not (is_for_factors and has_factor),
        "by_password": is_for_factors and has_password and not has_factor,
    }
    if request.method != "POST":
        return _ask(request, person, **ways)
    try:
        if ways["by_password"]:
            _check_password(request, person)
            sessions.note(request, proved_at=time.time())
        else:
            sessions.note_factor(request, kind := _factor_in(request, person))
            sessions.log_event("confirmed", request, person.actor, method=kind)
    except Refusal as refusal:
        return _ask(request, person, refusal, **ways)
    return redirect(next_url(request) or "/")


def _check_password(request: HttpRequest, person: Person) -> None:
    request.proving = person.name  # type: ignore[attr-defined]
    if not authenticate(request, username=person.name, password=request.POST.get("password", "")):
        raise Refusal("That is not your password.")


def _factor_in(request: HttpRequest, person: Person) -> str:
    """Check the form's factor. A wrong one counts towards the lock-out, like a wrong password."""
    request.proving = person.name  # type: ignore[attr-defined]
    who, form = {"username": person.name}, request.POST
    try:
        if not AxesProxyHandler.is_allowed(request, who):
            request.axes_locked_out = True  # type: ignore[attr-defined]
            raise Refusal("There have been too many attempts.")
        code, passkey = form.get("code", ""), form.get("passkey", "")
        kind = factors.check(request, person, code=code, passkey=passkey)
    except Refusal:
        user_login_failed.send(__name__, credentials=who, request=request)
        raise
    AxesProxyHandler.user_logged_in(__name__, request, person)  # It forgets the wrong ones.
    return kind


def _ask(
    request: HttpRequest, person: Person, refusal: Refusal | None = None, **ways: Any
) -> HttpResponse:
    kinds = set(factors.of(person).values_list("type", flat=True))
    context = {"name": person.name, "kinds": kinds, "next": next_url(request), "refusal": refusal}
    if factors.PASSKEY in kinds:
        from agents.identity import allauth_factors

        context["challenge"] = allauth_factors.challenge(request, person, to_add=False)
    status = refusal.status if refusal else 200
    return render(request, "dashboard/sign_in/proof.html", context | ways, status=status)
