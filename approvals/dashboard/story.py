"""All that a call's page tells one person. Each part is read only if a template asks for it."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.utils.html import format_html
from django.utils.safestring import SafeString

from agents.access import visible_calls
from agents.models import Person
from approvals.dashboard.batch import BatchOf
from approvals.dashboard.fields import as_fields, as_json
from approvals.dashboard.listing import Row, rows_of
from approvals.dashboard.marks import shortened, visible_json
from approvals.dashboard.questions import Question, questions_of
from approvals.dashboard.timeline import Entry, timeline_of
from toolhub.calls import catalogue
from toolhub.calls.keeper import behaviours_with_a_worker
from toolhub.calls.messages import message_for
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import WAITING, Status

RECENT_CALLS = 5
LATEST_NOTES = 10
LONGEST_NOTE = 500
LARGEST_RESULT_SHOWN = 50_000


@dataclass(frozen=True)
class Shown:
    """A value as fields, with its raw JSON unless only its start is shown."""

    fields: SafeString
    raw: SafeString | None = None


@dataclass(frozen=True)
class Story:
    call: Call
    person: Person

    @property
    def is_pending(self) -> bool:
        return self.call.status == Status.PENDING

    @property
    def may_decide(self) -> bool:
        return self.is_pending and self.person.may_decide

    @property
    def may_cancel(self) -> bool:
        call = self.call
        return self.person.is_admin and not call.finished and not call.cancel_requested_at

    @property
    def may_change(self) -> bool:
        return not self.call.finished or self.call.status == Status.UNKNOWN

    @cached_property
    def version(self) -> str:
        """Changes whenever the live parts of the page would look different."""
        notes = self.call.progress.count() if self.call.attempt else 0
        state = repr([self.call.revision, notes, self.warnings])
        return hashlib.sha256(state.encode()).hexdigest()[:16]

    @cached_property
    def warnings(self) -> list[str]:
        """Why a waiting call would not run, even with approval."""
        call = self.call
        if call.status not in WAITING:
            return []
        found = []
        if not call.agent.is_active:
            found.append("This agent is disabled, so the call will be denied instead of run.")
        elif not call.agent.may_call(call.tool):
            found.append("This agent may no longer call this tool, so the call will be denied.")
        if catalogue.current(call.tool) is None:
            found.append("This tool has been removed, so the call will be denied instead of run.")
        elif call.definition.behaviour not in behaviours_with_a_worker():
            found.append("No live worker holds this tool. The call cannot run until one does.")
        return found

    @property
    def description(self) -> list[str]:
        paragraphs = self.call.definition.description.split("\n\n")
        return [" ".join(words) for one in paragraphs if (words := one.split())]

    @property
    def verdict(self) -> Any:
        return self.call.read(Kind.VERDICT, {})

    @cached_property
    def arguments(self) -> Shown | None:
        value = self.call.read(Kind.ARGUMENTS)
        schema = self.call.definition.input_schema
        return Shown(as_fields(value, schema), as_json(value)) if value else None

    @cached_property
    def questions(self) -> list[Question]:
        """What this person is asked, if they can answer now."""
        return questions_of(self.call) if self.may_decide else []

    @property
    def has_frames(self) -> bool:
        return any(question.has_previews for question in self.questions)

    @cached_property
    def batch(self) -> BatchOf | None:
        return BatchOf(self.call) if self.call.batch_id else None

    @cached_property
    def interim(self) -> Any:
        if self.call.status != Status.RUNNING:
            return None
        return self.call.progress.filter(kind="interim").values_list("value", flat=True).first()

    @cached_property
    def progress(self) -> list[tuple[datetime, str]]:
        """The latest notes, oldest first."""
        if not self.call.attempt:
            return []
        latest = self.call.progress.filter(kind="progress").order_by("-number")[:LATEST_NOTES]
        return [(note.at, _as_text(note.value)) for note in reversed(list(latest))]

    @cached_property
    def progress_count(self) -> int:
        return self.call.progress.filter(kind="progress").count()

    @property
    def repairs(self) -> Any:
        return self.call.read(Kind.REPAIRS, [])

    @property
    def reason(self) -> Any:
        return self.call.read(Kind.REASON, "")

    @cached_property
    def context(self) -> SafeString | None:
        value = self.call.read(Kind.CONTEXT)
        return as_fields(value, links=True) if value else None

    @property
    def message(self) -> str:
        return message_for(self.call)

    @cached_property
    def result(self) -> Shown | None:
        payload = self.call.payload(Kind.RESULT)
        if payload is None:
            return None
        if payload.size > LARGEST_RESULT_SHOWN:
            start = visible_json(payload.text[: LARGEST_RESULT_SHOWN // 10])
            return Shown(format_html('<pre class="json">{}…</pre>', start))
        schema = self.call.definition.output_schema
        return Shown(as_fields(payload.value, schema), as_json(payload.value))

    @property
    def error(self) -> Any:
        return self.call.read(Kind.ERROR)

    @property
    def traceback(self) -> Any:
        return self.call.read(Kind.TRACEBACK) if self.person.is_admin else None

    @cached_property
    def recent(self) -> list[Row]:
        earlier = visible_calls(self.person).filter(agent=self.call.agent, id__lt=self.call.id)
        return rows_of(list(earlier.order_by("-id")[:RECENT_CALLS]))

    @cached_property
    def timeline(self) -> list[Entry]:
        return timeline_of(self.call)


def _as_text(note: Any) -> str:
    text = note if isinstance(note, str) else json.dumps(note, ensure_ascii=False)
    return shortened(text, LONGEST_NOTE)
