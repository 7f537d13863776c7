"""Which calls a person may decide, and why not the others."""

from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet

from agents.models import Caller, Person
from toolhub.calls import quorum
from toolhub.calls.models import Call, Decision
from toolhub.calls.refusals import Conflict, Forbidden, Refusal
from toolhub.calls.requirements import Requirement
from toolhub.calls.status import Status


def as_reviewer(caller: Caller) -> Person:
    if not isinstance(caller, Person):
        raise Forbidden("An agent can never decide a call.")
    if not caller.may_decide:
        raise Forbidden("Only someone with the role reviewer can decide a call.")
    return caller


def active_reviewers() -> list[Person]:
    return [person for person in Person.objects.filter(is_active=True) if person.may_decide]


def bar_to_rejecting(call: Call, person: Person) -> Refusal | None:
    if any(one.includes(person.groups) for one in call.required):
        return None
    groups = sorted({group for one in call.required for group in one.groups})
    return Forbidden(f"Only a reviewer in {' or '.join(groups)} can decide this call.")


def bar_to_editing(call: Call, person: Person) -> Refusal | None:
    if any(quorum.qualifies(call, person, one) for one in call.required):
        return None
    whose = "by an agent that you own" if call.agent.owner_id == person.pk else "on your behalf"
    own = Forbidden(f"This call was made {whose}, so someone else must approve it.")
    return bar_to_rejecting(call, person) or own


def bar_to_approving(call: Call, person: Person) -> Refusal | None:
    if bar := bar_to_editing(call, person):
        return bar
    if person in quorum.approvers(call):
        return Conflict("You have approved this call already. It needs someone else as well.")
    if call.awaits_preview:
        return Conflict("The preview is not ready yet, and approval waits for it. Read it again.")
    return None


def bar_to_settling(call: Call, person: Person) -> Refusal | None:
    """An unknown outcome is for admins, and for the reviewers who could have rejected the call."""
    if person.is_admin:
        return None
    if not person.may_decide:
        return Forbidden("Only a reviewer or an admin can record what became of this call.")
    return bar_to_rejecting(call, person) if call.required else None


def queue_of(person: Person) -> QuerySet[Call]:
    """The pending calls that this person's approval would move on. All, if they decide none."""
    pending = Call.objects.filter(status=Status.PENDING).select_related("agent")
    if not person.may_decide:
        return pending
    # Calls held by the same rules have the same text here, so there are few kinds to look at.
    any_call, others_calls = [], []
    for kind in pending.order_by().values_list("requirements", flat=True).distinct():
        required = [Requirement(**one) for one in kind]
        mine = [one for one in required if not one.met and one.includes(person.groups)]
        if any(one.allow_self_approval for one in mine):
            any_call.append(kind)
        elif mine:
            others_calls.append(kind)
    own = Q(agent__owner=person)
    for mark in quorum.marks_of(person):
        own |= Q(behalf__contains=mark)
    voted = Decision.objects.filter(call=OuterRef("id"), reviewer=person, lapsed=False)
    open_to_them = Q(requirements__in=any_call) | (Q(requirements__in=others_calls) & ~own)
    return pending.filter(open_to_them, ~Exists(voted))


@dataclass(frozen=True)
class Shortfall:
    """A requirement that too few people could meet."""

    call: Call
    requirement: Requirement
    available: int


def shortfalls(calls: QuerySet[Call] | list[Call]) -> list[Shortfall]:
    reviewers, found = active_reviewers(), []
    for call in calls:
        for one in call.required:
            available = sum(quorum.qualifies(call, person, one) for person in reviewers)
            if not one.met and available < one.approvals:
                found.append(Shortfall(call, one, available))
    return found
