"""CEL expressions: checked and compiled once, then evaluated for each call."""

import math
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeVar

# `cel` would import its command line, and with it typer, rich and prompt_toolkit.
if "cel" not in sys.modules:
    sys.modules["cel.cli"] = ModuleType("cel.cli")

import cel
from cel import stdlib

from toolhub.policy.errors import EvaluationError, shown, suggest
from toolhub.policy.facts import VARIABLES, Scope
from toolhub.policy.tokens import MACROS, Tokens

T = TypeVar("T")

MAX_LENGTH = 4000
# `cel` recurses on the native stack, where an overflow ends the process.
MAX_DEPTH = 12
MAX_OPERATORS = 150

_ADDED: dict[str, Callable[..., Any]] = {
    "lowerAscii": stdlib.lower_ascii,
    "upperAscii": stdlib.upper_ascii,
    "trim": stdlib.trim,
    "sum": stdlib.sum_,
}
_FUNCTIONS = {
    *("size", "contains", "startsWith", "endsWith", "matches", "has", "type", "dyn"),
    *("int", "uint", "double", "string", "bytes", "duration", "timestamp"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
    *_ADDED,
}
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_REASONS: dict[type[BaseException], str] = {
    TypeError: "a value is null or of a type that does not fit the operation",
    IndexError: "a list has no item at that position",
    ZeroDivisionError: "it divides by zero",
    OverflowError: "a result is too large",
}


class Expression:
    """Raises ValueError, with a remedy, for a source that could never be evaluated."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH:,} characters; split the rule")
        tokens = Tokens(source)
        if tokens.depth() > MAX_DEPTH:
            raise ValueError(f"it nests brackets more than {MAX_DEPTH} deep; simplify it")
        if tokens.operators() > MAX_OPERATORS:
            raise ValueError(
                f"it has more than {MAX_OPERATORS} operators; use `in [...]`, or split the rule"
            )
        self._program = _compile(source)
        functions = {name for name in self._program.functions() if name[0].isalpha()}
        variables = tokens.variables() - (_TYPES if "type" in functions else set())
        _check_names(variables, functions)
        self.reads = {variable: tokens.fields(variable) for variable in sorted(variables)}
        self._words = set(re.findall(r"[\w-]+", source))
        self._path = tokens.path()
        self._functions = {name: _ADDED[name] for name in functions & _ADDED.keys()}
        widened = tokens.with_doubles()
        self._with_doubles = _compile(widened) if widened else None

    def holds(self, scope: Scope) -> bool:
        result = self._guarded(self._evaluate, scope)
        if not isinstance(result, bool):
            raise EvaluationError("its result is not true or false")
        return result

    def amount(self, scope: Scope) -> Decimal:
        """The absolute value of the result."""
        result = self._guarded(self._follow if self._path else self._compute, scope)
        if type(result) not in (int, float, Decimal):
            raise EvaluationError("its result is not a number")
        amount = Decimal(repr(result) if isinstance(result, float) else result).copy_abs()
        if not amount.is_finite() or abs(amount.adjusted()) > 308:
            raise EvaluationError("its result is out of range")
        return amount

    def _follow(self, scope: Scope) -> Any:
        """Read a plain `args.a.b` without CEL, which would round it to a double."""
        variable, field, *rest = self._path
        if variable not in ("args", "context"):
            raise TypeError
        value = scope.exact(variable, field)
        for name in rest:
            value = value[name]
        return value

    def _compute(self, scope: Scope) -> Any:
        """Arithmetic is done in doubles, so drop the noise of 3 * 0.1 or 1000.1 - 1000."""
        result = self._evaluate(scope)
        if not isinstance(result, float):
            return result
        rounded = round(result, 8)
        return Decimal(f"{rounded if math.isclose(rounded, result) else result:.15g}")

    def _evaluate(self, scope: Scope) -> Any:
        try:
            return self._run(self._program, scope, doubles=False)
        except TypeError:
            if self._with_doubles is None:
                raise
        # CEL compares whole and fractional numbers, but does no arithmetic on a mix of them.
        return self._run(self._with_doubles, scope, doubles=True)

    def _run(self, program: cel.Program, scope: Scope, *, doubles: bool) -> Any:
        values = {
            variable: scope.value(variable, fields, doubles=doubles)
            for variable, fields in self.reads.items()
        }
        return program.execute(cel.Context(values, self._functions))

    def _guarded(self, evaluate: Callable[[Scope], T], scope: Scope) -> T:
        """Replace any failure with our own words, because those of `cel` quote values."""
        try:
            return evaluate(scope)
        except EvaluationError:
            raise
        except KeyError as error:
            key = str(error.args[0]) if error.args else ""
            reason = f"the call has no `{key}`" if key in self._words else "a key is missing"
        except BaseException as error:
            if not _is_failure(error):
                raise
            reason = _REASONS.get(type(error), "a function could not use the value it was given")
        raise EvaluationError(reason)


@lru_cache(maxsize=4096)
def compiled(source: str) -> Expression:
    return Expression(source)


def _is_failure(error: BaseException) -> bool:
    """A Rust panic is no Exception, and its class cannot be imported."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _compile(source: str) -> cel.Program:
    try:
        return cel.compile(source)
    except BaseException as error:
        if not _is_failure(error):
            raise
        found = re.search(r"ERROR: <input>:(\d+):(\d+): (.*)", str(error))
    detail = ""
    if found:
        problem = found[3].removeprefix("Syntax error: ").split(" expecting ")[0][:100]
        row = "" if found[1] == "1" else f"its line {found[1]}, "
        detail = f" ({row}column {found[2]}: {problem})"
    if re.search(r"\b(and|or|not)\b|(?<![<>=!])=(?!=)", source, re.IGNORECASE):
        detail += "; CEL writes &&, ||, ! and == for and, or, not and equals"
    elif re.search("[\u2018\u2019\u201c\u201d]", source):
        detail += "; use straight quotes"
    raise ValueError(f"it does not compile{detail}")


def _check_names(variables: set[str], functions: set[str]) -> None:
    for name in sorted(variables.difference(VARIABLES)):
        near = suggest(name, [*VARIABLES, "true", "false", "null"])
        raise ValueError(
            f"unknown variable {shown(name)}{near}; there are {', '.join(VARIABLES)}. "
            "An argument is args.NAME, and text goes in quotes"
        )
    for name in sorted(functions - _FUNCTIONS):
        if name in MACROS:
            raise ValueError(f"{name} takes a name and an expression, as in list.{name}(x, x > 0)")
        raise ValueError(f"unknown function {shown(name)}{suggest(name, _FUNCTIONS | MACROS)}")
