"""Give conditions their variables: those of the call, and what earlier calls tell of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from toolhub.policy.argument_numbers import ArgumentSchemas, for_cel
from toolhub.policy.cel.budget import Budget
from toolhub.policy.cel.earlier_values import Deferred, from_json
from toolhub.policy.cel.times import Timestamp
from toolhub.policy.errors import EvaluationError
from toolhub.policy.rules import Fact
from toolhub.tools.jsontext import DECIMAL
from toolhub.tools.schemas.structure import Schema

MAPS = ("args", "context")
VARIABLES = (*MAPS, "now", "tool", "agent", "facts", "earlier")

NO_CONVERSATION = "`earlier` needs a `conversation_id` in the call's context"
ERASED = "the arguments of an earlier call have been erased"


@dataclass(frozen=True)
class Found:
    """The result of an earlier call, as a fact."""

    result: Any
    call: str = ""
    is_stale: bool = False
    """Only a call that was accepted before is given a stale fact. For a new one it is missing."""


class History(Protocol):
    """Answers the questions of rules about earlier calls, or raises `EvaluationError`."""

    def find(self, fact: Fact, arguments: dict[str, Any]) -> Found:
        """Return a fact. An error says why it is missing, in words that follow its name."""

    def conversation(self) -> list[dict[str, Any]]:
        """Return the value of `earlier`. A call's `arguments` may be `Deferred`."""


@dataclass(frozen=True)
class Variables:
    """What rules can read of a call. `args` is its frozen JSON; `schema` is its input schema."""

    tool: str
    agent: str
    args: dict[str, Any]
    context: dict[str, Any]
    now: datetime
    schema: Schema
    facts: Mapping[str, Any] = field(default_factory=dict)
    """The results of earlier calls, by the name of the fact."""
    earlier: list[dict[str, Any]] | None = None
    """The conversation's calls, if it has one. A call without `arguments` has been erased."""
    history: History | None = None
    """Where to look up `facts` and `earlier`, instead of taking the values above."""

    def find(self, fact: Fact, arguments: dict[str, Any]) -> Found:
        if fact.name not in self.facts:
            raise EvaluationError("is missing")
        return Found(self.facts[fact.name])

    def conversation(self) -> list[dict[str, Any]]:
        if self.earlier is None:
            raise EvaluationError(NO_CONVERSATION)
        return [{"arguments": Deferred(_erased), **call} for call in self.earlier]


def _erased() -> None:
    raise EvaluationError(ERASED)


def no_fact(name: str) -> Any:
    raise EvaluationError(f"the rule has no fact named `{name}`")


class Scope:
    """The variables of one call. A value is converted once, and only if an expression reads it."""

    def __init__(self, variables: Variables, budget: Budget) -> None:
        self.budget = budget
        self.items: dict[int, Any] = {}
        """The item that each running macro has reached, by how deeply the macro is nested."""
        self.history: History = variables.history or variables
        self.fact: Callable[[str], Any] = no_fact
        """This reads a fact of the rule that is being evaluated."""
        self.searches: dict[tuple[Fact, str], Any] = {}
        """What came of each search for a fact, by the fact and its arguments."""
        self._variables = variables
        self._known: dict[tuple[str, ...], Any] = {}

    def has(self, variable: str, field: str) -> bool:
        return field in getattr(self._variables, variable)

    def exact(self, variable: str, field: str) -> Any:
        """Return a field of one of the `MAPS`, with its fractional numbers as Decimals."""
        return self._once(("exact", variable, field), self._exact)

    def field(self, variable: str, field: str) -> Any:
        """Return a field of one of the `MAPS`, in CEL's types."""
        return self._once(("field", variable, field), self._field)

    def variable(self, name: str) -> Any:
        return self._once(("variable", name), self._variable)

    def _once(self, key: tuple[str, ...], convert: Callable[..., Any]) -> Any:
        """Convert a value on first use, and remember the result.

        A failure is remembered too, or each rule would go through a long list to repeat it.
        """
        if key not in self._known:
            try:
                self._known[key] = convert(*key[1:])
            except EvaluationError as error:
                self._known[key] = error
        if type(value := self._known[key]) is EvaluationError:
            raise EvaluationError(*value.args)
        return value

    def _exact(self, variable: str, field: str) -> Any:
        if not self.has(variable, field):
            raise EvaluationError.missing(field)
        if variable == "context":
            return self._variables.context[field]
        value = self._variables.args[field]
        if isinstance(value, str) and not DECIMAL.fullmatch(value):
            return value  # No schema makes a number of it, so the schema need not be read.
        return self._once(("shape",), self._shape).member(field).exact(value)

    def _shape(self) -> ArgumentSchemas:
        schema = self._variables.schema
        return ArgumentSchemas.of([schema], schema).narrowed(self._variables.args)

    def _field(self, variable: str, field: str) -> Any:
        return for_cel(self.exact(variable, field))

    def _variable(self, name: str) -> Any:
        if name == "earlier":
            return from_json(self.history.conversation())
        value = getattr(self._variables, name)
        if name in MAPS:
            return {field: self.field(name, field) for field in value}
        return Timestamp.of(value) if name == "now" else value
