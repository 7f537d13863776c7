"""Replay past calls through a draft policy, without writing anything or calling any tool."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import Enum
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

from toolhub.calls.models import Call, Grant, PolicyVersion
from toolhub.calls.review import quorum
from toolhub.calls.review.verdicts import Stance, Verdict, combine
from toolhub.history.replay import PastCall
from toolhub.policy.evaluation import Match, Policy, millionths
from toolhub.policy.parsing import load
from toolhub.policy.variables import Variables

EXAMPLES = 3


class Change(Enum):
    """How the draft's verdict on a call compares with the one that it got."""

    SAVED = "Reviews saved"
    ADDED = "Reviews added"
    DENIED = "Newly denied"
    UNDENIED = "No longer denied"
    LOOSENED = "Reviews loosened"
    TIGHTENED = "Reviews tightened"
    GRANT_UNNEEDED = "Let through by a grant, which the draft would not need"
    GRANTED = "Let through by a grant, which the draft would still need"
    NOT_POLICY = "Denied by the tool, by its switch or as a repeat of a rejected call; not compared"
    ERASED = "Not replayed, as the content is no longer kept"
    SAME = "Unchanged"


_ALWAYS_SHOWN = (Change.SAVED, Change.ADDED, Change.DENIED, Change.UNDENIED)
_ITEMISED = (*_ALWAYS_SHOWN, Change.LOOSENED, Change.TIGHTENED)


@dataclass(frozen=True)
class Miss:
    """A call that a person rejected or edited, and that the draft would let through."""

    id: UUID
    tool: str
    agent: str
    objection: str
    rules: str


@dataclass
class Group:
    """The calls of one tool that the same rules would change in the same way."""

    rules: str
    tool: str
    count: int = 0
    examples: list[UUID] = field(default_factory=list)
    needed: str = ""
    would_need: str = ""
    """For reviews that are loosened or tightened: whose approval, before and under the draft."""


@dataclass(frozen=True)
class Section:
    title: str
    count: int
    groups: list[Group]


class _Total:
    """One limit's running total, in millionths. Each amount stops counting at its own time."""

    def __init__(self) -> None:
        self._leaving: list[tuple[datetime, int]] = []
        self._sum = 0

    def at(self, now: datetime) -> int:
        while self._leaving and self._leaving[0][0] <= now:
            self._sum -= heapq.heappop(self._leaving)[1]
        return self._sum

    def add(self, amount: int, until: datetime) -> None:
        heapq.heappush(self._leaving, (until, amount))
        self._sum += amount


_Meter = tuple[str, timedelta, str]


class Backtest:
    """Replays calls. It keeps only counts, and the amounts that are inside limits' windows."""

    def __init__(self, draft: Policy) -> None:
        self.replayed = 0
        self.missed = 0
        self.counts: Counter[Change] = Counter()
        self._draft = draft
        self._groups: dict[Change, dict[tuple[str, ...], Group]] = {one: {} for one in _ITEMISED}
        self._totals: dict[_Meter, _Total] = defaultdict(_Total)
        grants = Grant.objects.select_related("granted_by", "agent")
        self._grant = lru_cache(maxsize=1024)(grants.get)
        self._rules_of = lru_cache(maxsize=4)(_rules_of)

    def replay(self, calls: Iterable[PastCall | None]) -> Iterator[Miss]:
        """Go through the calls, oldest first, and yield each miss as it is found."""
        for call in calls:
            self.replayed += 1
            if call is None:
                self.counts[Change.ERASED] += 1
            elif miss := self._replay(call):
                self.missed += 1
                yield miss

    @property
    def loosened(self) -> int:
        return self.counts[Change.LOOSENED]

    @property
    def sections(self) -> list[Section]:
        """Return the four changes of effect, then any others, each with its largest group first."""
        return [
            Section(
                change.value,
                self.counts[change],
                sorted(self._groups.get(change, {}).values(), key=lambda one: -one.count),
            )
            for change in Change
            if change in _ALWAYS_SHOWN or self.counts[change]
        ]

    def _replay(self, call: PastCall) -> Miss | None:
        before, variables = call.verdict, call.variables
        if before["effect"] == "deny" and not before["rules"]:
            self.counts[Change.NOT_POLICY] += 1
            return None
        matches = self._draft.match(variables)
        verdict = combine(Stance(**before["stance"]), matches, partial(self._is_over, variables))
        if verdict.effect != "deny":
            self._count_towards_limits(call, matches, verdict)
        change, needed, would_need = self._compare(call, verdict), "", ""
        if change is Change.SAME and verdict.effect == "ask":
            both = (one.for_team(call.team) for one in (self._first_verdict(before), verdict))
            change, needed, would_need = _compare_reviews(*both)
        self.counts[change] += 1
        if change in _ITEMISED:
            new = Group(_rules(call, verdict), variables.tool, needed=needed, would_need=would_need)
            group = self._groups[change].setdefault((new.rules, new.tool, needed, would_need), new)
            group.count += 1
            group.examples = [call.id, *group.examples[: EXAMPLES - 1]]
        if verdict.effect != "allow" or not call.objections:
            return None
        objection = ", ".join(call.objections)
        return Miss(call.id, variables.tool, variables.agent, objection, _rules(call, verdict))

    def _first_verdict(self, stored: dict[str, Any]) -> Verdict:
        """Rebuild a stored `ask` verdict, with the requirements that its rules had at the time."""
        rules = self._rules_of(stored["policy"]) if stored["rules"] else {}
        matches = [rules[name] for name in stored["rules"] if name in rules]
        verdict = combine(Stance(**stored["stance"]), matches, lambda _: True)
        return replace(verdict, is_grantable=stored["is_grantable"])

    def _is_over(self, variables: Variables, match: Match) -> bool:
        return match.exceeds_limit(self._totals[_meter(match, variables)].at(variables.now))

    def _count_towards_limits(self, call: PastCall, matches: list[Match], verdict: Verdict) -> None:
        amounts = {
            _meter(match, call.variables): match.amount
            for match in matches
            if match.rule.limit and match.amount is not None
        }
        # What stopped a call that was pending or denied would not have stopped an allowed one.
        would_run = verdict.effect == "allow" and call.verdict["effect"] != "allow"
        for meter, amount in amounts.items():
            until = call.variables.now + meter[1]
            if call.dropped_at and not would_run:
                until = min(until, call.dropped_at)
            self._totals[meter].add(int(millionths(amount)), until)

    def _compare(self, call: PastCall, verdict: Verdict) -> Change:
        before, grant = call.verdict["effect"], call.verdict["grant"]
        if grant and verdict.effect == "allow":
            return Change.GRANT_UNNEEDED
        if grant and verdict.is_grantable and _would_cover(self._grant(id=grant), call, verdict):
            return Change.GRANTED
        if verdict.effect == before:
            return Change.SAME
        if verdict.effect == "deny":
            return Change.DENIED
        if before == "deny":
            return Change.UNDENIED
        return Change.SAVED if verdict.effect == "allow" else Change.ADDED


def _meter(match: Match, variables: Variables) -> _Meter:
    limit = match.rule.limit
    assert limit is not None
    return match.rule.meter, limit.window, variables.agent if limit.per == "agent" else match.per


def _would_cover(grant: Grant, call: PastCall, verdict: Verdict) -> bool:
    maker, behalf = grant.granted_by, quorum.behalf_of(call.variables.context)
    is_own = quorum.is_own(Call(agent=grant.agent, behalf=behalf), maker)
    return set(verdict.rules) <= set(grant.rules) and all(
        one.includes(maker.groups) and (one.allow_self_approval or not is_own)
        for one in verdict.for_team(call.team).requirements
    )


def _rules_of(version: int) -> dict[str, Match]:
    policy = load(PolicyVersion.objects.get(id=version).text)
    return {rule.name: Match(rule) for rule in policy.rules}


def _compare_reviews(before: Verdict, after: Verdict) -> tuple[Change, str, str]:
    """Return the change and both verdicts' needs. If anything is looser, the change is loosened."""
    if not _is_as_strict(after, before):
        return Change.LOOSENED, _needs(before, after), _needs(after, before)
    if not _is_as_strict(before, after):
        return Change.TIGHTENED, _needs(before, after), _needs(after, before)
    return Change.SAME, "", ""


def _is_as_strict(verdict: Verdict, other: Verdict) -> bool:
    return verdict.is_grantable <= other.is_grantable and all(
        any(own.implies(one) for own in verdict.requirements) for one in other.requirements
    )


def _needs(verdict: Verdict, other: Verdict) -> str:
    needs = ", and ".join(one.in_words() for one in verdict.requirements)
    return f"a grant, or {needs}" if verdict.is_grantable > other.is_grantable else needs


def _rules(call: PastCall, verdict: Verdict) -> str:
    """Name the draft's rules that decided or, if none did, the rules that no longer do."""
    if verdict.rules:
        return ", ".join(verdict.rules)
    earlier = ", ".join(call.verdict["rules"])
    return f"no rule (was {earlier})" if earlier else "no rule"
