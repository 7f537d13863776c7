"""Show and change people and their groups, and one person with their tokens."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from agents.identity import factors
from agents.identity import person_actions as actions
from agents.identity.lockout import lockouts
from agents.models import Person, Role
from approvals.dashboard.access import or_404, signed_in
from approvals.dashboard.accounts.forms import TOKEN_FORMS, Done, answer, check_access, keys_of
from approvals.dashboard.components.conflicts import Stored
from toolhub.calls import policies
from toolhub.calls.refusals import Refusal

_ROLES = {
    Role.REVIEWER: "Approves and rejects calls",
    Role.AUDITOR: "Reads the record, agents and people",
    Role.ADMIN: "Changes the policy, tools, agents and people",
}


@dataclass(frozen=True)
class Group:
    name: str
    members: list[Person]
    rules: list[str]

    @property
    def lacks_reviewers(self) -> bool:
        return bool(self.rules) and not any(one.may_decide for one in self.members)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def list_page(request: HttpRequest, person: Person) -> HttpResponse:
    check_access(request, person, "people")
    context = partial(_list, request)
    return answer(request, "dashboard/accounts/people.html", context, {"add": _add}, person)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def person_page(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_access(request, person, "people")
    subject, context = or_404(actions.find_person, name), partial(_details, request, name)
    return answer(request, "dashboard/accounts/person.html", context, _FORMS, person, subject)


def _list(request: HttpRequest) -> dict[str, Any]:
    people = list(Person.objects.order_by("-is_active", "name"))
    rules = policies.in_force().policy.enforced
    named = {rule.name: {*rule.reviewers, *rule.escalate_to} for rule in rules}
    active = [one for one in people if one.is_active]
    groups = [
        Group(
            name,
            [one for one in active if name in one.groups],
            [rule for rule, groups in named.items() if name in groups],
        )
        for name in sorted(set().union(*named.values(), *(one.groups for one in active)))
    ]
    choices = _choices(request, [Role.REVIEWER])
    marks = {"locked_out": lockouts(people), "enrolled": factors.enrolled()}
    return {"people": people, "groups": groups, **marks, **choices}


def _details(request: HttpRequest, name: str) -> dict[str, Any]:
    subject = actions.find_person(name)  # Afresh: a refused form may have changed the object.
    return {
        "subject": subject,
        "stored": (stored := _stored(subject)),
        "current": stored.values,
        "lockouts": lockouts([subject]).get(subject),
        "factors": factors.names_of(subject),
        "has_sign_on": bool(settings.OIDC_ISSUER),
        "has_passwords": settings.PASSWORDS,
        "roles_follow_groups": bool(settings.OIDC_ROLES and subject.external_id),
        "all_need_factors": settings.FACTOR_REQUIRED,
        "owned": subject.agents.order_by("name"),
        **_choices(request, subject.roles),
        **keys_of(subject),
    }


def _stored(subject: Person) -> Stored:
    return Stored(
        {
            "role": ("Roles", subject.roles),
            "groups": ("Groups", ", ".join(subject.groups)),
            "email": ("Mail address", subject.email),
        }
    )


def _choices(request: HttpRequest, roles: list[Any]) -> dict[str, Any]:
    if request.POST.get("do") in ("add", "change"):
        roles = request.POST.getlist("role")
    return {
        "roles": [(role, meaning, role in roles) for role, meaning in _ROLES.items()],
        "known_groups": sorted(actions.known_groups()),
    }


def _description(form: QueryDict) -> dict[str, Any]:
    return {
        "roles": form.getlist("role"),
        "groups": [form.get("groups", "")],
        "email": form.get("email", ""),
    }


def _add(request: HttpRequest, person: Person) -> Done:
    name, password = request.POST.get("name", ""), actions.first_password()
    added = actions.add_person(name, password, **_description(request.POST), actor=person.actor)
    return Done(f"Added {added.name}.", password or "", reverse("person", args=[added.name]))


def _change(request: HttpRequest, person: Person, subject: Person) -> Done:
    _stored(subject).check(request)
    actions.change_person(subject, **_description(request.POST), actor=person.actor)
    has_stepped_down = subject == person and not subject.is_admin
    return Done("Saved.", url=reverse("account") if has_stepped_down else "")


def _reset(_request: HttpRequest, person: Person, subject: Person) -> Done:
    if subject == person:  # It would sign them out before they had seen the new one.
        raise Refusal("Change your own password under Your account.")
    password = actions.new_password()
    actions.reset_password(subject, password, actor=person.actor)
    return Done(f"{subject.name} is signed out, and has a new password.", password)


def _unlock(_request: HttpRequest, person: Person, subject: Person) -> Done:
    actions.unlock_person(subject, actor=person.actor)
    return Done(f"{subject.name} can sign in again.")


def _disable(_request: HttpRequest, person: Person, subject: Person) -> Done:
    actions.disable_person(subject, actor=person.actor)
    return Done(f"Disabled {subject.name}.")


def _enable(_request: HttpRequest, person: Person, subject: Person) -> Done:
    password = actions.first_password(subject)
    actions.enable_person(subject, password, actor=person.actor)
    if password is None:
        return Done(f"Enabled {subject.name}, who can sign on again.")
    return Done(f"Enabled {subject.name}, with a new password.", password)


def _link(request: HttpRequest, person: Person, subject: Person) -> Done:
    actions.link_person(subject, request.POST.get("external_id", ""), actor=person.actor)
    return Done(f"{'Linked' if subject.external_id else 'Unlinked'} {subject.name}.")


def _require_factor(request: HttpRequest, person: Person, subject: Person) -> Done:
    factors.require(subject, request.POST.get("required") == "yes", actor=person.actor)
    state = "required" if subject.must_use_factor else "optional"
    return Done(f"A second factor is now {state} for {subject.name}.")


def _reset_factors(_request: HttpRequest, person: Person, subject: Person) -> Done:
    if subject == person:  # A stolen session could otherwise replace the factors that it lacks.
        raise Refusal("Change your own second factors under Your account.")
    factors.reset(subject, actor=person.actor)
    return Done(f"{subject.name} is signed out, and has no second factor.")


_FORMS = {
    **TOKEN_FORMS,
    "change": _change,
    "reset": _reset,
    "unlock": _unlock,
    "disable": _disable,
    "enable": _enable,
    "link": _link,
    "require-factor": _require_factor,
    "reset-factors": _reset_factors,
}
