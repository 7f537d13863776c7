"""Find a few conditions that fit many approved calls, and no call that a person objected to.

A set of calls is an integer with one bit for each call, so trying a condition is a single `&`.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

from toolhub.history.suggestions.conditions import AGENT, Condition, Field, OneOf, Range
from toolhub.history.suggestions.decisions import ENOUGH, Example

MOST_RULES = 3
MOST_TESTED_ARGUMENTS = 4
MOST_CHOICES = 5
LEAST_REPEATS = 3
_MOST_SEARCHED_FIELDS = 12
_MOST_THRESHOLDS = 700
_STARTS_KEPT = 20
# These are shares of approvals.
_KEPT_BY_A_BOUND = 0.9
_KEPT_BY_ROUNDING = 0.98
_WORTH_A_RULE = 0.05

Conditions = list[Condition]


def learn(examples: Sequence[Example], *, names_agents: bool = False) -> Iterator[Conditions]:
    """Yield the conditions of each rule. Each fits `ENOUGH` approvals that no earlier one does.

    With `names_agents`, every rule is limited to agents whose calls were approved.
    """
    columns = _columns(examples)
    if names_agents and AGENT not in columns:
        return
    approved = sum(one.is_approved << position for position, one in enumerate(examples))
    objected = (1 << len(examples)) - 1 - approved
    options = {
        condition: calls
        for field, column in columns.items()
        for condition, calls in _options(field, column, approved, objected)
    }
    least = max(ENOUGH, _WORTH_A_RULE * approved.bit_count())
    for _ in range(MOST_RULES):
        if (needed := _search(options, approved, objected)) is None:
            return
        if names_agents and AGENT not in {one.field for one in needed}:
            agents = _commonest(columns[AGENT], _fitting(needed, columns, approved))
            needed.append(OneOf(AGENT, agents))
        conditions = _narrowed(needed, columns, approved)
        if (fitting := _fitting(conditions, columns, approved)).bit_count() < least:
            return
        approved &= ~fitting
        yield conditions


def _columns(examples: Sequence[Example]) -> dict[Field, dict[Any, int]]:
    """Return the calls that have each value, for the fields and values that a rule could use."""
    repeats = Counter(pair for one in examples if one.is_approved for pair in one.values.items())

    def usable(example: Example) -> Iterator[tuple[Field, Any]]:
        for field, value in example.values.items():
            is_common = field.kind != "other" and repeats[field, value] >= LEAST_REPEATS
            if is_common or field.kind == "number":
                yield field, value

    seen = Counter(field for one in examples if one.is_approved for field, _ in usable(one))
    columns: dict[Field, dict[Any, int]] = {
        field: defaultdict(int) for field, _ in seen.most_common(_MOST_SEARCHED_FIELDS)
    }
    for position, example in enumerate(examples):
        for field, value in usable(example):
            if field in columns:
                columns[field][value] |= 1 << position
    return columns


def fits(conditions: Conditions, example: Example) -> bool:
    values = example.values
    return all(one.field in values and one.holds(values[one.field]) for one in conditions)


def _fitting(conditions: Conditions, columns: dict[Field, dict[Any, int]], calls: int) -> int:
    for one in conditions:
        calls &= sum(having for value, having in columns[one.field].items() if one.holds(value))
    return calls


def _options(
    field: Field, column: dict[Any, int], approved: int, objected: int
) -> Iterator[tuple[Condition, int]]:
    """Yield the conditions on one field that are worth trying, with the calls that each fits."""
    if field.kind == "number":
        yield from _thresholds(field, column, approved, is_upper=True)
        yield from _thresholds(field, column, approved, is_upper=False)
    else:
        clean = {value: calls for value, calls in column.items() if not calls & objected}
        for values in [*zip(_commonest(column, approved)), _commonest(clean, approved)]:
            yield OneOf(field, values), sum(column[value] for value in values)


def _thresholds(
    field: Field, column: dict[Any, int], approved: int, *, is_upper: bool
) -> Iterator[tuple[Condition, int]]:
    rounding = ROUND_CEILING if is_upper else ROUND_FLOOR
    below, by_limit = 0, {}
    for value in sorted(column, reverse=not is_upper):
        below |= column[value]
        by_limit[_rounded(value, rounding)] = below
    step = math.ceil(len(by_limit) / _MOST_THRESHOLDS)
    for limit, calls in list(by_limit.items())[::step]:
        if (calls & approved).bit_count() >= ENOUGH:
            yield Range(field, *((-math.inf, limit) if is_upper else (limit, math.inf))), calls


def _commonest(column: dict[Any, int], calls: int) -> tuple[Any, ...]:
    counts = Counter({value: (having & calls).bit_count() for value, having in column.items()})
    return tuple(value for value, n in counts.most_common(MOST_CHOICES) if n >= LEAST_REPEATS)


def _search(options: dict[Condition, int], approved: int, objected: int) -> Conditions | None:
    """Return at most two conditions that fit no objection, and as many approvals as were found."""
    if not objected:
        return []
    best, most = None, ENOUGH - 1

    def promise(option: Condition) -> float:
        good, bad = ((options[option] & calls).bit_count() for calls in (approved, objected))
        return good * good / (good + bad) if bad else 0

    starts = heapq.nlargest(_STARTS_KEPT, options, key=promise)
    for start, calls in [([], approved | objected), *(([one], options[one]) for one in starts)]:
        good, bad = calls & approved, calls & objected
        for option, fitting in options.items():
            if not fitting & bad and (count := (fitting & good).bit_count()) > most:
                best, most = [*start, option], count
    return best


def _narrowed(
    needed: Conditions, columns: dict[Field, dict[Any, int]], approved: int
) -> Conditions:
    """Narrow a rule to the values that people have approved.

    That nobody objected to a refund of a million means nothing if nobody was asked about one.
    """
    calls = _fitting(needed, columns, approved)
    most = _KEPT_BY_A_BOUND * calls.bit_count()
    kept = {one.field.source: one for one in needed}
    floored = {one.field for one in needed if isinstance(one, Range) and one.low > -math.inf}
    for field in sorted(columns, key=lambda one: (one.kind != "number", one)):
        column = {value: having for value, having in columns[field].items() if having & calls}
        if field.source in kept:
            if column and field.kind == "number" == kept[field.source].field.kind:
                kept[field.source] = _range(field, column, calls, from_zero=field not in floored)
        elif field == AGENT or len(kept.keys() - {AGENT.source}) < MOST_TESTED_ARGUMENTS:
            bound = _bound(field, column, calls)
            if bound and _fitting([bound], columns, calls).bit_count() >= most:
                kept[field.source] = bound
    return list(kept.values())


def _bound(field: Field, column: dict[Any, int], calls: int) -> Condition | None:
    if not column:
        return None
    if field.kind == "number":
        return _range(field, column, calls, from_zero=True)
    return None if column.keys() == {True, False} else OneOf(field, _commonest(column, calls))


def _range(field: Field, column: dict[Any, int], calls: int, *, from_zero: bool) -> Range:
    """Return the range of these values, with round ends if that leaves out only a few of them."""
    low, high = 0 if from_zero and min(column) >= 0 else min(column), max(column)
    every = (calls & sum(column.values())).bit_count()
    for digits in 2, 3:
        ends = _rounded(low, ROUND_CEILING, digits), _rounded(high, ROUND_FLOOR, digits)
        kept = _fitting([Range(field, *ends)], {field: column}, calls)
        if kept.bit_count() >= _KEPT_BY_ROUNDING * every:
            return Range(field, *ends)
    return Range(field, low, high)


def _rounded(number: float, rounding: str, digits: int = 2) -> float:
    return float(Context(prec=digits, rounding=rounding).plus(Decimal(repr(number))))
