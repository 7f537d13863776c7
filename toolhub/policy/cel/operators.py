"""Apply CEL's operators to Python values.

Types are compared exactly, because in CEL neither a `bool` nor a `UInt` is an `int`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from toolhub.policy.cel.budget import (
    CHARACTERS_MADE_IN_A_STEP,
    CHARACTERS_READ_IN_A_STEP,
    ITEMS_IN_A_STEP,
    Budget,
)
from toolhub.policy.cel.earlier_values import Deferred, Numeral, as_text, comparable, fetched
from toolhub.policy.cel.times import Duration, Timestamp
from toolhub.policy.errors import TOO_MANY_DIGITS, WRONG_TYPE, EvaluationError

Operator = Callable[[Any, Any, Budget], Any]

INT64, UINT64 = range(-(2**63), 2**63), range(2**64)


class UInt(int):
    """An unsigned integer, such as `1u`."""


NUMBERS, TEXTS = {int, UInt, float}, {str, bytes}
_ORDERED = {bool, Timestamp, Duration, *TEXTS}
_TIME_RESULTS: dict[tuple[type, str, type], type] = {
    (Timestamp, "+", Duration): Timestamp,
    (Duration, "+", Timestamp): Timestamp,
    (Duration, "+", Duration): Duration,
    (Timestamp, "-", Duration): Timestamp,
    (Timestamp, "-", Timestamp): Duration,
    (Duration, "-", Duration): Duration,
}


def truth(value: Any) -> bool:
    if type(value) is not bool:
        raise EvaluationError(WRONG_TYPE)
    return value


def in_range(number: int, kind: type[int] = int) -> int:
    if not (-(2**63) <= number < 2**63 if kind is int else 0 <= number < 2**64):
        raise EvaluationError("a result is too large")
    return kind(number)


def as_double(value: Any) -> Any:
    """Convert an integer to the double that equals it. Any other value stays as it is."""
    if type(value) is not int:
        return value
    if abs(value) > 2**53:
        raise EvaluationError(TOO_MANY_DIGITS)
    return float(value)


def negate(value: Any) -> Any:
    if type(value) not in (int, float):
        raise EvaluationError(WRONG_TYPE)
    return in_range(-value) if type(value) is int else -value


def _quotient(left: int, right: int) -> int:
    """Divide and round towards zero, as CEL does. Python rounds down."""
    if right == 0:
        raise EvaluationError("it divides by zero")
    size = abs(left) // abs(right)
    return size if (left < 0) == (right < 0) else -size


def _remainder(left: int, right: int) -> int:
    return left - right * _quotient(left, right)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _arithmetic(
    symbol: str, on_integers: Callable[[int, int], int], on_doubles: Callable[..., float] | None
) -> Operator:
    def calculate(left: Any, right: Any, budget: Budget) -> Any:
        kind = type(left)
        if kind is type(right):
            if kind is int or kind is UInt:
                return in_range(on_integers(left, right), kind)
            if kind is float and on_doubles:
                return on_doubles(left, right)
            if symbol == "+" and (kind is list or kind in TEXTS):
                in_a_step = ITEMS_IN_A_STEP if kind is list else CHARACTERS_MADE_IN_A_STEP
                budget.spend((len(left) + len(right)) // in_a_step)
                return left + right
        if result := _TIME_RESULTS.get((kind, symbol, type(right))):
            return result(on_integers(left.nanoseconds, right.nanoseconds))
        raise EvaluationError(WRONG_TYPE)

    return calculate


def equal(left: Any, right: Any, budget: Budget) -> bool:
    kind = type(left)
    if kind is Deferred or type(right) is Deferred:
        return equal(fetched(left), fetched(right), budget)
    if kind is Numeral or type(right) is Numeral:
        return equal(*comparable(left, right), budget)
    if kind is not type(right):
        return kind in NUMBERS and type(right) in NUMBERS and left == right
    if kind in TEXTS and len(left) == len(right):
        budget.spend(len(left) // CHARACTERS_READ_IN_A_STEP)
    if kind is not list and kind is not dict:
        return bool(left == right)
    if len(left) != len(right):
        return False
    budget.spend(3 * len(left) + 5)
    if kind is list:
        return all(equal(one, other, budget) for one, other in zip(left, right, strict=True))
    return all(
        _has_key(right, key, budget) and equal(one, right[key], budget) for key, one in left.items()
    )


def _ordering(compare: Callable[[Any, Any], bool]) -> Operator:
    def is_in_order(left: Any, right: Any, budget: Budget) -> bool:
        kind = type(left)
        if kind not in NUMBERS or type(right) not in NUMBERS:
            # Beside plain text it is an error, since "1000" comes before "50" in the alphabet.
            if Numeral in (kind, type(right)) and str not in (kind, type(right)):
                return is_in_order(*comparable(left, right), budget)
            if kind is not type(right) or kind not in _ORDERED:
                raise EvaluationError(WRONG_TYPE)
            if kind in TEXTS:
                budget.spend(min(len(left), len(right)) // CHARACTERS_READ_IN_A_STEP)
        return compare(left, right)

    return is_in_order


def _key(value: Any) -> Any:
    """Return a map's key. A bool is wrapped in a tuple, or a dict would take `true` for 1."""
    if type(value) not in (str, bool, Numeral, *NUMBERS):
        raise EvaluationError(WRONG_TYPE)
    return (value,) if type(value) is bool else as_text(value)


def _has_key(mapping: dict[Any, Any], key: Any, budget: Budget) -> bool:
    if type(key) is str:
        budget.spend(len(key) // CHARACTERS_READ_IN_A_STEP)
    return key in mapping


def make_map(keys: list[Any], values: list[Any], budget: Budget) -> dict[Any, Any]:
    made: dict[Any, Any] = {}
    for key, value in zip(map(_key, keys), values, strict=True):
        if type(key) is float:
            raise EvaluationError(WRONG_TYPE)
        if _has_key(made, key, budget):
            raise EvaluationError("a map has the same key twice")
        made[key] = value
    return made


def items_of(collection: Any, budget: Budget) -> list[Any]:
    """Return what a macro goes through: the items of a list, or the keys of a map."""
    if type(collection) is list:
        return collection
    if type(collection) is not dict:
        raise EvaluationError(WRONG_TYPE)
    budget.spend(len(collection))
    return [key[0] if type(key) is tuple else key for key in collection]


def _is_in(value: Any, collection: Any, budget: Budget) -> bool:
    if type(collection) is dict:
        return _has_key(collection, _key(value), budget)
    if type(collection) is not list:
        raise EvaluationError(WRONG_TYPE)
    # For these values Python's own, much faster search agrees with CEL's equality.
    is_plain = type(value) in NUMBERS and abs(value) > 1 and Numeral not in map(type, collection)
    if type(value) is str or is_plain:
        each = 1 + len(value) // CHARACTERS_READ_IN_A_STEP if type(value) is str else 1
        budget.spend(len(collection) * each // ITEMS_IN_A_STEP)
        return value in collection
    budget.spend(2 * len(collection))
    return any(equal(value, item, budget) for item in collection)


def _index(collection: Any, key: Any, budget: Budget) -> Any:
    if type(collection) is dict:
        if not _is_in(key, collection, budget):
            raise EvaluationError("a key is missing")
        return fetched(collection[_key(key)])
    if type(collection) is not list or type(key) not in NUMBERS or key % 1:
        raise EvaluationError(WRONG_TYPE)
    if not 0 <= key < len(collection):
        raise EvaluationError("a list has no item at that position")
    return collection[int(key)]


BINARY: dict[str, Operator] = {
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", _quotient, _ratio),
    "%": _arithmetic("%", _remainder, None),
    "==": equal,
    "!=": lambda left, right, budget: not equal(left, right, budget),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "in": _is_in,
    "[]": _index,
}
