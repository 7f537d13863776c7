"""Let a person change their own password and tokens, and link their Slack account."""

from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth import authenticate, update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from agents.identity import factors, person_actions, slack_links
from agents.identity.slack_links import Challenge
from agents.models import Person
from approvals.dashboard.access import signed_in
from approvals.dashboard.accounts.forms import TOKEN_FORMS, Done, answer, keys_of
from toolhub.calls.refusals import Conflict, Refusal

_CHALLENGE = "slack_challenge"


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    forms, context = {**TOKEN_FORMS, "password": _change_password}, partial(_details, person)
    return answer(request, "dashboard/accounts/account.html", context, forms, person, person)


def _details(person: Person) -> dict[str, Any]:
    has_password = settings.PASSWORDS and person.has_usable_password()
    return {
        "has_password": has_password,
        "has_slack": bool(settings.SLACK_BOT_TOKEN),
        "factors": factors.names_of(person),
        **keys_of(person),
    }


def _change_password(request: HttpRequest, person: Person, _owner: Person) -> Done:
    name, old, new, again = (
        request.POST.get(field, "") for field in ("username", "old", "new", "again")
    )
    if name != person.name:
        raise Conflict(f"You are now signed in as {person.name}. Try again.")
    if new != again:
        raise Refusal("The two new passwords differ.")
    # This authenticates as sign-in does, so that guesses made here count towards the lock-out.
    if authenticate(request, username=name, password=old) is None:
        raise Refusal("That is not your current password.")
    if new == old:
        raise Refusal("The new password is the same as your current one. Choose another.")
    person_actions.reset_password(person, new, actor=person.actor)
    update_session_auth_hash(request, person)
    return Done("Your password is changed, and you are signed out everywhere else.")


@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def slack_page(request: HttpRequest, person: Person) -> HttpResponse:
    forms: dict[str, Any] = {"link": _link, "unlink": _unlink}
    context = partial(_slack_details, request, person)
    return answer(request, "dashboard/accounts/slack_link.html", context, forms, person)


def _slack_details(request: HttpRequest, person: Person) -> dict[str, Any]:
    if person.slack_id or not settings.SLACK_BOT_TOKEN:
        return {}
    challenge = _challenge(request)
    if not (challenge and challenge.is_live):
        request.session[_CHALLENGE] = challenge = Challenge.new()
    return {"command": challenge.command_for(person), "minutes": slack_links.MINUTES}


def _challenge(request: HttpRequest) -> Challenge | None:
    return Challenge(*stored) if (stored := request.session.get(_CHALLENGE)) else None


def _link(request: HttpRequest, person: Person) -> Done:
    slack_links.link(person, _challenge(request), request.POST.get("code", ""))
    del request.session[_CHALLENGE]
    return Done("Your Slack account is linked.")


def _unlink(_request: HttpRequest, person: Person) -> Done:
    slack_links.unlink(person, actor=person.actor)
    return Done("No Slack account is linked to you now.")
