"""Keep in a session how its person proved who they are, and record sign-ins and lock-outs.

Every process imports this, so it imports no page.
"""

import math
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from axes.signals import user_locked_out
from django.conf import settings
from django.contrib.auth import login, logout, user_logged_in, user_logged_out
from django.db import transaction
from django.http import HttpRequest

from agents.models import Person
from toolhub.audit import events
from toolhub.audit.actors import SERVER, Actor
from toolhub.calls.review.decision_channels import Channel, Via

WAYS = {
    "password": "a password",
    "sign_on": "single sign-on",
    "link": "a one-time link",
    "passkey": "a passkey",
    "code": "an authenticator code",
    "recovery_code": "a recovery code",
}
"""The ways to prove who one is, by their names on the record."""

FRESH_SECONDS = 300
"""A proof lets its person change their second factors for this long."""

_KEY = "sign_in"


@dataclass(frozen=True)
class SignIn:
    """The defaults describe a session that an earlier release began. Times are Unix times."""

    method: str = "password"
    factor: str = ""
    started_at: float | None = None
    proved_at: float = 0
    """When the person last proved who they are in any way, even by a password."""
    confirmed_by: str = ""
    confirmed_at: float = 0
    """When they last did so in a way that meets a rule's `confirm_within`."""


def sign_in_of(request: HttpRequest) -> SignIn:
    return SignIn(**request.session.get(_KEY, {}))


def start(
    request: HttpRequest, person: Person, method: str, *, proved_at: float, factor: str = ""
) -> None:
    request.signed_in_with = {"method": method, "factor": factor or None}  # type: ignore[attr-defined]
    login(request, person, backend="django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(None)
    request.session[_KEY] = asdict(SignIn(method, started_at=time.time(), proved_at=proved_at))
    if factor:
        note_factor(request, factor)


def note(request: HttpRequest, **changes: Any) -> None:
    request.session[_KEY] = asdict(replace(sign_in_of(request), **changes))


def note_factor(request: HttpRequest, kind: str) -> None:
    now, factor = time.time(), sign_in_of(request).factor or kind
    note(request, factor=factor, proved_at=now, confirmed_by=kind, confirmed_at=now)


def person_of(request: HttpRequest) -> Person | None:
    """Return who is signed in, after ending a session that may no longer go on."""
    if not isinstance(person := request.user, Person):
        return None
    sign_in = sign_in_of(request)
    # Django alone would count the lifetime from the session's latest change.
    is_over = sign_in.started_at and time.time() - sign_in.started_at > settings.SESSION_COOKIE_AGE
    is_allowed = settings.PASSWORDS or sign_in.method != "password"
    if person.has_access and is_allowed and not is_over:
        return person
    logout(request)
    return None


def must_enrol(request: HttpRequest, person: Person) -> bool:
    return person.needs_factor and not sign_in_of(request).factor


def is_fresh(request: HttpRequest, *, by_factor: bool) -> bool:
    sign_in = sign_in_of(request)
    if by_factor and sign_in.confirmed_by == "sign_on":
        return False
    return time.time() - (sign_in.confirmed_at if by_factor else sign_in.proved_at) <= FRESH_SECONDS


def via(request: HttpRequest, channel: Channel) -> Via:
    """Describe a decision that is made now, in this session."""
    sign_in = sign_in_of(request)
    described = Via(channel, signed_in=sign_in.method, factor=sign_in.factor)
    if channel != Channel.PAGE or not sign_in.confirmed_by:
        return described
    ago = max(1, math.ceil(time.time() - sign_in.confirmed_at))
    return replace(described, confirmed_by=sign_in.confirmed_by, confirmed_ago=ago)


def connect_signals() -> None:
    user_logged_in.connect(_signed_in)
    user_logged_out.connect(_signed_out)
    user_locked_out.connect(_locked_out)


def _signed_in(request: HttpRequest, user: Person, **_: object) -> None:
    log_event("signed_in", request, user.actor, **getattr(request, "signed_in_with", {}))


def _signed_out(request: HttpRequest, user: Person | None, **_: object) -> None:
    if user:
        log_event("signed_out", request, user.actor)


def _locked_out(request: HttpRequest, **_: object) -> None:
    # axes signals every attempt during a lock-out, but counts only the one that began it.
    if not getattr(request, "axes_failures_since_start", None):
        return
    # An unknown name may be a password in the wrong field, and the record cannot be erased.
    typed = getattr(request, "proving", None) or request.POST.get("username", "").strip()
    person = Person.objects.filter(name__iexact=typed).first()
    log_event("locked_out", request, SERVER, person=person.name if person else None)


def log_event(kind: str, request: HttpRequest, actor: Actor, **data: Any) -> None:
    address = request.META.get("REMOTE_ADDR")
    with transaction.atomic():
        events.log(events.SIGN_INS, kind, actor=actor, address=address, **data)
