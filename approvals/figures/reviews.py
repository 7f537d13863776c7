"""What reviewers did with a finished call, read from its events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from approvals.figures.counts import Review
from toolhub.calls.models import Decision
from toolhub.calls.status import Status

Step = tuple[str, str, datetime, dict[str, Any]]
"""An event's kind, actor, time and data."""

_WEIGHT = [Review.UNDECIDED, Review.APPROVED, Review.EDITED, Review.REJECTED]


@dataclass
class Reviews:
    rules: dict[str, Review] = field(default_factory=dict)
    """By the name of each rule that held the call. "" stands for the tool's own demand."""
    people: dict[str, Review] = field(default_factory=dict)
    rules_met_by: dict[str, set[str]] = field(default_factory=dict)
    """The rules that held the call when each person first acted on it."""
    decided_at: datetime | None = None
    """When reviewers last let the call go or rejected it."""


def reviews_in(steps: Iterable[Step]) -> Reviews:
    """An edit counts for the rules that held the call before it, which it may have escaped."""
    found, holding, is_pending = Reviews(), set[str](), False
    for kind, actor, at, data in steps:
        if review := _review(kind, data):
            person = actor.removeprefix("person:")
            found.rules_met_by.setdefault(person, holding)
            _note(found.people, [person], review)
            # One approval of the two that a rule wants is not yet its approval.
            if review != Review.APPROVED or data["status"] != Status.PENDING:
                _note(found.rules, holding, review)
            if data["status"] != Status.PENDING:
                found.decided_at = at
        elif is_pending and data["status"] == Status.QUEUED:  # By votes that were cast before.
            _note(found.rules, holding, Review.APPROVED)
            found.decided_at = at
        elif is_pending and data["status"] != Status.PENDING:
            _note(found.rules, holding, Review.UNDECIDED)
        if "requirements" in data:
            holding = {one["rule"] for one in data["requirements"]}
        is_pending = data["status"] == Status.PENDING
    return found


def _review(kind: str, data: dict[str, Any]) -> Review | None:
    if kind == "edited":
        return Review.EDITED
    decisions = {Decision.APPROVE: Review.APPROVED, Decision.REJECT: Review.REJECTED}
    return decisions.get(data.get("decision", ""))


def _note(reviews: dict[str, Review], names: Iterable[str], review: Review) -> None:
    """A call counts once for each name, under the strongest objection."""
    for name in names:
        reviews[name] = max(reviews.get(name, review), review, key=_WEIGHT.index)
