"""Turn each filter into a test of one call, and an index that lists the calls that pass it."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import connection
from django.db.models import F, Func, OuterRef, Q, QuerySet, Subquery, TextField, UUIDField, Value
from django.db.models.functions import Cast, Replace, Right, Substr
from django.db.models.lookups import IsNull
from django.utils.functional import cached_property

from toolhub.audit.models import TOOL_ASKS, Event
from toolhub.calls.models import Batch, Call, Decision, Payload, Registration
from toolhub.calls.models.calls import WAS_HELD
from toolhub.calls.search import search_index, tokenizer
from toolhub.calls.status import Status
from toolhub.database.django_internals import sql_of
from toolhub.database.statements import Statement
from toolhub.history.filters import Filters
from toolhub.history.reviews import ANY, DECIDED, Review, Reviews, reviews_of

ID_IN_CHAIN = Cast(Replace(Right("chain", 36), Value("-"), Value("")), UUIDField())
"""This is the id of the call or run that an event belongs to."""

FIRST_ID, LAST_ID = UUID(int=0), UUID(int=2**128 - 1)

# Ids begin with the time, so fewer digits would match the calls of days, and pass for a number.
_START_OF_AN_ID = re.compile("[0-9a-f]{6,32}")

# A call that leaves review without a decision ends so. Only a restore lets it be settled later.
_UNDECIDED = Q(settled=True) | Q(
    status__in=[Status.DENIED, Status.EXPIRED, Status.CANCELLED, Status.UNKNOWN]
)


@dataclass(frozen=True)
class Indexed:
    """A condition whose index lists the ids of calls in order, in `column` of `rows`."""

    test: Q
    rows: QuerySet[Any]
    column: str

    def between(self, low: UUID, high: UUID) -> QuerySet[Any, UUID]:
        """Return the ids in `rows`, from `low` to before `high`."""
        bounds = {f"{self.column}__gte": low, f"{self.column}__lt": high}
        return self.rows.filter(**bounds).values_list(self.column, flat=True)

    def newest(self, most: int, high: UUID = LAST_ID) -> QuerySet[Any, UUID]:
        return self.between(FIRST_ID, high).order_by(f"-{self.column}")[:most]

    def listing(self, low: UUID, high: UUID) -> Statement:
        """Return the query for the calls that pass, from `low` to before `high`.

        An id can come twice. A search asks for many of these, so the ORM is used only once.
        """
        sql, values = self._all
        within = f"SELECT listed FROM ({sql}) AS whole WHERE listed >= %s AND listed < %s"
        return Statement(within, [*values, low, high])

    @cached_property
    def _all(self) -> tuple[str, list[Any]]:
        return sql_of(self.rows.values(listed=F(self.column)))


@dataclass(frozen=True)
class InEvents(Indexed):
    """A condition whose `rows` are events, which an index has in the order of their chains."""

    def listing(self, low: UUID, high: UUID) -> Statement:
        sql, values = self._all
        within = f"SELECT listed FROM ({sql}) AS whole WHERE chain >= %s AND chain < %s"
        return Statement(within, [*values, f"call:{low}", f"call:{high}"])

    @cached_property
    def _all(self) -> tuple[str, list[Any]]:
        return sql_of(self.rows.values("chain", listed=ID_IN_CHAIN))


@dataclass(frozen=True)
class Either(Indexed):
    """A condition that also lists the calls of `other`, which have an index of their own."""

    other: Indexed

    def listing(self, low: UUID, high: UUID) -> Statement:
        return combined("UNION ALL", [super().listing(low, high), self.other.listing(low, high)])


def having(**values: Any) -> Indexed:
    """Return a condition on the call's own row."""
    return Indexed(Q(**values), Call.objects.filter(**values), "id")


def _with_event(test: Q) -> Indexed:
    # Each database stores an id in its own way, and a chain's name has it with hyphens.
    digits = Replace(Cast(OuterRef("id"), TextField()), Value("-"), Value(""))
    parts: list[Any] = [Value("call:"), Substr(digits, 1, 8)]
    for start, length in (9, 4), (13, 4), (17, 4), (21, 12):
        parts += [Value("-"), Substr(digits, start, length)]
    events = Event.objects.filter(test)
    # `Concat` nests its parts, more deeply than SQLite's parser allows.
    chain = Func(*parts, template="%(expressions)s", arg_joiner=" || ", output_field=TextField())
    return InEvents(_exists(events.filter(chain=chain)), events, "chain")


def _reviewed_by(people: QuerySet[Any], *, only_edits: bool = False) -> Indexed:
    """Return the condition that one of these people decided on a call, or edited it."""
    names = dict(people.values_list("pk", "name"))
    edits = _with_event(Q(kind="edited", actor__in=[f"person:{one}" for one in names.values()]))
    if only_edits:
        return edits
    decisions = Decision.objects.filter(reviewer__in=list(names))
    decided = Q(reviewed=True) & _exists(decisions.filter(call=OuterRef("id")))
    return Either(decided | (Q(edited=True) & edits.test), decisions, "call_id", edits)


def _held(filters: Filters) -> Indexed:
    """Return as much of `Reviewed` as SQL can answer."""
    listed = WAS_HELD & _UNDECIDED if filters.review == Review.UNDECIDED else WAS_HELD
    # To be held, queued and ended takes three events, and counting them is quicker than reading.
    was_queued = Q(revision__gt=2) & _with_event(Q(body__contains='"status":"queued"')).test
    test = listed
    if filters.review == DECIDED:
        test &= Q(status=Status.REJECTED) | Q(edited=True) | was_queued
    elif filters.review == Review.APPROVED and not filters.reviewer:
        test &= was_queued
    return Indexed(test, Call.objects.filter(listed), "id")


@dataclass(frozen=True)
class Mentions:
    """One phrase of a search. A call also passes by its tool's or agent's name, or by its id."""

    terms: list[str]
    named: list[Indexed]
    ids: tuple[UUID, UUID] | None
    """The first and the last of the ids that begin with the phrase."""

    @property
    def test(self) -> Q:
        has_all = (Q(terms__contains=f" {term} ") for term in self.terms)
        tests = [one.test for one in self.named] + ([Q(id__range=self.ids)] if self.ids else [])
        payloads = Payload.objects.filter(*has_all, call=OuterRef("id"))
        return Q(*tests, _exists(payloads), _connector=Q.OR)

    def listing(self, low: UUID, high: UUID) -> Statement:
        lists = [one.listing(low, high) for one in self.named]
        if self.ids:
            after = UUID(int=min(high.int, self.ids[1].int + 1))
            lists.append(having().listing(max(low, self.ids[0]), after))
        return combined("UNION ALL", [*lists, search_index.listing(self.terms, low, high)])


@dataclass(frozen=True)
class Reviewed:
    """A condition on how review ended. Only events tell, so it is tested last, and not in SQL."""

    review: str
    rules: set[str] | None
    """The rules that asked, where "" is the tool's own demand. None stands for any."""
    person: str

    def among(self, calls: Iterable[tuple[UUID, str]]) -> set[UUID]:
        return {one for one, reviews in reviews_of(calls).items() if self._passes(reviews)}

    def _passes(self, found: Reviews) -> bool:
        outcomes = [
            one for rule, one in found.rules.items() if self.rules is None or rule in self.rules
        ]
        if self.review == DECIDED:
            return bool(found.decided_at and (outcomes or self.rules is None))
        if self.person and outcomes:
            outcomes = [one for name, one in found.people.items() if name.lower() == self.person]
        return bool(outcomes) if self.review == ANY else self.review in outcomes


Condition = Indexed | Mentions


def combined(operator: str, lists: list[Statement]) -> Statement:
    sql = f" {operator} ".join(f"SELECT * FROM ({one.sql}) AS part" for one in lists)
    return Statement(sql, [value for one in lists for value in one.values])


def _exists(rows: QuerySet[Any]) -> Q:
    """Test that there is one of these rows. With EXISTS, PostgreSQL may read the whole table."""
    return Q(IsNull(Subquery(rows.values(one=Value(1))[:1]), False))


def conditions_of(filters: Filters) -> list[Condition]:
    """Return a condition for each filter but the period, the cheapest to list first."""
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
    if filters.review == Review.REJECTED:
        found.append(having(status=Status.REJECTED))
    if filters.review or filters.held_by:
        found.append(_held(filters))
    if filters.held_by:
        found.append(_with_event(TOOL_ASKS))
    people = apps.get_model("agents.Person").objects.all()
    if filters.reviewer:
        people = people.filter(name__iexact=filters.reviewer)
    if filters.reviewer or filters.review == Review.EDITED:
        found.append(_reviewed_by(people, only_edits=filters.review == Review.EDITED))
    return found + _mentions(filters.q)


def review_of(filters: Filters) -> Reviewed | None:
    if not (filters.review or filters.held_by):
        return None
    rules = None
    if filters.rule:
        known = {rule for one in _rule_sets_with(filters.rule) for rule in one}
        alike = {rule for rule in known if rule.casefold() == filters.rule.casefold()}
        # The figures keep apart two rules whose names differ only in letter case.
        rules = {filters.rule} if filters.rule in alike else alike
    return Reviewed(
        filters.review or ANY, {""} if filters.held_by else rules, filters.reviewer.lower()
    )


def _named(model: str, name: str) -> list[int]:
    found = apps.get_model(model).objects.filter(name__iexact=name)
    return list(found.values_list("pk", flat=True))


def _tools_named(name: str) -> list[str]:
    """Return the name itself, or the tools that differ from it only in case if none has it."""
    alike = list(Registration.objects.filter(name__iexact=name).values_list("name", flat=True))
    return alike if alike and name not in alike else [name]


def distinct_values(column: str) -> list[str]:
    """Return a column's few values. Stepping from each to the next reads little of its index."""
    after = f"SELECT min({column}) FROM calls_call WHERE {column} >"
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE steps (one) AS ({after} '' UNION ALL "
            f"SELECT ({after} steps.one) FROM steps "
            "WHERE steps.one IS NOT NULL) SELECT one FROM steps WHERE one IS NOT NULL"
        )
        return [text for (text,) in cursor.fetchall()]


def _rule_sets_with(name: str) -> list[list[str]]:
    sets = map(json.loads, distinct_values("rules"))
    return [rules for rules in sets if name.casefold() in map(str.casefold, rules)]


def _mentions(query: str) -> list[Condition]:
    if not query:
        return []
    tools = distinct_values("tool")
    agents = dict(apps.get_model("agents.Agent").objects.values_list("name", "pk"))
    found: list[Condition] = []
    for phrase in dict.fromkeys(query.replace(",", " ").split()):
        named = []
        if some := tokenizer.names_containing(phrase, tools):
            named.append(having(tool__in=some))
        if some := tokenizer.names_containing(phrase, agents):
            named.append(having(agent__in=[agents[name] for name in some]))
        found += [Mentions(terms, named, _ids_from(phrase)) for terms in tokenizer.sought(phrase)]
    return found or [having(id__in=[])]


def _ids_from(phrase: str) -> tuple[UUID, UUID] | None:
    """Return the first and last id that begin with the phrase, which may be a call's address."""
    text = phrase.lower().rpartition("/calls/")[2].partition("?")[0].partition("/")[0]
    with suppress(ValueError):
        return UUID(text), UUID(text)
    digits = text.strip("\"'.…").replace("-", "")
    if not _START_OF_AN_ID.fullmatch(digits):
        return None
    return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
