"""Find the rules of a policy that match a call.

A `Policy` first picks the rules whose patterns name the call's tool and agent, through a
`PatternIndex`. It then evaluates the conditions of only those rules, and returns a `Match` for each
that is true or could not be evaluated.
"""

import fnmatch
import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from toolhub.policy.cel.budget import Budget
from toolhub.policy.cel.expressions import Expression, compiled
from toolhub.policy.errors import EvaluationError
from toolhub.policy.facts import Reading, RuleFacts
from toolhub.policy.rules import Rule
from toolhub.policy.variables import Scope, Variables, no_fact
from toolhub.tools import jsontext

logger = logging.getLogger(__name__)

_WILDCARD = re.compile(r"[*?\[]")
_LARGEST = Decimal(10) ** 100


def millionths(amount: Decimal | int) -> float:
    """Return an amount in millionths, rounded up so that none is too small to count."""
    return float(math.ceil(min(amount, _LARGEST) * 1_000_000))


@dataclass(frozen=True)
class Match:
    """A rule that fits a call, or that could not be evaluated for it.

    For a rule with a limit, `amount` is what the call adds to the total; None if that is unknown.
    """

    rule: Rule
    error: str | None = None
    amount: Decimal | None = None
    per: str = ""
    """For a limit per value, the call's value."""
    calls_to_make: tuple[str, ...] = ()
    """The calls that would supply the facts whose absence is the `error`, in words."""
    is_doubtful_denial: bool = False
    """Whether this is a deny rule that only asks, as the facts that satisfied it went stale."""

    @property
    def applies(self) -> bool:
        """Return whether the rule takes effect. After an error, only an ask or a deny does."""
        return self.error is None or self.rule.effect != "allow"

    def exceeds_limit(self, total: float) -> bool:
        """Return whether the call would take a total, in millionths, above the rule's limit."""
        limit = self.rule.limit
        assert limit is not None and self.amount is not None
        most = limit.count if limit.over is None else limit.over
        return total + millionths(self.amount) > millionths(most or 0)


class Matches(list[Match]):
    """The rules that match a call. `readings` has the facts that any enforced rule read."""

    def __init__(self) -> None:
        self.readings: list[Reading] = []


class Policy:
    """Rules in the order of their file, compiled and indexed. Threads may share one."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules: tuple[Rule, ...] = tuple(rules)
        self.enforced = tuple(rule for rule in self.rules if not rule.shadow)
        by_name = sorted(self.rules, key=lambda rule: rule.name)
        self._compiled = [_CompiledRule(rule) for rule in by_name]
        self._tools = PatternIndex(rule.tools for rule in by_name)
        self._agents = PatternIndex(map(str.casefold, rule.agents) for rule in by_name)
        self._candidates = lru_cache(maxsize=4096)(self._look_up)

    def match(self, variables: Variables, budget: Budget | None = None) -> Matches:
        """Return the rules whose tools, agents and condition fit the call, in name order.

        Shadow rules come last. They have a scope and a budget of their own.
        """
        budget = budget or Budget()
        scope = Scope(variables, budget)
        candidates = self._candidates(variables.tool, variables.agent)
        found = Matches()
        for one in candidates:
            if not one.rule.shadow:
                found += one.match(scope, found.readings)
        if shadows := [one for one in candidates if one.rule.shadow]:
            scope = Scope(variables, budget.for_shadow)
            found += [match for one in shadows for match in one.match_in_shadow(scope)]
        return found

    def limited(self, tool: str, agent: str) -> list[Rule]:
        """Return the rules with a limit whose patterns fit, in name order."""
        return [one.rule for one in self._candidates(tool, agent) if one.rule.limit]

    def _look_up(self, tool: str, agent: str) -> tuple["_CompiledRule", ...]:
        positions = self._tools.fitting(tool) & self._agents.fitting(agent.casefold())
        return tuple(self._compiled[position] for position in sorted(positions))


class _CompiledRule:
    """A rule whose expressions are compiled on first use, so that a large policy loads fast."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._expressions: dict[str, Expression] = {}

    def _compiled(self, source: str) -> Expression:
        if source not in self._expressions:
            self._expressions[source] = compiled(source)
        return self._expressions[source]

    def match(self, scope: Scope, readings: list[Reading]) -> list[Match]:
        """Evaluate the rule, and add the facts that it read to `readings`."""
        if not self.rule.facts:
            scope.fact = no_fact
            return [match] if (match := self._match(scope)) else []
        facts = RuleFacts(self.rule, scope)
        scope.fact = facts.read
        match = self._match(scope)
        if match and match.error:
            match = replace(match, calls_to_make=tuple(facts.calls_to_make))
        readings += facts.readings.values()
        if stale := [name for name, one in facts.readings.items() if one.is_stale]:
            return self._with_stale_fact(match, stale[0])
        return [match] if match else []

    def _with_stale_fact(self, match: Match | None, name: str) -> list[Match]:
        """Return the matches of a rule whose fact went stale after submission. None may allow.

        A deny rule that it satisfied asks instead, since the agent did nothing wrong.
        """
        rule, error = self.rule, f"the fact `{name}` has gone stale since the call was submitted"
        if match and (match.error or not (rule.limit or rule.effect == "allow")):
            return [match]
        if rule.effect != "deny":
            is_moot = match is None and rule.effect == "allow"
            return [] if is_moot else [replace(match or Match(rule), error=error)]
        doubt = Match(replace(rule, effect="ask", limit=None), error, is_doubtful_denial=True)
        return [match, doubt] if match else [doubt]

    def _match(self, scope: Scope) -> Match | None:
        when, limit, error = self.rule.when, self.rule.limit, None
        try:
            if when and not self._compiled(when).is_true(scope):
                return None
            for name in self._unread_facts:
                scope.fact(name)
        except EvaluationError as failure:
            error = f"the condition could not be evaluated: {failure}"
        if limit is None:
            return Match(self.rule, error)
        part = "sum"
        try:
            amount = self._compiled(limit.sum).amount(scope) if limit.sum else Decimal(1)
            part = "limit's `per`"
            per = _as_key(self._compiled(limit.per).json(scope)) if limit.per_value else ""
        except EvaluationError as failure:
            return Match(self.rule, error or f"the {part} could not be evaluated: {failure}")
        return Match(self.rule, error, amount, per)

    @cached_property
    def _unread_facts(self) -> list[str]:
        """Return the facts that no expression names. An allow rule needs them to exist."""
        if not self.rule.facts or self.rule.effect != "allow":
            return []
        named = {name for one in self.rule.expressions for name in self._compiled(one).facts}
        return [fact.name for fact in self.rule.facts if fact.name not in named]

    def match_in_shadow(self, scope: Scope) -> list[Match]:
        """Match the rule so that not even a bug in its evaluation can fail the call."""
        try:
            # A doubtful denial would take a call's approvals away.
            return [one for one in self.match(scope, []) if not one.is_doubtful_denial]
        except Exception:
            logger.exception("The shadow rule %s could not be evaluated.", self.rule.name)
            return [Match(self.rule, "it could not be evaluated")]


def _as_key(value: Any) -> str:
    """Spell a `per` value. One tool may take an id as a number, and another as text."""
    return jsontext.canonical(str(value) if type(value) is int else value)


class PatternIndex:
    """Finds the positions of the rules whose patterns fit a name. No patterns means every name."""

    def __init__(self, patterns_by_rule: Iterable[Iterable[str]]) -> None:
        self._positions: dict[str, set[int]] = {}
        for position, patterns in enumerate(patterns_by_rule):
            for pattern in list(patterns) or ["*"]:
                self._positions.setdefault(pattern, set()).add(position)
        self._by_prefix: dict[str, list[tuple[re.Pattern[str], set[int]]]] = {}
        for pattern, positions in list(self._positions.items()):
            if wildcard := _WILDCARD.search(pattern):
                globs = self._by_prefix.setdefault(pattern[: wildcard.start()], [])
                globs.append((re.compile(fnmatch.translate(pattern)), positions))
                del self._positions[pattern]  # A pattern such as [a] does not match its own text.
        self._lengths = {len(prefix) for prefix in self._by_prefix}

    def fitting(self, name: str) -> set[int]:
        found = set(self._positions.get(name, ()))
        for prefix in {name[:length] for length in self._lengths}:
            for glob, positions in self._by_prefix.get(prefix, ()):
                if glob.match(name):
                    found |= positions
        return found


EMPTY = Policy()
