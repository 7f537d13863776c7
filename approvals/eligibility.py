"""Say which calls a person may decide, and why they may not decide the others.

Each `bar_to_` function returns the refusal that stops the person, or None if nothing does.
"""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet

from agents.identity.access import visible_calls
from agents.models import Caller, Person
from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call, Decision, ToolVersion
from toolhub.calls.refusals import Conflict, Forbidden, Refusal
from toolhub.calls.review import quorum
from toolhub.calls.review.decision_channels import Via
from toolhub.calls.review.requirements import Requirement
from toolhub.calls.status import Status
from toolhub.policy.durations import spell


class Unconfirmed(Forbidden):
    """A rule demands that its approvers have just proved who they are."""


def as_reviewer(caller: Caller) -> Person:
    if not isinstance(caller, Person):
        raise Forbidden("An agent can never decide a call.")
    if not caller.may_decide:
        raise Forbidden("Only someone with the role reviewer can decide a call.")
    return caller


def bar_to_rejecting(call: Call, person: Person) -> Refusal | None:
    required = [one.for_team(call.agent.team) for one in call.required or [Requirement()]]
    if any(one.includes(person.groups) for one in required):
        return None
    groups = sorted({group for one in required for group in one.groups})
    return Forbidden(f"Only a reviewer in {' or '.join(groups)} can decide this call.")


def bar_to_editing(call: Call, person: Person) -> Refusal | None:
    if call.damaged:
        return damaged_payloads.refusal(call)
    if any(quorum.qualifies(call, person, one) for one in call.required):
        return None
    whose = "by an agent that you own" if call.agent.owner_id == person.pk else "on your behalf"
    own = Forbidden(f"This call was made {whose}, so someone else must approve it.")
    return bar_to_rejecting(call, person) or own


def bar_to_approving(call: Call, person: Person) -> Refusal | None:
    if bar := bar_to_editing(call, person):
        return bar
    if person in quorum.approvers(call) and not to_confirm(call, person):
        return Conflict("You have approved this call already. It needs someone else as well.")
    if call.awaits_preview:
        return Conflict("The preview is not ready yet, and approval waits for it. Read it again.")
    return None


def to_confirm(call: Call, person: Person) -> list[Requirement]:
    """Return the requirements that a confirmed approval by this person would advance."""
    return [
        one
        for one in call.required
        if one.confirm_within
        and not one.met
        and quorum.qualifies(call, person, one)
        and person not in quorum.counted(call, one)
    ]


def unconfirmed(call: Call, person: Person, via: Via | None) -> Unconfirmed | None:
    ago = via.confirmed_ago if via else None
    limits = [one.confirm_within or 0 for one in to_confirm(call, person) if not one.accepts(ago)]
    if not limits:
        return None
    return Unconfirmed(
        "To approve this call you must have confirmed who you are within the last "
        f"{spell(timedelta(seconds=min(limits)))}. Do that on the call's page in the dashboard."
    )


def bar_to_settling(call: Call, person: Person) -> Refusal | None:
    """Refuse all but admins and the reviewers who could have rejected the call."""
    if person.is_admin:
        return None
    if not person.may_decide:
        return Forbidden("Only a reviewer or an admin can record what became of this call.")
    return bar_to_rejecting(call, person)


def awaiting_people() -> QuerySet[Call]:
    """Return the pending calls, except those that their preview may yet refuse."""
    refusing = ToolVersion.objects.filter(
        pk=OuterRef("version"), options__contains='"preview_refuses":true'
    )
    return Call.objects.filter(Q(awaits_preview=False) | ~Exists(refusing), status=Status.PENDING)


def queue_of(person: Person) -> QuerySet[Call]:
    """Return the pending calls that a reviewer's approval would advance, or all that others see."""
    pending = visible_calls(person) & awaiting_people()
    if not person.may_decide:
        return pending
    # Calls pending under the same rules have the same text here, so there are few kinds to check.
    any_call, others_calls = [], []
    voted = Decision.objects.filter(call=OuterRef("id"), reviewer=person, lapsed=False)
    is_owed = ~Q(Exists(voted))
    for kind in pending.order_by().values_list("requirements", flat=True).distinct():
        required = [Requirement(**one) for one in kind]
        mine = [one for one in required if not one.met and one.includes(person.groups)]
        if limits := [one.confirm_within for one in mine if one.confirm_within]:
            # An approval from before the rule asked for confirmation has to be given again.
            confirmed = voted.filter(confirmed_ago__lte=min(limits))
            is_owed |= Q(~Exists(confirmed), requirements=kind)
        if any(one.allow_self_approval for one in mine):
            any_call.append(kind)
        elif mine:
            others_calls.append(kind)
    own = Q(agent__owner=person)
    for mark in quorum.marks_of(person):
        own |= Q(behalf__contains=mark)
    open_to_them = Q(requirements__in=any_call) | (Q(requirements__in=others_calls) & ~own)
    return pending.filter(open_to_them, is_owed)
