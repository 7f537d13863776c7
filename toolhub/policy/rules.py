"""Represent the rules of a policy as plain values."""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Literal, get_args

Effect = Literal["allow", "ask", "deny"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)

DEFAULT_EXPIRY = timedelta(hours=24)
DEFAULT_MAX_AGE = timedelta(hours=1)


@dataclass(frozen=True)
class Fact:
    """Names the result of the agent's latest successful call to one of `tools`."""

    name: str
    tools: tuple[str, ...]
    arguments: tuple[tuple[str, str], ...] = ()
    """The arguments that the call must have had, each with the expression for its value."""
    max_age: timedelta = DEFAULT_MAX_AGE


@dataclass(frozen=True)
class Limit:
    """A threshold over a rolling window: either `count`, or `sum` with `over`.

    Its rule counts every call that fits, and takes effect only for a call that would take the
    total, itself included, above the threshold.
    """

    window: timedelta
    count: int | None = None
    sum: str | None = None
    over: Decimal | None = None
    per: str = "agent"
    """Which calls share a total: those of one "agent", "all", or those with one value of this."""

    @property
    def per_value(self) -> str | None:
        return None if self.per in ("agent", "all") else self.per


@dataclass(frozen=True)
class Rule:
    """One rule. Empty `tools`, `agents` or `reviewers` mean all of them."""

    name: str
    line: int
    tools: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    when: str | None = None
    effect: Effect = "ask"
    reviewers: tuple[str, ...] = ()
    approvals: int = 1
    expires_after: timedelta | None = None
    escalate_after: timedelta | None = None
    escalate_to: tuple[str, ...] = ()
    allow_self_approval: bool = False
    confirm_within: timedelta | None = None
    message: str = ""
    limit: Limit | None = None
    shadow: bool = False
    """A shadow rule is evaluated and recorded, but changes nothing."""
    facts: tuple[Fact, ...] = ()

    @property
    def expressions(self) -> list[str]:
        of_limit = [self.limit.sum, self.limit.per_value] if self.limit else []
        of_facts = [source for fact in self.facts for _, source in fact.arguments]
        return list(filter(None, [self.when, *of_limit, *of_facts]))

    @cached_property
    def meter(self) -> str:
        """Return a hash of what a limit counts, whatever the rule's name, threshold or window."""
        counted: list[object] = [
            sorted(set(self.tools or ["*"])),
            sorted({agent.casefold() for agent in self.agents or ["*"]}),
            self.when,
            self.limit.sum if self.limit else None,
            # A shadow rule must never add to a total that an enforced rule reads.
            *(["shadow"] if self.shadow else []),
            *([self.limit.per] if self.limit and self.limit.per_value else []),
            *([one.name, one.tools, one.arguments, str(one.max_age)] for one in self.facts),
        ]
        return hashlib.sha256(json.dumps(counted).encode()).hexdigest()
