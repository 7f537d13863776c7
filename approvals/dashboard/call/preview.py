"""Lay out a tool's preview, and find how a call has changed while it waited."""

from dataclasses import dataclass
from typing import Any

from django.utils.safestring import SafeString

from approvals.dashboard.components.differences import Change, changes
from approvals.dashboard.components.escaping import visible
from approvals.dashboard.components.values import as_fields, as_json
from toolhub.calls.models import Call, Kind
from toolhub.tools import jsontext

MOST_COLUMNS = 12
MOST_CELLS = 5000
LONGEST_UNFOLDED = 400


@dataclass(frozen=True)
class Effect:
    """This lays out a preview: what the call would do, or what it would change."""

    preview: dict[str, Any]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(key for row in self.preview["table"] or [] for key in row))

    @property
    def table_as_json(self) -> SafeString | None:
        """Return the whole table as JSON, if it has no rows or too many cells to lay out."""
        table, width = self.preview["table"], len(self.columns)
        if table is None or (0 < width <= MOST_COLUMNS and width * len(table) <= MOST_CELLS):
            return None
        return as_json(table)

    @property
    def rows(self) -> list[list[str]]:
        columns = self.columns
        return [
            [_cell(row[name]) if name in row else "" for name in columns]
            for row in self.preview["table"] or []
        ]

    @property
    def changes(self) -> list[Change]:
        before, after = self.preview["before"], self.preview["after"]
        return [] if before is after is None else changes(before, after, with_same=True)

    @property
    def result(self) -> SafeString:
        """Return the result of the read-only tool that is the preview."""
        return as_fields(self.preview["before"])

    @property
    def watched(self) -> dict[str, Any]:
        fields = self.preview["fingerprint"]
        return fields if isinstance(fields, dict) else {}

    @property
    def summary(self) -> SafeString | None:
        """Return the watched fields alone, if the result is too long to read at a glance."""
        is_long = len(jsontext.dumps(self.preview["before"])) > LONGEST_UNFOLDED
        return as_fields(self.watched) if is_long and self.watched else None


def _cell(value: Any) -> SafeString:
    return visible(value) if isinstance(value, str) else as_fields(value)


def _between(old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    """Compare two previews. Of a read-only tool's results, show what made them differ."""
    if "by" in old and old["status"] == new["status"] == "ready":
        are_watched = all(isinstance(one["fingerprint"], dict) for one in (old, new))
        key = "fingerprint" if are_watched else "before"
        if found := changes(old[key], new[key]):
            return found
    elif "by" in old:
        return changes(*({"status": one["status"], "error": one["error"]} for one in (old, new)))
    return changes(old, new)


def preview_changes(call: Call, seq: int) -> list[Change]:
    """Compare the preview as of event `seq` with the previous one of the same arguments."""
    before, after = _last_two(call, Kind.PREVIEW, seq)
    return _between(before, after) if before and after else []


def changes_since_approval(call: Call) -> list[Change]:
    """Compare the preview with the one last approved, if the arguments are still the same."""
    if not call.votes:
        return []
    seq, stored = call.votes[-1].seq, [one for one in call.stored if one.kind == Kind.PREVIEW]
    seen = [one.value for one in stored if one.seq <= seq][-1:]
    since = [one.value for one in stored if one.seq > seq]
    return _between(seen[0], since[-1]) if seen and since and all([*seen, *since]) else []


def argument_changes(call: Call, seq: int) -> list[Change]:
    """Return how event `seq` changed the arguments."""
    return changes(*_last_two(call, Kind.ARGUMENTS, seq))


def changes_since_submission(call: Call) -> list[Change]:
    return changes(call.read(Kind.ARGUMENTS, seq=1), call.read(Kind.ARGUMENTS))


def _last_two(call: Call, kind: Kind, seq: int) -> list[Any]:
    values = [one.value for one in call.stored if one.kind == kind and one.seq <= seq]
    return [None, None, *values][-2:]
