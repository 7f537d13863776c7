"""Read tool calls, and write their replies, in the shapes that model providers use."""

from dataclasses import dataclass
from typing import Any

from agents.api.problems import InvalidRequest
from toolhub.calls.actions.batches import Item, check_size
from toolhub.tools import jsontext
from toolhub.tools.errors import Fault, InvalidArguments, Path

MAX_ID_CHARACTERS = 255


@dataclass(frozen=True)
class Shape:
    id: str
    name: str
    arguments: str
    type: str | None = None
    """Entries of any other type, such as text and reasoning, are not calls."""
    within: str | None = None


OURS = Shape("id", "tool", "arguments")
SHAPES = {
    "openai": Shape("id", "name", "arguments", within="function"),
    "openai-responses": Shape("call_id", "name", "arguments", type="function_call"),
    "anthropic": Shape("id", "name", "input", type="tool_use"),
}


def read_items(entries: list[dict[str, Any]], dialect: str | None) -> list[Item]:
    shape, field = (SHAPES[dialect], "tool_calls") if dialect else (OURS, "calls")
    places = [
        index
        for index, entry in enumerate(entries)
        if shape.type is None or entry.get("type", shape.type) == shape.type
    ]
    if not places:
        raise InvalidRequest([Fault((field,), f"holds no {shape.type or 'call'}")])
    check_size(len(places))
    return [_item(entries[index], shape, (field, index)) for index in places]


def _item(entry: dict[str, Any], shape: Shape, path: Path) -> Item:
    """Read one entry. Only a missing id fails the whole request, as no reply could name it."""
    given_id = entry.get(shape.id)
    if not (_is_text(given_id) or (given_id is None and shape is OURS)):
        need = f"must be text of 1 to {MAX_ID_CHARACTERS} characters"
        raise InvalidRequest([Fault((*path, shape.id), need)])
    call = entry.get(shape.within) if shape.within else entry
    name = call.get(shape.name) if isinstance(call, dict) else None
    if not isinstance(call, dict) or not _is_text(name):
        missing = Fault((shape.name,), "must be the name of a tool")
        return Item(given_id or "", "", fault=InvalidArguments([missing]))
    faults = [*jsontext.key_faults(entry), *jsontext.key_faults(call)]
    if shape is OURS:
        unknown = [key for key in entry if key not in ("id", "tool", "arguments")]
        faults += [
            Fault((key,), "unknown field; a call has id, tool, arguments") for key in unknown
        ]
    fault = InvalidArguments(faults) if faults else None
    return Item(given_id or "", str(name), call.get(shape.arguments), fault)


def _is_text(value: Any) -> bool:
    fits = isinstance(value, str) and 0 < len(value) <= MAX_ID_CHARACTERS
    return fits and not any(jsontext.faults(value, 1))


@dataclass(frozen=True)
class Answer:
    tool_call_id: str
    text: str
    is_error: bool


def as_messages(answers: list[Answer], dialect: str) -> list[dict[str, Any]]:
    """Return the messages to append to the conversation after the model's turn."""
    if dialect == "openai":
        return [
            {"role": "tool", "tool_call_id": one.tool_call_id, "content": one.text}
            for one in answers
        ]
    if dialect == "openai-responses":
        return [
            {"type": "function_call_output", "call_id": one.tool_call_id, "output": one.text}
            for one in answers
        ]
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": one.tool_call_id,
            "content": one.text,
            "is_error": one.is_error,
        }
        for one in answers
    ]
    return [{"role": "user", "content": blocks}]
