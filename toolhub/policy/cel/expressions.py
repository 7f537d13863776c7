"""Check and compile a CEL expression once, and evaluate it for each call."""

import math
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any

from toolhub.policy.cel import syntax
from toolhub.policy.cel.earlier_values import as_number, fetched
from toolhub.policy.cel.interpreter import Program, path_of, select
from toolhub.policy.cel.operators import NUMBERS
from toolhub.policy.errors import WRONG_TYPE, EvaluationError
from toolhub.policy.variables import MAPS, Scope


class Expression:
    """A compiled expression. Invalid text only sets `faults`, so a stored policy always loads."""

    def __init__(self, source: str) -> None:
        self.faults: list[str] = []
        """Why it, or a part of it, can never be evaluated. Each has its remedy."""
        self.arguments: set[str] = set()
        """The fields of `args` that it names."""
        self.facts: set[str] = set()
        """The facts that it names."""
        self.reads_history = False
        """Whether it names `facts` or `earlier`."""
        self._path: list[str] = []
        self._program = None
        try:
            tree = syntax.parse(source)
            self._program = program = Program(tree)
        except ValueError as error:
            self.faults = [str(error)]
        else:
            self.faults, self.arguments = program.faults, program.arguments
            self.facts, self.reads_history = program.facts, program.reads_history
            self._path = path_of(tree)

    def is_true(self, scope: Scope) -> bool:
        result = self.value(scope)
        if not isinstance(result, bool):
            raise EvaluationError("its result is not true or false")
        return result

    def amount(self, scope: Scope) -> Decimal:
        """Return the absolute value of the result."""
        is_field = len(self._path) > 1 and self._path[0] in MAPS
        result = self._follow(scope) if is_field else self._compute(scope)
        if type(result) not in (*NUMBERS, Decimal):
            raise EvaluationError("its result is not a number")
        amount = Decimal(repr(result) if isinstance(result, float) else result).copy_abs()
        if not amount.is_finite() or abs(amount.adjusted()) > 308:
            raise EvaluationError("its result is out of range")
        return amount

    def json(self, scope: Scope) -> Any:
        """Return the result as JSON data, with 5.0 as 5, so that equal values are spelt alike."""
        return _as_json(self.value(scope))

    def value(self, scope: Scope) -> Any:
        if self._program is None:
            raise EvaluationError(self.faults[0])
        scope.budget.start_expression()
        try:
            return self._program.run(scope)
        except RecursionError:
            raise EvaluationError("a value is nested too deeply") from None

    def _follow(self, scope: Scope) -> Any:
        """Read a plain `args.a.b` exactly, where evaluating it would round it to a double."""
        variable, field, *rest = self._path
        return reduce(select, rest, scope.exact(variable, field))

    def _compute(self, scope: Scope) -> Any:
        """Evaluate, and round away the error that doubles leave in 3 * 0.1 or 1000.1 - 1000."""
        result = as_number(self.value(scope))
        if not isinstance(result, float):
            return result
        rounded = round(result, 8)
        return Decimal(f"{rounded if math.isclose(rounded, result) else result:.15g}")


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _as_json(fetched(item)) for key, item in value.items()}
    if type(value) in NUMBERS and math.isfinite(value):
        return value if value % 1 else int(Decimal(repr(value)))
    if value is None or type(value) is bool:
        return value
    raise EvaluationError(WRONG_TYPE)


@lru_cache(maxsize=4096)
def compiled(source: str) -> Expression:
    return Expression(source)
