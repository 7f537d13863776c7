"""The rules of a policy, as plain values."""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Literal

Effect = Literal["allow", "ask", "deny"]

DEFAULT_EXPIRY = timedelta(hours=24)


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
    per: Literal["agent", "all"] = "agent"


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
    message: str = ""
    limit: Limit | None = None

    @cached_property
    def meter(self) -> str:
        """Identifies what a limit counts, whatever the rule's name, threshold or window."""
        counted = [
            sorted(set(self.tools or ["*"])),
            sorted({agent.casefold() for agent in self.agents or ["*"]}),
            self.when,
            self.limit.sum if self.limit else None,
        ]
        return hashlib.sha256(json.dumps(counted).encode()).hexdigest()
