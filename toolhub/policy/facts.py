"""Look up a rule's facts when its expressions read them, and note which are missing or stale."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from toolhub.policy.cel.earlier_values import from_json
from toolhub.policy.cel.expressions import compiled
from toolhub.policy.errors import AwaitsSettling, EvaluationError
from toolhub.policy.rules import Fact, Rule
from toolhub.policy.variables import Found, Scope, no_fact
from toolhub.tools import jsontext

_LONGEST_QUOTED = 100


class Reading(NamedTuple):
    """A fact that a rule read, with the call that supplied it."""

    fact: Fact
    call: str
    is_stale: bool


@dataclass(frozen=True)
class _Answer:
    value: Any = None
    found: Found | None = None
    problem: str = ""
    awaits_settling: bool = False


class RuleFacts:
    """The facts of one rule, for one call. Rules that ask for the same fact share one search."""

    def __init__(self, rule: Rule, scope: Scope) -> None:
        self.readings: dict[str, Reading] = {}
        self.calls_to_make: list[str] = []
        """For each fact that is missing, the call that would supply it, in words."""
        self._facts = {fact.name: fact for fact in rule.facts}
        self._scope = scope
        self._answers: dict[str, _Answer] = {}

    def read(self, name: str) -> Any:
        if name not in self._answers:
            # A fact's arguments may be needed in the middle of a macro, and use macros themselves.
            items = dict(self._scope.items)
            self._answers[name] = self._find(name)
            self._scope.items.update(items)
        if problem := self._answers[name].problem:
            raise EvaluationError(problem)
        return self._answers[name].value

    def _find(self, name: str) -> _Answer:
        fact = self._facts.get(name) or no_fact(name)
        try:
            wanted = {key: compiled(source).json(self._scope) for key, source in fact.arguments}
        except EvaluationError as error:
            return _Answer(problem=str(error))
        key = fact, jsontext.canonical(wanted)
        if key not in self._scope.searches:
            try:
                found = self._scope.history.find(fact, wanted)
                self._scope.searches[key] = _Answer(from_json(_parsed(found.result)), found)
            except EvaluationError as error:
                self._scope.searches[key] = _Answer(
                    problem=f"the fact `{name}` {error}",
                    awaits_settling=isinstance(error, AwaitsSettling),
                )
        answer: _Answer = self._scope.searches[key]
        if answer.found:
            self.readings[name] = Reading(fact, answer.found.call, answer.found.is_stale)
        elif not answer.awaits_settling:
            self.calls_to_make.append(_call_in_words(fact, wanted))
        return answer


def _parsed(result: Any) -> Any:
    """Return the JSON in a text result. Text that is not JSON, or is ambiguous, stays text."""
    if not isinstance(result, str):
        return result
    text = result.removeprefix("\ufeff")
    try:
        if next(jsontext.faults(jsontext.loads(text), jsontext.DEFAULT_MAX_DEPTH), None):
            return result
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError):
        return result


def _call_in_words(fact: Fact, wanted: dict[str, Any]) -> str:
    def spelt(name: str, source: str) -> str:
        # A value from another call is not quoted, since erasing that call would miss the copy.
        text, expression = jsontext.dumps(wanted[name]), compiled(source)
        is_quoted = len(text) <= _LONGEST_QUOTED and not expression.reads_history
        return f"{name} {text}" if is_quoted else f"the {name} that this call concerns"

    arguments = " and ".join(spelt(*one) for one in fact.arguments)
    # Only the first tool is named, because the others may be tools that make changes.
    return fact.tools[0] + (f" with {arguments}" if arguments else "")
