"""Whose approval a call needs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Requirement:
    """What one `ask` rule, or the tool itself, demands. A call must meet all of its own."""

    rule: str = ""
    reviewers: list[str] = field(default_factory=list)
    approvals: int = 1
    allow_self_approval: bool = False
    expires_after: float | None = None
    escalate_after: float | None = None
    escalate_to: list[str] = field(default_factory=list)

    # How far it has got.
    escalated: bool = False
    met: bool = False

    @property
    def groups(self) -> list[str]:
        """The groups that may decide now. None named means every reviewer."""
        widened = self.escalated and self.reviewers
        return [*self.reviewers, *self.escalate_to] if widened else self.reviewers

    def includes(self, groups: Collection[str]) -> bool:
        return not self.groups or any(group in groups for group in self.groups)

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))
