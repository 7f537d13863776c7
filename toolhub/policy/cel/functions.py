"""Define the functions that a condition can call: CEL's standard ones, and a few more."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timezone
from decimal import Decimal
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

from toolhub.policy.cel import paths_and_urls, shell
from toolhub.policy.cel.budget import CHARACTERS_MADE_IN_A_STEP, CHARACTERS_READ_IN_A_STEP, Budget
from toolhub.policy.cel.operators import BINARY, NUMBERS, TEXTS, UInt, as_double, in_range
from toolhub.policy.cel.regexes import Regex
from toolhub.policy.cel.times import SECOND, Duration, Timestamp, parse_zone
from toolhub.policy.errors import WRONG_TYPE, EvaluationError
from toolhub.tools.jsontext import DECIMAL

TYPES: dict[str, type] = {
    "int": int,
    "uint": UInt,
    "double": float,
    "bool": bool,
    "string": str,
    "bytes": bytes,
    "list": list,
    "map": dict,
    "null_type": NoneType,
    "type": type,
    "google.protobuf.Timestamp": Timestamp,
    "google.protobuf.Duration": Duration,
}

_BOOLS = {
    **dict.fromkeys(["1", "t", "true", "TRUE", "True"], True),
    **dict.fromkeys(["0", "f", "false", "FALSE", "False"], False),
}
_LONGEST_NUMBER = 400
_NOT_A_NUMBER = "a text is not a number of that type"


@dataclass(frozen=True)
class Function:
    """A function with its overloads and its cost. `x.f(y)` and `f(x, y)` are the same call."""

    overloads: dict[tuple[type, ...], Callable[..., Any]]
    """The implementations, by the types of the arguments."""
    steps: int = 5
    """What one call costs, apart from reading and making text."""
    takes_budget: bool = False
    prepare: tuple[int, Callable[[str], Any]] | None = None
    """A position, and how to read literal text there ahead of any call, which also checks it."""

    def __call__(self, arguments: list[Any], budget: Budget) -> Any:
        overload = self.overloads.get(tuple(map(type, arguments)))
        if overload is None:
            raise EvaluationError(WRONG_TYPE)
        read = sum([len(one) for one in arguments if type(one) in TEXTS])
        budget.spend(read // CHARACTERS_READ_IN_A_STEP)
        try:
            result = overload(*arguments, budget) if self.takes_budget else overload(*arguments)
        except (ValueError, OverflowError):  # Python's own message may quote the value.
            raise EvaluationError("a function could not use the value it was given") from None
        if type(result) in TEXTS:
            budget.spend(len(result) // CHARACTERS_MADE_IN_A_STEP)
        return result


def _same(value: Any) -> Any:
    return value


def _to_integer(kind: type[int]) -> dict[tuple[type, ...], Callable[..., Any]]:
    def from_number(number: float) -> int:
        return in_range(int(number), kind)

    def from_text(text: str) -> int:
        if len(text) > _LONGEST_NUMBER or not re.fullmatch("[+-]?[0-9]+", text):
            raise EvaluationError(_NOT_A_NUMBER)
        return in_range(int(text), kind)

    return {(str,): from_text, **{(one,): from_number for one in NUMBERS}}


def _parse_double(text: str) -> float:
    """Parse a double. NaN is refused, as it would make `double(args.amount) > 100` false."""
    is_infinite = text.lower().lstrip("+-") in ("inf", "infinity")
    if len(text) > _LONGEST_NUMBER or not (DECIMAL.fullmatch(text) or is_infinite):
        raise EvaluationError(_NOT_A_NUMBER)
    return float(text)


def _parse_bool(text: str) -> bool:
    if text not in _BOOLS:
        raise EvaluationError("a text is neither true nor false")
    return _BOOLS[text]


def _spell_double(number: float) -> str:
    return f"{Decimal(repr(number)).normalize():f}"


def _contains(text: str, part: str, budget: Budget) -> bool:
    """Return whether `part` is in `text`, and charge for the worst case.

    Python may compare up to a hundred characters at each position, though very quickly.
    """
    budget.spend(len(text) * min(len(part), 100) // (8 * CHARACTERS_READ_IN_A_STEP))
    return part in text


def _sum(items: list[Any], budget: Budget) -> Any:
    budget.spend(4 * len(items))
    kinds = set(map(type, items))
    if not (kinds <= NUMBERS or kinds == {Duration}):
        raise EvaluationError(WRONG_TYPE)
    total, *rest = map(as_double, items) if float in kinds else items or [0]
    for item in rest:
        total = BINARY["+"](total, item, budget)
    return total


def _extreme(symbol: str) -> Function:
    """Make `min` or `max`, which compare a list's items as the operator `symbol` does."""

    def find(items: list[Any], budget: Budget) -> Any:
        if not items:
            raise EvaluationError("an empty list has no least or greatest item")
        budget.spend(4 * len(items))
        found = items[0]
        for item in items:
            found = item if BINARY[symbol](item, found, budget) else found
        return found

    return Function({(list,): find}, takes_budget=True)


def _accessor(read: Callable[[datetime], int], unit: str | None = None) -> Function:
    """Make a function that reads a timestamp in UTC or a zone, or converts a duration to `unit`."""
    overloads: dict[tuple[type, ...], Callable[..., Any]] = {
        (Timestamp,): lambda at: read(at.local(UTC)),
        (Timestamp, str): lambda at, name: read(at.local(parse_zone(name))),
        **{(Timestamp, one): lambda at, zone: read(at.local(zone)) for one in (ZoneInfo, timezone)},
    }
    if unit:
        overloads[Duration,] = lambda duration: duration.whole(unit)
    return Function(overloads, steps=25, prepare=(1, parse_zone))


FUNCTIONS: dict[str, Function] = {
    "size": Function(
        {(str,): lambda text: len(text.encode()), (bytes,): len, (list,): len, (dict,): len}
    ),
    "contains": Function({(str, str): _contains}, takes_budget=True),
    "startsWith": Function({(str, str): str.startswith}),
    "endsWith": Function({(str, str): str.endswith}),
    "matches": Function(
        {
            (str, Regex): lambda text, regex, budget: regex.is_in(text, budget),
            (str, str): lambda text, pattern, budget: Regex.computed(pattern, budget).is_in(
                text, budget
            ),
        },
        steps=25,
        takes_budget=True,
        prepare=(1, Regex),
    ),
    # The methods of bytes change ASCII letters only.
    "lowerAscii": Function({(str,): lambda text: text.encode().lower().decode()}),
    "upperAscii": Function({(str,): lambda text: text.encode().upper().decode()}),
    "trim": Function({(str,): str.strip}),
    "shell": Function({(str,): shell.commands}, steps=25, takes_budget=True),
    "within": Function({(str, str): paths_and_urls.is_within}, steps=25, takes_budget=True),
    "url": Function({(str,): paths_and_urls.url_parts}, steps=100, takes_budget=True),
    "sum": Function({(list,): _sum}, takes_budget=True),
    "min": _extreme("<"),
    "max": _extreme(">"),
    "type": Function({(one,): type for one in TYPES.values()}),
    "dyn": Function({(one,): _same for one in TYPES.values()}),
    "int": Function(
        {**_to_integer(int), (Timestamp,): lambda at: at.nanoseconds // SECOND}, steps=10
    ),
    "uint": Function(_to_integer(UInt), steps=10),
    "double": Function({(str,): _parse_double, **{(one,): float for one in NUMBERS}}, steps=10),
    "bool": Function({(bool,): _same, (str,): _parse_bool}),
    "bytes": Function({(bytes,): _same, (str,): str.encode}),
    "string": Function(
        {
            **{(one,): str for one in (str, int, UInt, Timestamp, Duration)},
            (float,): _spell_double,
            (bool,): lambda value: str(value).lower(),
            (bytes,): bytes.decode,
        },
        steps=15,
    ),
    "duration": Function(
        {(Duration,): _same, (str,): Duration.parse}, steps=80, prepare=(0, Duration.parse)
    ),
    "timestamp": Function(
        {
            (Timestamp,): _same,
            (str,): Timestamp.parse,
            (int,): lambda seconds: Timestamp(seconds * SECOND),
        },
        steps=40,
        prepare=(0, Timestamp.parse),
    ),
    "getFullYear": _accessor(lambda at: at.year),
    "getMonth": _accessor(lambda at: at.month - 1),
    "getDate": _accessor(lambda at: at.day),
    "getDayOfMonth": _accessor(lambda at: at.day - 1),
    "getDayOfWeek": _accessor(lambda at: at.isoweekday() % 7),
    "getDayOfYear": _accessor(lambda at: at.timetuple().tm_yday - 1),
    "getHours": _accessor(lambda at: at.hour, "h"),
    "getMinutes": _accessor(lambda at: at.minute, "m"),
    "getSeconds": _accessor(lambda at: at.second, "s"),
    "getMilliseconds": _accessor(lambda at: at.microsecond // 1000, "ms"),
}
