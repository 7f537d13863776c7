"""Calls as rows of a list, and which of them make up the queue."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.functions import Left

from agents.access import visible_calls
from agents.models import Person
from toolhub.calls.models import Call, Kind, Payload
from toolhub.calls.status import Status

QUEUE_LENGTH = 100
SUMMARY_LENGTH = 110
_READ_FOR_A_SUMMARY = 4000


@dataclass(frozen=True)
class Row:
    call: Call
    summary: str


def rows_of(calls: Sequence[Call]) -> list[Row]:
    """One query, which reads only the start of each call's arguments."""
    arguments = Payload.objects.filter(call__in=[call.id for call in calls], kind=Kind.ARGUMENTS)
    starts = arguments.order_by("seq").values_list("call", Left("text", _READ_FOR_A_SUMMARY))
    latest = dict(starts)
    return [Row(call, _summary(latest.get(call.id, "{}"))) for call in calls]


def _summary(text: str) -> str:
    if len(text) < _READ_FOR_A_SUMMARY:
        pairs = json.loads(text).items()
        text = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    return text if len(text) <= SUMMARY_LENGTH else text[:SUMMARY_LENGTH] + "…"


class Queue:
    """The calls that wait for a decision, oldest first."""

    def __init__(self, person: Person) -> None:
        self._pending: QuerySet[Call] = (
            visible_calls(person).filter(status=Status.PENDING).order_by("id")
        )

    @cached_property
    def calls(self) -> list[Call]:
        return list(self._pending[:QUEUE_LENGTH])

    @cached_property
    def total(self) -> int:
        return self._pending.count()

    @cached_property
    def rows(self) -> list[Row]:
        return rows_of(self.calls)

    @cached_property
    def version(self) -> str:
        """Changes whenever the list would look different."""
        state = [self.total, [(call.id.int, call.revision) for call in self.calls]]
        return hashlib.sha256(repr(state).encode()).hexdigest()[:16]

    def after(self, call_id: UUID) -> Call | None:
        """The call to look at next: the one below, or else the one at the top."""
        return self._pending.filter(id__gt=call_id).first() or self._pending.first()
