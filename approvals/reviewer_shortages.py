"""Find the rules and pending calls that need more reviewers than there are."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any
from uuid import UUID

from django.db.models import Count, QuerySet, TextField
from django.db.models.functions import Cast

from agents.identity.person_actions import active_reviewers
from agents.models import DASHBOARD, Agent
from toolhub.calls.actions import apply_policy
from toolhub.calls.models import Call
from toolhub.calls.review import quorum
from toolhub.calls.review.requirements import Requirement
from toolhub.calls.status import Status
from toolhub.display import counted
from toolhub.policy.evaluation import Policy
from toolhub.policy.rules import Rule
from toolhub.tools.definition import NAME


def warnings_for(policy: Policy) -> list[str]:
    """Return every warning about a valid policy on this installation."""
    # The dashboard's own agent is made only when an admin first tries a tool.
    agents = {DASHBOARD, *Agent.objects.values_list("name", flat=True)}
    return [*apply_policy.warnings_for(policy, agents), *understaffed(policy)]


def understaffed(policy: Policy) -> Iterator[str]:
    reviewers = active_reviewers()
    for rule, groups in _asked_by(policy):
        requirement = Requirement(reviewers=list(groups))
        have = sum(requirement.includes(person.groups) for person in reviewers)
        if have < rule.approvals:
            where = f" in {' or '.join(groups)}" if groups else ""
            yield (
                f"line {rule.line}: rule {rule.name} asks for {counted(rule.approvals, 'approval')}"
                f", but there {'is' if have == 1 else 'are'} "
                f"{counted(have, 'active reviewer')}{where}"
            )


def _asked_by(policy: Policy) -> Iterator[tuple[Rule, Sequence[str]]]:
    """Yield each `ask` rule with the groups that it names, or else with each team that it asks."""
    agents = list(Agent.objects.filter(is_active=True).exclude(team=""))
    for rule in (one for one in policy.enforced if one.effect == "ask"):
        yield rule, rule.reviewers
        if not rule.reviewers:
            teams = {agent.team for agent in agents if _covers(rule, agent)}
            yield from ((rule, [team]) for team in sorted(teams))


def _covers(rule: Rule, agent: Agent) -> bool:
    """Return whether the rule may apply. Two patterns of tools are taken to overlap."""
    name = agent.name.casefold()
    return any(fnmatchcase(name, one.casefold()) for one in rule.agents or ["*"]) and any(
        agent.may_call(tool) or not NAME.fullmatch(tool) for tool in rule.tools or ["*"]
    )


@dataclass(frozen=True)
class Shortfall:
    """A shortfall is a requirement that too few people could meet."""

    call: Call
    requirement: Requirement
    available: int


def shortfalls(calls: QuerySet[Call] | list[Call]) -> list[Shortfall]:
    reviewers, found = active_reviewers(), []
    for call in calls:
        for one in call.required:
            available = sum(quorum.qualifies(call, person, one) for person in reviewers)
            if not one.met and available < one.approvals:
                found.append(Shortfall(call, one, available))
    return found


def count_stuck() -> int:
    """Count the calls that `shortfalls` would name, cheaply enough for every page."""
    staff = _Staff()
    alike = _pending().values_list("text", "agent__owner", "behalf").annotate(count=Count("*"))
    return sum(count for *call, count in alike if staff.is_short(*call))


def stuck_ids() -> list[UUID]:
    """Return the ids of the pending calls that too few people can approve, oldest first."""
    staff = _Staff()
    calls = _pending().order_by("id").values_list("id", "text", "agent__owner", "behalf")
    return [call_id for call_id, *call in calls if staff.is_short(*call)]


def _pending() -> QuerySet[Any]:
    as_text = Cast("requirements", TextField())
    return Call.objects.filter(status=Status.PENDING).annotate(text=as_text)


class _Staff:
    """Index the reviewers, so that a call costs a few set operations however many there are."""

    def __init__(self) -> None:
        self._people = active_reviewers()
        self._pools: dict[str, list[tuple[Requirement, set[int]]]] = {}
        self._marked: dict[str, set[int]] = defaultdict(set)
        for person in self._people:
            for mark in quorum.marks_of(person):
                self._marked[mark].add(person.pk)

    def is_short(self, asked: str, owner: int | None, behalf: str) -> bool:
        if asked not in self._pools:
            required = (Requirement(**one) for one in json.loads(asked))
            self._pools[asked] = [(one, self._pool(one)) for one in required if not one.met]
        own = {owner, *(pk for mark in behalf.split() for pk in self._marked.get(mark, ()))}
        return any(
            len(pool) - (0 if one.allow_self_approval else len(pool & own)) < one.approvals
            for one, pool in self._pools[asked]
        )

    def _pool(self, requirement: Requirement) -> set[int]:
        return {person.pk for person in self._people if requirement.includes(person.groups)}
