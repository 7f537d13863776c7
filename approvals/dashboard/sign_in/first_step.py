"""Sign people in by a password or a one-time link, and show why a sign-in was refused."""

import time
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agents.identity import factors, person_actions, sessions
from agents.models import Person
from approvals.dashboard.access import next_url
from toolhub.calls.refusals import Forbidden, Refusal

UNFINISHED_SECONDS = 600
"""A sign-in may wait this long for the provider, and again for a second factor."""

_HALFWAY = "awaiting_factor"


class SignIn(LoginView):
    template_name = "dashboard/sign_in/login.html"
    redirect_authenticated_user = True

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(
            nobody_yet=not (settings.OIDC_ISSUER or Person.objects.exists()),
            has_sign_on=bool(settings.OIDC_ISSUER),
            has_passwords=settings.PASSWORDS,
            **kwargs,
        )

    def get_form(self, form_class: Any = None) -> AuthenticationForm:
        if not (settings.PASSWORDS or self.request.method in ("GET", "HEAD")):
            raise PermissionDenied("Passwords are off. Use single sign-on.")
        return super().get_form(form_class)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        person = form.get_user()
        assert isinstance(person, Person)
        if not person.has_access:
            return refuse(self.request, Forbidden("You have no role. Ask an admin for one."))
        return admit(self.request, person, "password", self.get_success_url(), time.time())


@require_http_methods(["GET", "HEAD", "POST"])
def by_link(request: HttpRequest) -> HttpResponse:
    """Sign in with a link from the command line. Only a POST uses it up, as chats fetch links."""
    person = person_actions.person_with_link(request.GET.get("key", ""))
    if person is None:
        return refuse(request, Forbidden("This link has expired, or has been used already."))
    if request.method != "POST":
        return render(request, "dashboard/sign_in/link.html", {"name": person.name})
    return admit(request, person, "link", "/", time.time())


def admit(
    request: HttpRequest, person: Person, method: str, then: str, proved_at: float
) -> HttpResponse:
    """Sign in someone who has passed the first step, or ask for their second factor."""
    if not factors.of(person).exists():
        sessions.start(request, person, method, proved_at=proved_at)
        return redirect(then)
    request.session.flush()
    request.session.set_expiry(UNFINISHED_SECONDS)
    request.session[_HALFWAY] = [
        person.pk,
        person_actions.sign_in_state(person),
        method,
        time.time(),
    ]
    return redirect_to_login(then, "login-factor")


def halfway(request: HttpRequest) -> tuple[Person, str] | None:
    """Return who has passed the first step in this browser, and how, if that still holds."""
    number, state, method, at = request.session.get(_HALFWAY, [None, "", "", 0])
    person = Person.objects.filter(pk=number).first()
    if not (person and person.has_access) or time.time() - at >= UNFINISHED_SECONDS:
        return None
    return (person, method) if person_actions.sign_in_state(person) == state else None


def refuse(request: HttpRequest, refusal: Refusal, then: str = "") -> HttpResponse:
    context = {"refusal": refusal, "next": then or next_url(request)}
    return render(request, "dashboard/sign_in/refused.html", context, status=refusal.status)


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    """Answer for django-axes once there have been too many wrong passwords."""
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    context = {"minutes": seconds // 60, "next": next_url(request)}
    response = render(request, "dashboard/sign_in/locked_out.html", context, status=429)
    response["Retry-After"] = seconds
    return response
