"""Whether a call may run, must wait for a person, or is refused; and why, in plain words."""

from dataclasses import dataclass
from typing import Any, Literal

from toolhub.audit.actors import Actor
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.status import Status
from toolhub.calls.transitions import transition
from toolhub.tools.permissions import Ask, Deny, Permission

_STATUSES = {"allow": Status.QUEUED, "ask": Status.PENDING, "deny": Status.DENIED}


@dataclass(frozen=True)
class Verdict:
    effect: Literal["allow", "ask", "deny"]
    reasons: list[str]

    @property
    def status(self) -> Status:
        return _STATUSES[self.effect]

    def as_json(self) -> dict[str, Any]:
        return {"effect": self.effect, "reasons": self.reasons}


def judge(permission: Permission) -> Verdict:
    if isinstance(permission, Deny):
        return Verdict("deny", [permission.message])
    if isinstance(permission, Ask):
        return Verdict("ask", [permission.message])
    return Verdict("allow", ["This call needs no approval."])


def has_leave(call: Call) -> bool:
    """Whether the call, with the very digest that it has now, may run."""
    return not call.needs_approval or any(
        vote.decision == Decision.APPROVE
        and vote.digest == call.digest
        and not vote.lapsed
        and vote.reviewer.may_decide
        for vote in call.votes
    )


def lapse_votes(call: Call) -> list[int]:
    """Stop counting the decisions made so far. Gives their events' numbers, for the record."""
    standing = [vote for vote in call.votes if not vote.lapsed]
    for vote in standing:
        vote.lapsed = True
    Decision.objects.bulk_update(standing, ["lapsed"])
    return [vote.seq for vote in standing]


def deny(call: Call, reason: str, *, actor: Actor) -> None:
    """End a waiting call that may no longer run."""
    verdict = Verdict("deny", [reason])
    transition(call, to=Status.DENIED, actor=actor, payloads={Kind.VERDICT: verdict.as_json()})
