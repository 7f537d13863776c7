"""Calls as rows of a list, and which of them make up the queue."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db.models import QuerySet
from django.db.models.functions import Left

from agents.access import visible_calls
from agents.models import Person
from approvals.dashboard.marks import shortened
from toolhub.calls.models import Call, Kind, Payload
from toolhub.calls.status import Status

QUEUE_LENGTH = 100
SUMMARY_LENGTH = 110
_READ_FOR_A_SUMMARY = 4000
# The start of a long text is not JSON, so it is searched instead of parsed.
_FIRST_QUESTION = re.compile(r'"question": ?("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class Row:
    call: Call
    summary: str


def rows_of(calls: Sequence[Call]) -> list[Row]:
    """One query, which reads only the start of each call's arguments."""
    arguments = Payload.objects.filter(call__in=[call.id for call in calls], kind=Kind.ARGUMENTS)
    starts = arguments.order_by("seq").values_list("call", Left("text", _READ_FOR_A_SUMMARY))
    latest = dict(starts)
    return [Row(call, _summary(call, latest.get(call.id, "{}"))) for call in calls]


def _summary(call: Call, text: str) -> str:
    if call.definition.asks_questions and (asked := _FIRST_QUESTION.search(text)):
        text = json.loads(asked[1])
    elif len(text) < _READ_FOR_A_SUMMARY:
        pairs = json.loads(text).items()
        text = ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    return shortened(text, SUMMARY_LENGTH)


class Queue:
    """The calls that wait for a decision, oldest first, with those of a batch together."""

    def __init__(self, person: Person) -> None:
        self._pending: QuerySet[Call] = (
            visible_calls(person).filter(status=Status.PENDING).order_by("id")
        )

    @cached_property
    def calls(self) -> list[Call]:
        groups: dict[object, list[Call]] = {}
        for call in self._pending[:QUEUE_LENGTH]:
            groups.setdefault(call.batch_id or call.id, []).append(call)
        return [call for group in groups.values() for call in group]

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

    def after(self, call: Call) -> Call | None:
        """The call to look at next: the one below, or else the one at the top."""
        pending, place = self._pending, call.id
        if call.batch_id:
            if sibling := pending.filter(batch=call.batch_id, id__gt=call.id).first():
                return sibling
            place = min(Call.objects.filter(batch=call.batch_id).values_list("id", flat=True))
        return pending.filter(id__gt=place).first() or pending.first()
