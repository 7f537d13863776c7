"""What the server answers with. Each is a snapshot; `raw` is the whole reply."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from toolhub_client import _errors as errors

Json = dict[str, Any]
Status = Literal[
    "pending",
    "queued",
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "rejected",
    "denied",
    "expired",
    "cancelled",
    "unknown",
]

_UNFINISHED = ("pending", "queued", "running")
_WITHOUT_RESULT: dict[str, type[errors.CallError]] = {
    **dict.fromkeys(_UNFINISHED, errors.StillWaiting),
    "failed": errors.Failed,
    "timed_out": errors.TimedOut,
    "rejected": errors.Rejected,
    "denied": errors.Denied,
    "expired": errors.Expired,
    "cancelled": errors.Cancelled,
    "unknown": errors.OutcomeUnknown,
}
_REFUSALS: dict[str, tuple[type[errors.RequestError], int]] = {
    "InvalidArguments": (errors.InvalidArguments, 422),
    "UnknownTool": (errors.UnknownTool, 404),
    "Conflict": (errors.Conflict, 409),
    "LimitReached": (errors.LimitReached, 429),
}


@dataclass(frozen=True)
class _Reply:
    raw: Json = field(repr=False)

    @classmethod
    def _read(cls, raw: Json, **converted: Any) -> Self:
        named: Json = {one.name: raw.get(one.name) for one in fields(cls)}
        return cls(**named | converted | {"raw": raw})


@dataclass(frozen=True)
class Call(_Reply):
    id: str
    tool: str
    status: Status
    message: str
    """For the model: what happened, whether it ran, whether to retry."""
    arguments: Json = field(repr=False)
    """What runs: with defaults and any reviewer's edit, and with secrets masked."""
    result: Any = field(repr=False)
    error: dict[str, str] | None = field(repr=False)
    decisions: list[Json] = field(repr=False)
    url: str = field(repr=False)
    """Its page in the dashboard."""
    tool_call_id: str | None = field(repr=False)
    """In a batch, the id that its caller gave it."""

    @property
    def finished(self) -> bool:
        return self.status not in _UNFINISHED

    @property
    def text(self) -> str:
        """The content of a tool message: the result, and whatever else the model must know."""
        if self.status != "succeeded" or (self._is_incomplete and self.result is None):
            return self.message
        text = self.result
        if not isinstance(text, str):
            text = json.dumps(text, ensure_ascii=False, separators=(",", ":"))
        is_edited = self.raw["original_arguments"] is not None
        needs_a_word = not text or is_edited or self._is_incomplete
        return f"{self.message}\n{text}" if needs_a_word else text

    def unwrap(self) -> Any:
        """The result; or else raise the `CallError` that says why there is none."""
        if self.status != "succeeded":
            raise _WITHOUT_RESULT.get(self.status, errors.CallError)(self.message, self)
        if self._is_incomplete:
            raise errors.IncompleteResult(self.message, self)
        return self.result

    @property
    def _is_incomplete(self) -> bool:
        return any(map(self.raw.get, ("result_truncated", "erased_at", "settled")))


@dataclass(frozen=True)
class InvalidCall(_Reply):
    """An entry of a batch that was refused, and so never became a call."""

    tool: str
    status: Literal["invalid"]
    message: str
    errors: list[dict[str, str]] = field(repr=False)
    tool_call_id: str | None = field(repr=False)

    @property
    def text(self) -> str:
        return self.message

    def unwrap(self) -> Any:
        """Raise what submitting it alone would have raised."""
        kind, status = _REFUSALS.get(self.raw["error"]["type"], (errors.RequestError, 422))
        raise kind(self.message, status, self.errors)


@dataclass(frozen=True)
class Batch(_Reply):
    id: str
    finished: bool
    calls: list[Call | InvalidCall]
    messages: list[Json] | None = field(repr=False)
    """With a dialect: the replies, to append to the conversation."""

    @classmethod
    def _read(cls, raw: Json, **converted: Any) -> Self:
        calls = [(Call if one["id"] else InvalidCall)._read(one) for one in raw["calls"]]
        return super()._read(raw, calls=calls)


@dataclass(frozen=True)
class Event:
    id: int
    kind: str
    """`status`, `update`, `progress` or `interim`."""
    data: Json

    @property
    def call(self) -> Call | None:
        """The finished call, on the last event."""
        return Call._read(self.data["call"]) if "call" in self.data else None
