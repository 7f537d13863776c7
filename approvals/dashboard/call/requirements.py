"""Show who has approved each of a call's requirements, and what is still needed."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from approvals.reviewer_shortages import shortfalls
from toolhub.calls.models import Call
from toolhub.calls.review import quorum
from toolhub.calls.review.requirements import Requirement
from toolhub.policy.durations import spell


@dataclass(frozen=True)
class Need:
    """This is one requirement of a call, with the approvals that it has so far."""

    requirement: Requirement
    approvers: list[str]
    escalates_at: datetime | None
    available: int | None
    """This is how many people could approve, if that is too few."""

    @property
    def missing(self) -> int:
        return max(0, self.requirement.approvals - len(self.approvers))

    @property
    def confirm_within(self) -> str:
        seconds = self.requirement.confirm_within
        return spell(timedelta(seconds=seconds)) if seconds else ""

    @property
    def whom(self) -> str:
        return " or ".join(dict.fromkeys(self.requirement.groups)) or "any reviewer"


def needs_of(call: Call, *, with_shortfalls: bool = False) -> list[Need]:
    short = shortfalls([call]) if with_shortfalls else []
    return [
        Need(
            one,
            sorted(person.name for person in quorum.counted(call, one)),
            _escalates_at(call, one),
            next((found.available for found in short if found.requirement == one), None),
        )
        for one in call.required
    ]


def _escalates_at(call: Call, requirement: Requirement) -> datetime | None:
    if requirement.met or requirement.escalated or not requirement.escalate_after:
        return None
    return (call.held_at or call.created_at) + timedelta(seconds=requirement.escalate_after)
