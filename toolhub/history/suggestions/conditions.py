"""Pick out the values of a call that a suggested rule may test, and write those tests in CEL."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

from toolhub.policy.argument_numbers import ArgumentSchemas, for_cel
from toolhub.policy.errors import EvaluationError
from toolhub.policy.variables import Variables
from toolhub.tools.masking import MASK

MOST_FIELDS = 30
LONGEST_TEXT = 60

_NAME = re.compile(r"(?!(true|false|null|in)$)[A-Za-z_]\w*", re.ASCII)
_ID = re.compile(r"(?i:(^|[_-])(id|uuid)|[_-]number)$|[a-z](Id|ID|Number)$")
_MAILBOX = "[A-Za-z0-9._+-]+@"
_ADDRESS = re.compile(_MAILBOX + r"([a-z0-9-]+(?:\.[a-z0-9-]+)+)")


class Field(NamedTuple):
    """One way to read an argument. A rule cannot test one of the kind "other"."""

    kind: Literal["number", "choice", "domain", "other"]
    source: str
    """How CEL names it, such as `args.amount`."""


AGENT = Field("choice", "agent")


@dataclass(frozen=True)
class Range:
    field: Field
    low: float
    high: float

    def holds(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)

    def __str__(self) -> str:
        name, low, high = self.field.source, _literal(self.low), _literal(self.high)
        return f"{name} == {low}" if low == high else f"{name} >= {low} && {name} <= {high}"


@dataclass(frozen=True)
class OneOf:
    field: Field
    values: tuple[Any, ...]

    def holds(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        if self.field.kind == "domain":
            # `endsWith` would also pass a list of addresses, of which only the last is known.
            domains = "|".join(sorted(self.values)).replace(".", "[.]")
            return f'{self.field.source}.matches("^{_MAILBOX}({domains})$")'
        literals = ", ".join(sorted(map(_literal, self.values)))
        test = f"in [{literals}]" if self.values[1:] else f"== {literals}"
        return f"{self.field.source} {test}"


Condition = Range | OneOf


def values_of(call: Variables) -> dict[Field, Any]:
    """Return the agent, the arguments, and the fields of those arguments that are objects.

    The context is left out, because it is only the agent's claim.
    """
    shape = ArgumentSchemas.of([call.schema], call.schema)
    return {AGENT: call.agent, **dict(islice(_fields("args", call.args, shape), MOST_FIELDS))}


def _fields(
    owner: str, values: dict[str, Any], shape: ArgumentSchemas
) -> Iterator[tuple[Field, Any]]:
    shape = shape.narrowed(values)
    for name, value in values.items():
        if not _is_plain(name):
            yield Field("other", f"{owner}[{name[:LONGEST_TEXT]!a}]"), None
            continue
        source = f"{owner}.{name}" if _NAME.fullmatch(name) else f"{owner}[{_literal(name)}]"
        if isinstance(value, dict) and value and owner == "args":
            yield from _fields(source, value, shape.member(name))
        elif isinstance(value, dict | list) or _ID.search(name):
            yield Field("other", source), None
        else:
            yield from _readings(source, value, shape.member(name))


def _readings(source: str, value: Any, shape: ArgumentSchemas) -> Iterator[tuple[Field, Any]]:
    try:
        value = for_cel(shape.exact(value))
    except EvaluationError:
        yield Field("other", source), None
        return
    if type(value) in (int, float):
        yield Field("number", source), value
    elif not isinstance(value, str):
        yield Field("choice", source), value
    elif not _is_plain(value):
        yield Field("other", source), None
    else:
        yield Field("choice", source), value
        if address := _ADDRESS.fullmatch(value):
            yield Field("domain", source), address[1]


def _is_plain(text: str) -> bool:
    """Return whether a person could check this text in a rule. All secrets look alike to one."""
    return len(text) <= LONGEST_TEXT and text.isprintable() and MASK not in text


def _literal(value: Any) -> str:
    """Write a value in CEL, which agrees with JSON on numbers and on printable text."""
    return json.dumps(value, ensure_ascii=False).removesuffix(".0")
