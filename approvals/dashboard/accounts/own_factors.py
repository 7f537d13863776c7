"""Let a person who has just proved who they are add and remove their own second factors."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agents.identity import factors, sessions
from agents.models import Person
from approvals.dashboard.access import next_url, perhaps_enrolling
from approvals.dashboard.accounts.forms import Done, answer, decrypted
from toolhub.calls import crypto
from toolhub.calls.refusals import Forbidden, Refusal

Form = Callable[[HttpRequest, Person], tuple[str, list[str]]]


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@perhaps_enrolling
def page(request: HttpRequest, person: Person) -> HttpResponse:
    forms = {do: partial(_change, form) for do, form in _FORMS.items()}
    context = partial(_context, request, person)
    return answer(request, "dashboard/accounts/factors.html", context, forms, person)


def _is_fresh(request: HttpRequest, person: Person) -> bool:
    return sessions.is_fresh(request, by_factor=factors.of(person).exists())


def _context(request: HttpRequest, person: Person) -> dict[str, Any]:
    from agents.identity import allauth_factors

    own = {one.type: one for one in factors.of(person)}
    codes = own.get(factors.RECOVERY_CODES)
    context = {
        "factors": factors.names_of(person),
        "codes_left": codes and allauth_factors.count_unused(codes),
        "must_enrol": sessions.must_enrol(request, person),
        "next": next_url(request),
    }
    if not _is_fresh(request, person):
        return context
    context["challenge"] = allauth_factors.challenge(request, person, to_add=True)
    if factors.APP not in own:
        secret = _carried(request) or allauth_factors.new_secret()
        context["app"] = {
            "key": secret,
            "picture": allauth_factors.qr_code(person, secret),
            "carried": crypto.encrypt(secret, owner=_owner(request)),
        }
    return context


def _owner(request: HttpRequest) -> str:
    return f"app:{request.session.session_key}"


def _carried(request: HttpRequest) -> str:
    """Return the secret that the form was drawn with, which is not stored until a code fits it."""
    return decrypted(request.POST.get("carried", ""), _owner(request))


def _change(form: Form, request: HttpRequest, person: Person) -> Done:
    if not _is_fresh(request, person):
        raise Forbidden("Confirm who you are first.")
    message, codes = form(request, person)
    update_session_auth_hash(request, person)  # Any other session may have been ended.
    spelt = "\n".join(f"{one[:4]}-{one[4:8]}-{one[8:]}" for one in codes)
    return Done(message, spelt, request.get_full_path())


def _add_passkey(request: HttpRequest, person: Person) -> tuple[str, list[str]]:
    name, answered = request.POST.get("name", ""), request.POST.get("passkey", "")
    codes = factors.add_passkey(request, person, name, answered)
    sessions.note_factor(request, "passkey")
    return "Added the passkey.", codes


def _add_app(request: HttpRequest, person: Person) -> tuple[str, list[str]]:
    if not (secret := _carried(request)):
        raise Refusal("This form has expired. Scan the new picture.")
    codes = factors.add_app(person, secret, request.POST.get("code", ""))
    sessions.note_factor(request, "code")
    return "Added the authenticator app.", codes


def _remove(request: HttpRequest, person: Person) -> tuple[str, list[str]]:
    factors.remove(person, request.POST.get("factor", ""))
    if not factors.of(person).exists():
        sessions.note(request, factor="")
    return "Removed it, and signed you out everywhere else.", []


def _renew(request: HttpRequest, person: Person) -> tuple[str, list[str]]:
    return "Your earlier recovery codes no longer work.", factors.renew_recovery_codes(person)


_FORMS: dict[str, Form] = {
    "passkey": _add_passkey,
    "app": _add_app,
    "remove": _remove,
    "renew": _renew,
}
