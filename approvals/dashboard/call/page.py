"""Gather what a call's page shows one person. Each part is read only if a template uses it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.safestring import SafeString

from agents.identity.access import sees_agent, visible_calls
from agents.models import Person
from approvals import eligibility, granting
from approvals.dashboard.call.batch_and_run import BatchOf, Conversation, conversation_of
from approvals.dashboard.call.coding_action import CodingAction, Origin, action_of, is_small_enough
from approvals.dashboard.call.obstacles import Obstacles
from approvals.dashboard.call.preview import (
    Effect,
    changes_since_approval,
    changes_since_submission,
)
from approvals.dashboard.call.questions import Question, questions_of
from approvals.dashboard.call.requirements import Need, needs_of
from approvals.dashboard.call.timeline import Entry, timeline_of
from approvals.dashboard.call.unknown_outcome import UnknownOutcome
from approvals.dashboard.components.differences import Change
from approvals.dashboard.components.escaping import note_text, visible_json
from approvals.dashboard.components.values import as_blocks, as_fields, as_json
from approvals.dashboard.components.versions import version_of
from approvals.dashboard.evidence.section import Evidence
from approvals.dashboard.queue.decision_form import GrantForm
from approvals.dashboard.queue.rows import Row, rows_of
from toolhub.calls.messages import content_of, error_of, message_for
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import Status
from toolhub.history import erasure

RECENT_CALLS = 5
LATEST_NOTES = 10
LARGEST_RESULT_SHOWN = 50_000


@dataclass(frozen=True)
class Shown:
    """This is a value as fields, with its raw JSON unless only its start is shown."""

    fields: SafeString
    raw: SafeString | None = None


@dataclass(frozen=True)
class CallPage:
    call: Call
    person: Person
    obstacles: Obstacles | None = None

    @property
    def is_pending(self) -> bool:
        return self.call.status == Status.PENDING

    @property
    def may_decide(self) -> bool:
        """Return whether this person gets the form, because they can at least reject the call."""
        return self.is_pending and not self.bar_to_deciding

    @cached_property
    def bar_to_deciding(self) -> str:
        if not self.person.may_decide:
            return "Only someone with the role reviewer can decide this call."
        return str(eligibility.bar_to_rejecting(self.call, self.person) or "")

    @cached_property
    def bar_to_approving(self) -> str:
        if self.may_edit and self.call.awaits_preview:
            return "Approval waits for the preview."
        return str(eligibility.bar_to_approving(self.call, self.person) or "")

    @property
    def may_edit(self) -> bool:
        if not self.may_decide or self.call.definition.asks_questions:
            return False
        return not eligibility.bar_to_editing(self.call, self.person)

    @cached_property
    def grant_form(self) -> GrantForm | None:
        if self.may_decide and not self.bar_to_approving:
            return GrantForm(self.call) if granting.may_grant(self.call, self.person) else None
        return None

    @property
    def offer(self) -> str:
        """Return a value that changes whenever the form's buttons would."""
        return version_of([self.bar_to_approving, self.may_edit, bool(self.grant_form)])

    @property
    def may_cancel(self) -> bool:
        call = self.call
        return self.person.is_admin and not call.finished and not call.cancel_requested_at

    @property
    def may_erase(self) -> bool:
        return self.person.is_admin and not (self.call.erased_at or erasure.obstacle_to(self.call))

    @cached_property
    def unknown_outcome(self) -> UnknownOutcome | None:
        is_open = self.call.status == Status.UNKNOWN and not self.call.erased_at
        return UnknownOutcome(self.call, self.person) if is_open else None

    @property
    def may_change(self) -> bool:
        return not self.call.finished or self.call.status == Status.UNKNOWN

    @cached_property
    def version(self) -> str:
        """Return a value that changes whenever the live parts of the page would."""
        notes = self.call.progress.count() if self.call.attempt else 0
        short = [need.available for need in self.needs]
        offers = self.offer, self.unknown_outcome and self.unknown_outcome.offer
        return version_of([self.call.revision, notes, self.warnings, short, offers])

    @cached_property
    def warnings(self) -> list[str]:
        return (self.obstacles or Obstacles([self.call])).to(self.call)

    @cached_property
    def needs(self) -> list[Need]:
        return needs_of(self.call, with_shortfalls=self.is_pending and self.person.is_admin)

    @cached_property
    def effect(self) -> Effect | None:
        preview = self.call.read(Kind.PREVIEW)
        return Effect(preview) if preview else None

    @cached_property
    def came_back_with(self) -> list[Change]:
        """Return how the preview differs from the one that was approved."""
        return changes_since_approval(self.call) if self.is_pending else []

    @cached_property
    def edits(self) -> list[Change]:
        return changes_since_submission(self.call) if self.call.edited else []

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
    def coding_action(self) -> CodingAction | None:
        payload = self.call.payload(Kind.ARGUMENTS)
        if not (self.call.is_caller_run and payload and is_small_enough(payload.text)):
            return None
        return action_of(self.call.tool, payload.value)

    @property
    def origin(self) -> Origin | None:
        return Origin.of(self.call.read(Kind.CONTEXT))

    @cached_property
    def evidence(self) -> Evidence | None:
        return None if self.call.damaged else Evidence(self.call, self.person)

    @cached_property
    def questions(self) -> list[Question]:
        """Return the questions for this person, if they can answer now."""
        return questions_of(self.call) if self.may_decide and not self.bar_to_approving else []

    @property
    def has_frames(self) -> bool:
        return any(question.has_previews for question in self.questions)

    @property
    def shows_agent(self) -> bool:
        """Return whether this person sees the batch, run and other calls around this one."""
        return sees_agent(self.person, self.call.agent)

    @cached_property
    def batch(self) -> BatchOf | None:
        return BatchOf(self.call) if self.call.batch_id else None

    @property
    def conversation(self) -> Conversation | None:
        return conversation_of(self.call)

    @cached_property
    def interim(self) -> Any:
        if self.call.status != Status.RUNNING:
            return None
        return self.call.progress.filter(kind="interim").values_list("value", flat=True).first()

    @cached_property
    def progress(self) -> list[tuple[datetime, str]]:
        """Return the latest notes, oldest first."""
        if not self.call.attempt:
            return []
        latest = self.call.progress.filter(kind="progress").order_by("-number")[:LATEST_NOTES]
        return [(note.at, note_text(note.value)) for note in reversed(list(latest))]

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
        is_large = payload.size > LARGEST_RESULT_SHOWN
        if content := content_of(self.call):
            return Shown(as_blocks(content), None if is_large else as_json(payload.value))
        if is_large:
            start = visible_json(payload.text[: LARGEST_RESULT_SHOWN // 10])
            return Shown(format_html('<pre class="json">{}…</pre>', start))
        schema = self.call.definition.output_schema
        return Shown(as_fields(payload.value, schema), as_json(payload.value))

    @property
    def error(self) -> Any:
        return error_of(self.call)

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
