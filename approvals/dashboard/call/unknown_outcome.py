"""Show what is known of a call whose outcome is unknown, and what a person can do about it."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone
from django.utils.functional import cached_property

from agents.models import Person
from approvals import eligibility
from approvals.dashboard.components.escaping import note_text
from toolhub.audit.models import Event
from toolhub.calls import timeouts
from toolhub.calls.actions import manual_retries
from toolhub.calls.models import Call
from toolhub.calls.status import Status


@dataclass(frozen=True)
class UnknownOutcome:
    call: Call
    person: Person

    @cached_property
    def _latest(self) -> dict[str, Event]:
        events = Event.objects.filter(chain=self.call.chain).order_by("seq")
        return {event.kind: event for event in events}

    @property
    def cause(self) -> str:
        lost = self._latest.get(Status.UNKNOWN)
        return str(lost.data.get("cause", "")) if lost else ""

    @property
    def worker(self) -> str:
        started = self._latest.get("started")
        return started.actor.partition(":")[2] if started else ""

    @property
    def late_report(self) -> str:
        """Return what its worker has reported since, which was not enough to settle it."""
        late = self._latest.get("late_outcome")
        if late and late.data["outcome"] == Status.PENDING:
            return "its preview had changed, so the tool did not start"
        return f"it ended as {Status(late.data['outcome']).label.lower()}" if late else ""

    @cached_property
    def last_note(self) -> tuple[datetime, str] | None:
        note = self.call.progress.filter(kind="progress").order_by("-number").first()
        return (note.at, note_text(note.value)) if note else None

    @property
    def timeout_at(self) -> datetime:
        return timeouts.timeout_of(self.call)

    @property
    def may_be_running(self) -> bool:
        return self.timeout_at > timezone.now()

    @cached_property
    def retry(self) -> Call | None:
        return manual_retries.standing_retry(self.call)

    @property
    def bar(self) -> str:
        return str(eligibility.bar_to_settling(self.call, self.person) or "")

    @property
    def offer(self) -> str:
        """Return a value that changes whenever the form's buttons would."""
        return "wait" if self.retry or self.may_be_running else "again"
