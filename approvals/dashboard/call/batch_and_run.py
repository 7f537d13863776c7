"""List a batch on the page of one of its calls."""

from dataclasses import dataclass

from django.utils.functional import cached_property

from approvals.dashboard.components.versions import version_of
from approvals.dashboard.queue.rows import rows_of
from toolhub.calls.models import BatchEntry, Call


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
