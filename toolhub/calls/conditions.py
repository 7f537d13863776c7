"""Each filter as a condition: a test of one call, and an index that lists those that pass it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

from django.apps import apps
from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from toolhub.calls import index, words
from toolhub.calls.filters import Filters
from toolhub.calls.models import Batch, Call, Decision, Payload, Registration


class Condition(Protocol):
    @property
    def test(self) -> Q: ...

    def count(self, most: int) -> int:
        """About how many calls pass, up to `most`."""

    def ids(self, low: UUID, high: UUID, most: int) -> list[UUID]:
        """The newest calls that pass, from `low` to before `high`."""


@dataclass(frozen=True)
class Column:
    """A condition on the call's own row."""

    test: Q

    def count(self, most: int) -> int:
        return Call.objects.filter(self.test).values("id")[:most].count()

    def ids(self, low: UUID, high: UUID, most: int) -> list[UUID]:
        calls = Call.objects.filter(self.test, id__gte=low, id__lt=high)
        return list(calls.order_by("-id").values_list("id", flat=True)[:most])


@dataclass(frozen=True)
class DecidedBy:
    reviewers: list[int]

    @property
    def _decisions(self) -> QuerySet[Decision]:
        return Decision.objects.filter(reviewer__in=self.reviewers)

    @property
    def test(self) -> Q:
        return _has_one(self._decisions)

    def count(self, most: int) -> int:
        return self._decisions.values("call")[:most].count()

    def ids(self, low: UUID, high: UUID, most: int) -> list[UUID]:
        decisions = self._decisions.filter(call__gte=low, call__lt=high).order_by("-call_id")
        return list(decisions.values_list("call", flat=True).distinct()[:most])


@dataclass(frozen=True)
class Mentions:
    """One phrase of a search. If that is a call's id, the call itself passes too."""

    terms: list[str]
    own_id: UUID | None = None

    @property
    def test(self) -> Q:
        has_all = (Q(terms__contains=f" {term} ") for term in self.terms)
        mentions = _has_one(Payload.objects.filter(*has_all))
        return Q(id=self.own_id) | mentions if self.own_id else mentions

    def count(self, most: int) -> int:
        return index.count(self.terms, most)

    def ids(self, low: UUID, high: UUID, most: int) -> list[UUID]:
        found = index.call_ids(self.terms, low, high, most)
        if self.own_id and low <= self.own_id < high:
            return sorted({*found, self.own_id}, reverse=True)[:most]
        return found


def _has_one(rows: QuerySet[Any]) -> Q:
    """Not EXISTS, which PostgreSQL may answer by reading every row of the other table."""
    return Q(IsNull(Subquery(rows.filter(call=OuterRef("id")).values("seq")[:1]), False))


def conditions_of(filters: Filters) -> list[Condition]:
    """All but the period. Those that are cheapest to list come first."""
    found: list[Condition] = []
    if filters.batch:
        found.append(Column(Q(batch=filters.batch)))
    if filters.run:
        found.append(Column(Q(batch__in=Batch.objects.filter(run_id=filters.run))))
    if filters.status:
        found.append(Column(Q(status__in=filters.status)))
    if filters.tool:
        found.append(Column(Q(tool__in=_tools_named(filters.tool))))
    if filters.agent:
        found.append(Column(Q(agent__in=_named("agents.Agent", filters.agent))))
    if filters.rule:
        found.append(Column(Q(rules__in=_rule_sets_with(filters.rule))))
    if filters.reviewer:
        found.append(DecidedBy(_named("agents.Person", filters.reviewer)))
    return found + _mentions(filters.q)


def _named(model: str, name: str) -> list[int]:
    found = apps.get_model(model).objects.filter(name__iexact=name)
    return list(found.values_list("pk", flat=True))


def _tools_named(name: str) -> list[str]:
    """The very name, unless it is only another letter case of some tool's."""
    alike = list(Registration.objects.filter(name__iexact=name).values_list("name", flat=True))
    return alike if alike and name not in alike else [name]


def _rule_sets_with(name: str) -> list[list[str]]:
    """There are few distinct sets, and stepping from each to the next reads little of the index."""
    with connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE sets (rules) AS (SELECT min(rules) FROM calls_call UNION ALL "
            "SELECT (SELECT min(rules) FROM calls_call WHERE rules > sets.rules) FROM sets "
            "WHERE sets.rules IS NOT NULL) SELECT rules FROM sets WHERE rules IS NOT NULL"
        )
        sets = [json.loads(text) for (text,) in cursor.fetchall()]
    return [rules for rules in sets if name.casefold() in map(str.casefold, rules)]


def _mentions(query: str) -> list[Condition]:
    phrases, own_id = words.sought(query), None
    if query and not phrases:
        return [Column(Q(id__in=[]))]
    with suppress(ValueError):
        own_id = UUID(query.rpartition("/calls/")[2])
    return [Mentions(terms, own_id) for terms in phrases]
