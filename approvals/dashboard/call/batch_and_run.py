"""Show on a call's page the batch that it is in, and the built-in agent's run that made it."""

from dataclasses import dataclass

from django.utils.functional import cached_property

from agents.runs.models import Run
from agents.runs.transcripts import Transcript, Turn
from approvals.dashboard.components.versions import version_of
from approvals.dashboard.queue.rows import rows_of
from toolhub.calls.models import BatchEntry, Call

LATEST_TURNS = 5


@dataclass(frozen=True)
class BatchOf:
    call: Call

    @cached_property
    def entries(self) -> list[BatchEntry]:
        return list(BatchEntry.objects.filter(batch=self.call.batch_id).select_related("call"))

    @property
    def rows(self) -> list[tuple[BatchEntry, str]]:
        """Return each entry with the start of its arguments. No result is read."""
        summaries = {row.call.id: row.summary for row in rows_of(self._calls)}
        return [(one, summaries[one.call.id] if one.call else "") for one in self.entries]

    @property
    def may_change(self) -> bool:
        return not all(call.finished for call in self._calls)

    @property
    def version(self) -> str:
        return version_of([(call.status, call.digest) for call in self._calls])

    @property
    def _calls(self) -> list[Call]:
        return [entry.call for entry in self.entries if entry.call]


@dataclass(frozen=True)
class Conversation:
    transcript: Transcript
    left_out: int
    turns: list[Turn]
    """The last is the one that made the call."""


def conversation_of(call: Call) -> Conversation | None:
    """Return the conversation that led to a call of the built-in agent, and nothing after it."""
    if not (call.batch and call.batch.run_id):
        return None
    transcript = Transcript(Run.objects.get(id=call.batch.run_id))
    made = (turn for turn in transcript.turns if any(one.call == call for one in turn.asked))
    count = next((turn.number for turn in made), 0)
    left_out = max(count - LATEST_TURNS, 0)
    return Conversation(transcript, left_out, transcript.turns[left_out:count])
