"""Represent the server's replies. Each is a snapshot, and its `raw` is the whole reply."""

import copy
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
        """Return the content of a tool message: the result, and what else the model must know."""
        if (text := self.raw.get("result_text")) is not None:
            return str(text)
        if self.status != "succeeded" or (self._is_incomplete and self.result is None):
            return self.message
        text = self.result
        if not isinstance(text, str):
            text = json.dumps(text, ensure_ascii=False, separators=(",", ":"))
        is_edited = self.raw["original_arguments"] is not None
        needs_message = not text or is_edited or self._is_incomplete
        return f"{self.message}\n{text}" if needs_message else text

    def unwrap(self) -> Any:
        """Return the result, or raise the `CallError` that says why there is none."""
        if self.status != "succeeded":
            raise _WITHOUT_RESULT.get(self.status, errors.CallError)(self.message, self)
        if self._is_incomplete:
            raise errors.IncompleteResult(self.message, self)
        return self.result

    @property
    def _is_final(self) -> bool:
        """Return whether the server would answer a wait at once, with nothing new.

        It does so for a call that is ready to claim. A batch can omit a large result.
        """
        is_ready = self.status == "queued" and self.raw.get("run_by") == "caller"
        return is_ready or (self.finished and not self.raw.get("result_url"))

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

    @property
    def _is_final(self) -> bool:
        return self.finished

    def _with_calls(self, whole: dict[int, Call]) -> Self:
        """Return a copy with the calls at these positions, and their messages, replaced."""
        raw = copy.deepcopy(self.raw)
        for place, call in whole.items():
            raw["calls"][place] = {**raw["calls"][place], **call.raw}
            if messages := raw["messages"]:
                # Anthropic's replies are the blocks of one message.
                replies = messages[0]["content"] if messages[0].get("role") == "user" else messages
                reply = replies[place]
                reply["output" if "output" in reply else "content"] = call.text
        return self._read(raw)


@dataclass(frozen=True)
class Event:
    id: int
    kind: str
    """`status`, `update`, `progress` or `interim`."""
    data: Json

    @property
    def call(self) -> Call | None:
        """Return the finished call, on the last event."""
        return Call._read(self.data["call"]) if "call" in self.data else None
