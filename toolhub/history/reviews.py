"""Read from a finished call's events what reviewers did with it.

The figures of review quality and the lists that they link to both read this, and so agree.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from toolhub.audit.models import Event
from toolhub.calls.models import Decision
from toolhub.calls.models.installation import definition_of
from toolhub.calls.review import previews
from toolhub.calls.review.decision_channels import Channel, channel_in
from toolhub.calls.status import Status

logger = logging.getLogger("approvals.figures.contributions")

Step = tuple[str, str, datetime, dict[str, Any]]
"""An event's kind, actor, time and data."""


class Review(StrEnum):
    """How a review ended."""

    APPROVED = "approved"
    EDITED = "edited"
    REJECTED = "rejected"
    UNDECIDED = "undecided"


ANY, DECIDED = "any", "decided"
REVIEW_FILTERS = (ANY, *map(str, Review), DECIDED)

_WEIGHT = [Review.UNDECIDED, Review.APPROVED, Review.EDITED, Review.REJECTED]


@dataclass
class Reviews:
    rules: dict[str, Review] = field(default_factory=dict)
    """The outcome for each rule that asked for approval. "" stands for the tool's own demand."""
    people: dict[str, Review] = field(default_factory=dict)
    rules_met_by: dict[str, set[str]] = field(default_factory=dict)
    """The rules that asked for approval when each person first acted on it."""
    decided_at: datetime | None = None
    """When reviewers last let the call go or rejected it."""
    in_bulk: set[str] = field(default_factory=set)
    """The people who approved it together with other calls."""


def reviews_of(calls: Iterable[tuple[UUID, str]]) -> dict[UUID, Reviews]:
    """Return the reviews of calls, each given by its id and that of its tool's version."""
    by_chain = {f"call:{call_id}": (call_id, version) for call_id, version in calls}
    events = Event.objects.filter(chain__in=list(by_chain)).order_by("chain", "seq")
    steps = defaultdict(list)
    for event in events.values_list("chain", "kind", "actor", "at", "body"):
        steps[event[0]].append(event[1:])
    found = {}
    for chain, (call_id, version) in by_chain.items():
        try:
            reviews = reviews_in(
                (kind, actor, at, json.loads(body)["data"])
                for kind, actor, at, body in steps[chain]
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            logger.error("The events of call %s are damaged: its review is not counted.", call_id)
            reviews = Reviews()
        # Answering a question is not a review.
        is_review = reviews.rules and not definition_of(version).asks_questions
        found[call_id] = reviews if is_review else Reviews(decided_at=reviews.decided_at)
    return found


def editors_of(edited: Iterable[UUID]) -> dict[UUID, list[str]]:
    """Return, for each of these calls, the names of those who changed its arguments, in order."""
    ids = {f"call:{call_id}": call_id for call_id in edited}
    edits = Event.objects.filter(chain__in=list(ids), kind="edited").order_by("chain", "seq")
    found: dict[UUID, list[str]] = defaultdict(list)
    for chain, actor in edits.values_list("chain", "actor"):
        if (name := actor.partition(":")[2]) not in found[ids[chain]]:
            found[ids[chain]].append(name)
    return found


def reviews_in(steps: Iterable[Step]) -> Reviews:
    """Sum up one call's events. An edit counts for the rules that asked before it was made."""
    found, asking, is_pending = Reviews(), set[str](), False
    for kind, actor, at, data in steps:
        if review := _review(kind, data):
            person = actor.removeprefix("person:")
            found.rules_met_by.setdefault(person, asking)
            _keep_strongest(found.people, [person], review)
            if review == Review.APPROVED and channel_in(data) == Channel.BULK:
                found.in_bulk.add(person)
            # One approval of the two that a rule wants is not yet its approval.
            if review != Review.APPROVED or data["status"] != Status.PENDING:
                _keep_strongest(found.rules, asking, review)
            if data["status"] != Status.PENDING:
                found.decided_at = at
        elif is_pending and data["status"] == Status.QUEUED:  # Earlier approvals sufficed.
            _keep_strongest(found.rules, asking, Review.APPROVED)
            found.decided_at = at
        elif is_pending and data["status"] != Status.PENDING and kind != previews.REFUSED:
            _keep_strongest(found.rules, asking, Review.UNDECIDED)
        if "requirements" in data:
            asking = {one["rule"] for one in data["requirements"]}
        is_pending = data["status"] == Status.PENDING
    return found


def _review(kind: str, data: dict[str, Any]) -> Review | None:
    if kind == "edited":
        return Review.EDITED
    decisions = {Decision.APPROVE: Review.APPROVED, Decision.REJECT: Review.REJECTED}
    return decisions.get(data.get("decision", ""))


def _keep_strongest(reviews: dict[str, Review], names: Iterable[str], review: Review) -> None:
    """Count a call once for each name, under the strongest objection."""
    for name in names:
        reviews[name] = max(reviews.get(name, review), review, key=_WEIGHT.index)
