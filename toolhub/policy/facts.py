"""What a rule may know about a call."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from toolhub.policy import numbers
from toolhub.tools.schemas import Schema

VARIABLES = ("args", "context", "now", "tool", "agent")


@dataclass(frozen=True)
class Facts:
    """A call. `args` is its frozen JSON value, and `schema` its tool's input schema."""

    tool: str
    agent: str
    args: dict[str, Any]
    context: dict[str, Any]
    now: datetime
    schema: Schema


class Scope:
    """The variables of one call. A field is converted once, and only if an expression reads it."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._converted: dict[tuple[str, str, bool], Any] = {}

    def exact(self, variable: str, field: str) -> Any:
        """A field of `args` or `context`, with its fractional numbers as Decimals."""
        facts = self._facts
        if variable == "context":
            return facts.context[field]
        shapes = numbers.shapes_of(facts.args, [facts.schema], facts.schema)
        return numbers.exact(facts.args[field], numbers.members(shapes, field), facts.schema)

    def value(self, variable: str, fields: Collection[str | None], *, doubles: bool) -> Any:
        """A variable for CEL, with only these fields; with all of them if None is one."""
        value = getattr(self._facts, variable)
        if variable == "now":
            return value.astimezone(UTC)
        if not isinstance(value, dict):
            return value
        names = value if None in fields else [name for name in fields if name in value]
        return {name: self._field(variable, str(name), doubles) for name in names}

    def _field(self, variable: str, field: str, doubles: bool) -> Any:
        key = (variable, field, doubles)
        if key not in self._converted:
            self._converted[key] = numbers.for_cel(self.exact(variable, field), doubles=doubles)
        return self._converted[key]
