"""Each filter as a condition: a test of one call, and an index that lists those that pass it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import connection
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from toolhub.calls import index, words
from toolhub.calls.filters import Filters
from toolhub.calls.models import Batch, Call, Decision, Payload, Registration


@dataclass(frozen=True)
class Indexed:
    """A condition whose index has the ids of calls in order: those in `column` of `rows`."""

    test: Q
    rows: QuerySet[Any]
    column: str

    def between(self, low: UUID, high: UUID) -> QuerySet[Any, UUID]:
        """The calls that pass, from `low` to before `high`. An id can come more than once."""
        bounds = {f"{self.column}__gte": low, f"{self.column}__lt": high}
        return self.rows.filter(**bounds).values_list(self.column, flat=True)

    def few(self, low: UUID, high: UUID, most: int) -> set[UUID] | None:
        """Those calls, if they are fewer than `most`."""
        found = list(self.between(low, high)[:most])
        return set(found) if len(found) < most else None


def having(**values: Any) -> Indexed:
    """A condition on the call's own row."""
    return Indexed(Q(**values), Call.objects.filter(**values), "id")


def _decided_by(name: str) -> Indexed:
    decisions = Decision.objects.filter(reviewer__in=_named("agents.Person", name))
    return Indexed(Q(reviewed=True) & _has_one(decisions), decisions, "call_id")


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

    def few(self, low: UUID, high: UUID, most: int) -> set[UUID] | None:
        found = index.call_ids(self.terms, low, high, most)
        own = [self.own_id] if self.own_id and low <= self.own_id < high else []
        return {*found, *own} if len(found) < most else None


Condition = Indexed | Mentions


def _has_one(rows: QuerySet[Any]) -> Q:
    """Not EXISTS, which PostgreSQL may answer by reading every row of the other table."""
    return Q(IsNull(Subquery(rows.filter(call=OuterRef("id")).values("seq")[:1]), False))


def conditions_of(filters: Filters) -> list[Condition]:
    """All but the period. Those that are cheapest to list come first."""
    found: list[Condition] = []
    if filters.batch:
        found.append(having(batch=filters.batch))
    if filters.run:
        found.append(having(batch__in=Batch.objects.filter(run_id=filters.run)))
    if filters.status:
        found.append(having(status__in=filters.status))
    if filters.tool:
        found.append(having(tool__in=_tools_named(filters.tool)))
    if filters.agent:
        found.append(having(agent__in=_named("agents.Agent", filters.agent)))
    if filters.rule:
        found.append(having(rules__in=_rule_sets_with(filters.rule)))
    if filters.reviewer:
        found.append(_decided_by(filters.reviewer))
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
        return [having(id__in=[])]
    with suppress(ValueError):
        own_id = UUID(query.rpartition("/calls/")[2])
    return [Mentions(terms, own_id) for terms in phrases]
