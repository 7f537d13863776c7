"""Give conditions the content of earlier calls, which no schema describes.

Tools write money as text, such as "19.90", so that it stays exact. Such text is therefore also a
number here, and calculations with it are decimal.
"""

import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from functools import cached_property, reduce
from typing import Any

from toolhub.policy.errors import TOO_MANY_DIGITS, EvaluationError

_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,100})?")
_DIGITS = Context(prec=60)
_DECIMAL = {"+": _DIGITS.add, "-": _DIGITS.subtract, "*": _DIGITS.multiply, "/": _DIGITS.divide}


class Numeral(str):
    """Text that spells a number. It is text beside other text, and otherwise a number."""


class Deferred:
    """A field that is fetched only if a condition reads it, which may then be an error."""

    def __init__(self, fetch: Callable[[], Any]) -> None:
        self._fetch = fetch

    @cached_property
    def value(self) -> Any:
        return from_json(self._fetch())


def from_json(value: Any) -> Any:
    """Convert JSON to CEL's types. A number that they would round becomes a `Numeral`."""
    if isinstance(value, str):
        return Numeral(value) if _NUMERAL.fullmatch(value) else value
    if isinstance(value, dict):
        return {key: from_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if isinstance(value, Decimal):
        return float(value) if _exact(float(value)) == value else Numeral(value)
    return Numeral(value) if type(value) is int and not -(2**63) <= value < 2**63 else value


def fetched(value: Any) -> Any:
    return value.value if type(value) is Deferred else value


def as_text(value: Any) -> Any:
    return str(value) if type(value) is Numeral else value


def as_number(value: Any) -> Any:
    if type(value) is not Numeral:
        return value
    if _exact(float(value)) != Decimal(value):
        raise EvaluationError(TOO_MANY_DIGITS)
    return float(value)


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Return two plain values that compare as these do, of which at least one is a `Numeral`."""
    if not {type(left), type(right)} <= {Numeral, int, float}:
        return as_text(left), as_text(right)
    one, other = _exact(left), _exact(right)
    return (math.nan, 0) if one.is_nan() or other.is_nan() else (int(one.compare(other)), 0)


def in_decimal(symbol: str, operands: list[Any], binary_result: Any) -> Any:
    """Repeat a calculation on doubles in decimal, in which 0.3 - 0.1 is 0.2."""
    if type(binary_result) is not float or not all(map(math.isfinite, [binary_result, *operands])):
        return binary_result
    return float(reduce(_DECIMAL[symbol], map(_exact, operands)))


def _exact(number: float | Numeral) -> Decimal:
    return Decimal(repr(number) if type(number) is float else number)
