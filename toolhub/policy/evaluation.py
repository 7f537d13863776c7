"""Finding the rules that fit a call."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from toolhub.policy.errors import EvaluationError
from toolhub.policy.expressions import compiled
from toolhub.policy.facts import Facts, Scope
from toolhub.policy.patterns import PatternIndex
from toolhub.policy.rules import Rule

__all__ = ["EMPTY", "Facts", "Match", "Policy"]


@dataclass(frozen=True)
class Match:
    """A rule that fits a call, or that could not be evaluated for it.

    For a rule with a limit, `amount` is what the call adds to the total; None if that is unknown.
    """

    rule: Rule
    error: str | None = None
    amount: Decimal | None = None

    @property
    def applies(self) -> bool:
        """A failure never loosens: it keeps an ask or a deny, and drops an allow."""
        return self.error is None or self.rule.effect != "allow"


class _CompiledRule:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._when = None if rule.when is None else compiled(rule.when)
        self._sum = compiled(rule.limit.sum) if rule.limit and rule.limit.sum else None

    def match(self, scope: Scope) -> Match | None:
        error = None
        try:
            if self._when and not self._when.holds(scope):
                return None
        except EvaluationError as failure:
            error = f"the condition could not be evaluated: {failure}"
        if self._sum is None:
            return Match(self.rule, error, Decimal(1) if self.rule.limit else None)
        try:
            return Match(self.rule, error, self._sum.amount(scope))
        except EvaluationError as failure:
            return Match(self.rule, error or f"the sum could not be evaluated: {failure}")


class Policy:
    """Rules in the order of their file, compiled and indexed. Threads may share one."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self.rules: tuple[Rule, ...] = tuple(rules)
        by_name = sorted(self.rules, key=lambda rule: rule.name)
        self._compiled = [_CompiledRule(rule) for rule in by_name]
        self._tools = PatternIndex(rule.tools for rule in by_name)
        self._agents = PatternIndex(map(str.casefold, rule.agents) for rule in by_name)
        self._naming = lru_cache(maxsize=4096)(self._look_up)

    def match(self, facts: Facts) -> list[Match]:
        """The rules whose tools, agents and condition fit the call, in name order."""
        scope = Scope(facts)
        candidates = self._naming(facts.tool, facts.agent)
        return [match for one in candidates if (match := one.match(scope))]

    def limited(self, tool: str, agent: str) -> list[Rule]:
        """The rules with a limit whose patterns fit, in name order."""
        return [one.rule for one in self._naming(tool, agent) if one.rule.limit]

    def _look_up(self, tool: str, agent: str) -> tuple[_CompiledRule, ...]:
        positions = self._tools.fitting(tool) & self._agents.fitting(agent.casefold())
        return tuple(self._compiled[position] for position in sorted(positions))


EMPTY = Policy()
