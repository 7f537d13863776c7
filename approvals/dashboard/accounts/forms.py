"""Answer the forms on the pages of agents and people, and list their keys and tokens."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidTag
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from agents.identity import keys, person_actions
from agents.identity.names import duration
from agents.models import Caller, Person
from approvals.dashboard.access import check_admin, check_auditor
from toolhub.calls import crypto
from toolhub.calls.refusals import Refusal

_COOKIE = "toolhub_once"
_COOKIE_SECONDS = 60

ENDED_KEYS_SHOWN = 5


@dataclass(frozen=True)
class Done:
    """This says what a form did, any key or password that it made, and any page to go to next."""

    message: str
    secret: str = ""
    url: str = ""


def check_access(request: HttpRequest, person: Person, subject: str) -> None:
    if request.method == "POST":
        check_admin(person, f"change {subject}")
    check_auditor(person, f"see {subject}")


def answer(
    request: HttpRequest,
    template: str,
    context: Callable[[], dict[str, Any]],
    forms: Mapping[str, Callable[..., Done]],
    *arguments: object,
) -> HttpResponse:
    """Show the page, or call the form that `do` names with the request and `arguments`.

    After a refusal the page has `typed`, which holds that form's entries under its name.
    """
    if request.method != "POST":
        secret = decrypted(request.COOKIES.get(_COOKIE, ""), _owner(request, request.path))
        response = render(request, template, {**context(), "secret": secret})
        if secret:
            response.delete_cookie(_COOKIE)
        return response
    name = request.POST.get("do", "")
    if name not in forms:
        raise BadRequest
    try:
        done = forms[name](request, *arguments)
    except Refusal as refusal:
        refused = {"refusal": refusal, "typed": {name: request.POST}}
        return render(request, template, context() | refused, status=refusal.status)
    return _see_other(request, done)


def _see_other(request: HttpRequest, done: Done) -> HttpResponse:
    """Redirect, so that a reload repeats nothing. A secret goes by cookie, and is not stored."""
    messages.success(request, done.message)
    path = done.url or request.path
    response = redirect(path)
    if done.secret:
        response.set_cookie(
            _COOKIE,
            crypto.encrypt(done.secret, owner=_owner(request, path.partition("?")[0])),
            max_age=_COOKIE_SECONDS,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Strict",
        )
    return response


def decrypted(text: str, owner: str) -> str:
    """Return a secret that the browser carried for us, or "" if it is missing or not ours."""
    try:
        return str(crypto.decrypt(text, owner=owner))
    except (InvalidTag, ValueError):
        return ""


def _owner(request: HttpRequest, path: str) -> str:
    return f"once:{request.session.session_key}:{path}"


def keys_of(owner: Caller) -> dict[str, Any]:
    now, every = timezone.now(), owner.keys.order_by("-id")
    ended = every.filter(expires_at__lte=now)[:ENDED_KEYS_SHOWN]
    live = list(keys.working_at(now, every))
    return {"keys": [*live, *ended], "has_live_key": bool(live)}


def _issue_token(request: HttpRequest, person: Person, owner: Person) -> Done:
    lifetime = duration(request.POST.get("expires_in"))
    token = person_actions.issue_token(owner, lifetime=lifetime, actor=person.actor)
    return Done(f"{owner.name} has a new token.", token)


def _expire_token(request: HttpRequest, person: Person, owner: Person) -> Done:
    hint, after = request.POST.get("key", ""), duration(request.POST.get("after"))
    person_actions.expire_token(owner, hint, after=after, actor=person.actor)
    return Done(f"The token {keys.describe_end(after)}.")


TOKEN_FORMS = {"token": _issue_token, "expire": _expire_token}
