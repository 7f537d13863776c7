"""Find calls, newest first, at about the same cost however deep the page.

No planner knows how rare a word is, or that an agent stopped last year. So a search goes back a
stretch at a time, in longer steps while it finds little. In each it counts the calls of every
condition in a sample, intersects the shortest lists from the indexes alone, and tests only the
calls that are left.

Two filters that each match many calls, but never the same, are slow to rule out. So a search can
stop when its time is up, and go on later from where it had got to.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from math import inf
from operator import itemgetter
from time import monotonic
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet, Value
from django.db.models.expressions import RawSQL
from django.utils.functional import cached_property

from toolhub.calls.models import Call
from toolhub.calls.models.calls import first_id_at
from toolhub.calls.search.search_index import PERIOD
from toolhub.database import statements
from toolhub.database.django_internals import sql_of
from toolhub.history.filter_conditions import (
    FIRST_ID,
    LAST_ID,
    Condition,
    Indexed,
    combined,
    conditions_of,
    having,
    review_of,
)
from toolhub.history.filters import Filters

PAGE_SIZE = 50
MAX_PAGE_SIZE = 200
MOST_COUNTED = 500

SLACK = timedelta(hours=1)
"""How far the order of ids may be from that of times: hooks take a while, and clocks differ."""

_HANDFUL, _FIRST_LIST, _LONGEST_LIST = 12, 250, 4000
_IDS_A_QUERY, _REVIEWS_A_QUERY = 500, 100
_SAMPLE, _FEW = 1000, 1000
_LATELY = 10 * PERIOD
_LONG_HISTORY = 20_000
_ENTRIES_A_ROW = 10  # Testing a call takes about as long as listing this many.


@dataclass(frozen=True)
class Page:
    calls: list[Call]
    cursor: UUID | None
    """Where the next page starts, if there may be one."""
    reached: UUID | None = None
    """If time ran out before the page was full, the calls before this id are yet to be searched.

    It can be the id of a call that the reader may not see.
    """


@dataclass(frozen=True)
class Total:
    number: int
    is_exact: bool
    """If this is false, at least that many calls match."""


Stretch = tuple[list[UUID], UUID | None]
"""Some calls, newest first, and the id that the search has got back to, or None at its end."""


class Search:
    """Finds the calls that pass some filters, and that are `within` what the reader may see."""

    def __init__(self, filters: Filters, *, within: Indexed | None = None) -> None:
        self.conditions = conditions_of(filters)
        self._review = review_of(filters)
        if within:
            self.conditions.insert(0, within)
        self._calls = Call.objects.filter(*(one.test for one in self.conditions))
        self._low, self._high = FIRST_ID, LAST_ID
        if filters.since:
            self._calls = self._calls.filter(created_at__gte=filters.since)
            self._low = first_id_at(filters.since - SLACK)
        if filters.until:
            self._calls = self._calls.filter(created_at__lt=filters.until)
            self._high = first_id_at(filters.until + SLACK)

    def page(self, cursor: UUID | None = None, size: int = PAGE_SIZE) -> Page:
        return _page_of(self.chunks(size + 1, cursor), size)

    def latest(self, most: int) -> list[UUID]:
        """Return the ids of the newest matches of a search that has a condition."""
        return self._gather(None, most, inf)[0][:most]

    def counted_page(
        self,
        cursor: UUID | None = None,
        *,
        seconds: float = inf,
        reached: UUID | None = None,
        shown: int = 0,
    ) -> tuple[Page, Total]:
        """Return as much of a page as is found in about `seconds`, and the number of matches.

        To get the rest of a page, give what it `reached` and how many calls it has `shown`.
        Counting adds `MOST_COUNTED` at most.
        """
        if not self.conditions:
            within = self._calls.filter(id__gte=self._low, id__lt=self._high).order_by("-id")
            number = within.values("id")[: MOST_COUNTED + 1].count()
            return self.page(cursor), Total(min(number, MOST_COUNTED), number <= MOST_COUNTED)
        deadline, size = monotonic() + seconds, PAGE_SIZE - shown
        most = size if self._is_slow_to_list else size + MOST_COUNTED
        ids, reached = self._gather(reached or cursor, size if cursor else most, deadline)
        calls, number = _first(self._among(ids[:size]), size), shown + len(ids)
        if len(ids) > size or (len(ids) == size and reached):
            page = Page(calls, ids[size - 1])
        else:
            page = Page(calls, None, reached)
        if cursor:
            ids, reached = self._gather(None, shown + most, deadline)
            number = max(number, len(ids))
        counted = min(number, PAGE_SIZE + MOST_COUNTED)
        return page, Total(counted, is_exact=not reached and counted == number)

    def _gather(self, cursor: UUID | None, enough: int, deadline: float) -> Stretch:
        """Return the matches before the cursor, until they are more than enough or time is up."""
        ids: list[UUID] = []
        for found, reached in self._matches(cursor, deadline):
            ids += found
            if len(ids) > enough:
                return ids, reached
        return ids, reached

    @cached_property
    def _is_slow_to_list(self) -> bool:
        """Return whether the history is long, and each match takes several lists or its events."""
        every = having().between(self._low, self._high).order_by("-id")
        is_costly = len(self.conditions) > 1 or self._review is not None
        return is_costly and bool(every[_LONG_HISTORY : _LONG_HISTORY + 1])

    def chunks(self, size: int, cursor: UUID | None = None) -> Iterator[list[Call]]:
        """Yield every match, `size` or fewer at a time. No query stays open between two chunks."""
        if not self.conditions:
            yield from self._between(self._low, min(self._high, cursor or LAST_ID), size)
            return
        size = min(size, _IDS_A_QUERY)
        for ids, _ in self._matches(cursor, inf):
            for first in range(0, len(ids), size):
                yield _first(self._among(ids[first : first + size]), size)

    def _matches(self, cursor: UUID | None, deadline: float) -> Iterator[Stretch]:
        for ids, reached in self._candidates(min(self._high, cursor or LAST_ID), deadline):
            while self._review and len(ids) > _REVIEWS_A_QUERY:
                some, ids = ids[:_REVIEWS_A_QUERY], ids[_REVIEWS_A_QUERY:]
                yield self._reviewed(some), some[-1]
                if monotonic() > deadline:
                    return
            yield self._reviewed(ids), reached

    def _reviewed(self, candidates: list[UUID]) -> list[UUID]:
        """Return the candidates that match."""
        return sorted(self.among(candidates), reverse=True) if self._review else candidates

    def among(self, ids: Iterable[UUID]) -> set[UUID]:
        """Return those of these calls that match."""
        calls = self._among(sorted(ids, reverse=True))
        if self._review:
            return self._review.among(calls.values_list("id", "version"))
        return set(calls.values_list("id", flat=True))

    def few(self, most: int) -> set[UUID] | None:
        """Return every match if some condition leaves fewer than `most` calls, or else None."""
        for one in self.conditions:
            # PostgreSQL gathers all of a common word's entries at once, so try a few days first.
            newest = next(iter(having().newest(1)), FIRST_ID)
            lately = _period_of(newest.int - _LATELY)
            is_common = _size(one, lately, newest, most) == most
            if not is_common and (ids := _all_of(one, FIRST_ID, LAST_ID, most)) is not None:
                return self.among(ids)
        return None

    def _among(self, ids: list[UUID]) -> QuerySet[Call]:
        calls = self._calls.filter(id__in=ids)
        # PostgreSQL needs the bounds as well. Given them, SQLite would not go by the list.
        is_bounded = ids and connection.vendor == "postgresql"
        return calls.filter(id__range=(ids[-1], ids[0])) if is_bounded else calls

    def _candidates(self, high: UUID, deadline: float) -> Iterator[Stretch]:
        """Yield the calls before `high` that pass all but `_review`, in one step or more."""
        every = having().between(self._low, high)
        low, newest = every.order_by("id").first(), every.order_by("-id").first()
        if not (low and newest):
            yield [], None
            return
        high, step, most = UUID(int=newest.int + 1), 0, _FIRST_LIST
        while high > low:
            began = monotonic()
            latest = having().between(low, high).order_by("-id")[_SAMPLE - 1 : _SAMPLE]
            start = _period_of(next(iter(latest), low).int)
            end = UUID(int=min(_period_of(high.int - 1).int + PERIOD, LAST_ID.int))
            lists, longest = _worth_listing(self.conditions, start, end, most * _ENTRIES_A_ROW)
            # A list that begins thinly may be short as a whole, which saves all further steps.
            is_thin = not step and longest < _HANDFUL and start > low
            if is_thin and (few := _all_of(lists[0], low, high, _FEW)) is not None:
                yield sorted(self._among(few).values_list("id", flat=True), reverse=True), None
                return
            room = most * _ENTRIES_A_ROW if len(lists) > 1 else most
            step = min(step, (end.int - start.int) * room // max(longest, 1))
            floor = max(low, min(start, _period_of(high.int - step)))
            ids, floor = self._passing(lists, floor, high, most)
            taken = max(monotonic() - began, 1e-6)
            yield ids, floor if floor > low else None
            # A step cannot be interrupted, so it is made no longer than there is time for.
            growth = int(min(4 if len(ids) < _HANDFUL else 2, (deadline - monotonic()) / taken))
            if growth < 1:
                return
            step = (high.int - floor.int) * growth
            high, most = floor, min(growth * most, _LONGEST_LIST)

    def _passing(
        self, lists: list[Condition], low: UUID, high: UUID, most: int
    ) -> tuple[list[UUID], UUID]:
        """Test the newest `most` calls in all these lists. Also return how far back they go."""
        in_all, values = combined("INTERSECT", [one.listing(low, high) for one in lists])
        test, tested = self._test
        rows = _fetch(
            f"WITH listed (id) AS MATERIALIZED ({in_all} ORDER BY 1 DESC LIMIT {most}) "
            f"SELECT id, TRUE FROM listed WHERE ({test}) IS NOT NULL UNION ALL SELECT * FROM "
            f"(SELECT id, FALSE FROM listed ORDER BY 1 DESC LIMIT 1 OFFSET {most - 1}) AS last",
            [*values, *tested],
        )
        ids = sorted({UUID(str(one)) for one, passes in rows if passes}, reverse=True)
        return ids, next((UUID(str(one)) for one, passes in rows if not passes), low)

    @cached_property
    def _test(self) -> tuple[str, list[Any]]:
        """Return the test of one listed call, as a subquery so that it never becomes a scan."""
        return sql_of(self._calls.filter(id=RawSQL("listed.id", [])).values(one=Value(1)))

    def _between(self, low: UUID, high: UUID, size: int) -> Iterator[list[Call]]:
        # There is only one upper bound, as SQLite may start from the wrong one of two.
        while True:
            found = _first(self._calls.filter(id__gte=low, id__lt=high), size)
            yield found
            if len(found) < size:
                return
            high = found[-1].id


def _page_of(chunks: Iterator[list[Call]], size: int) -> Page:
    found = list(islice(chain.from_iterable(chunks), size + 1))
    return Page(found[:size], found[size - 1].id if len(found) > size else None)


def _period_of(number: int) -> UUID:
    """Return the first id of the search index's period that has this one."""
    return UUID(int=max(number - number % PERIOD, 0))


def _worth_listing(
    conditions: list[Condition], low: UUID, high: UUID, room: int
) -> tuple[list[Condition], int]:
    """Return the narrowest condition between these ids, then any quicker to list than to test.

    Also return how long the longest of their lists is, counting up to `room`.
    """
    sizes, most = [], room
    for one in conditions:
        sizes.append(_size(one, low, high, most))
        most = min(most, (sizes[-1] + 1) * _ENTRIES_A_ROW)
    by_size = sorted(zip(conditions, sizes, strict=True), key=itemgetter(1))
    if short := [one for one, size in by_size if size < most]:
        return short, max(size for size in sizes if size < most)
    # The search index cannot stop at the newest few.
    return [one for one in conditions if isinstance(one, Indexed)] or [having()], room


def _size(condition: Condition, low: UUID, high: UUID, most: int) -> int:
    sql, values = condition.listing(low, high)
    return int(_fetch(f"SELECT count(*) FROM ({sql} LIMIT {most}) AS counted", values)[0][0])


def _all_of(condition: Condition, low: UUID, high: UUID, most: int) -> list[UUID] | None:
    """Return a condition's list, newest first, unless it has `most` entries or more."""
    sql, values = condition.listing(low, high)
    rows = _fetch(f"{sql} LIMIT {most}", values)
    return sorted({UUID(str(one)) for (one,) in rows}, reverse=True) if len(rows) < most else None


def _fetch(sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
    return statements.fetch(sql, values, is_prepared=False)


def _first(calls: QuerySet[Call], size: int) -> list[Call]:
    # A join could tempt the planner away from the order of ids.
    return list(calls.order_by("-id").prefetch_related("agent")[:size])
