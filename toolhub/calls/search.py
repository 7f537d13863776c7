"""Finding calls, newest first, at about the same cost however deep the page.

No planner knows how rare a word is, or that an agent stopped last year. So a search tests the
newest calls one by one, which settles it if matches are common, and then goes by the index of its
narrowest condition.
"""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, islice
from uuid import UUID

from django.db.models import Q, QuerySet

from toolhub.calls.conditions import Condition, Mentions, conditions_of, having
from toolhub.calls.filters import Filters
from toolhub.calls.models import Call
from toolhub.calls.models.calls import first_id_at

PAGE_SIZE = 50
MAX_PAGE_SIZE = 200

SLACK = timedelta(hours=1)
"""How far the order of ids may be from that of times: hooks take a while, and clocks differ."""

_GLANCE = 500
_LONG_LOOK = 10_000
_COUNTED = 100_000
_FIRST, _LAST = UUID(int=0), UUID(int=2**128 - 1)


@dataclass(frozen=True)
class Page:
    calls: list[Call]
    cursor: UUID | None
    """Where the next page starts, if there is one."""


class Search:
    """The calls that pass some filters: of one agent only, if `agent_id` is given."""

    def __init__(self, filters: Filters, *, agent_id: int | None = None) -> None:
        self.conditions = conditions_of(filters)
        if agent_id is not None:
            self.conditions.insert(0, having(agent=agent_id))
        self._calls = Call.objects.filter(*(one.test for one in self.conditions))
        self._low, self._high = _FIRST, _LAST
        if filters.since:
            self._calls = self._calls.filter(created_at__gte=filters.since)
            self._low = first_id_at(filters.since - SLACK)
        if filters.until:
            self._calls = self._calls.filter(created_at__lt=filters.until)
            self._high = first_id_at(filters.until + SLACK)

    def page(self, cursor: UUID | None = None, size: int = PAGE_SIZE) -> Page:
        found = list(islice(chain.from_iterable(self.chunks(size + 1, cursor)), size + 1))
        return Page(found[:size], found[size - 1].id if len(found) > size else None)

    def chunks(self, size: int, cursor: UUID | None = None) -> Iterator[list[Call]]:
        """Every match, `size` or fewer at a time. No query stays open between two chunks."""
        high = min(self._high, cursor or _LAST)
        if not self.conditions:
            yield from self._between(self._low, high, size)
            return
        high = yield from self._walk(high, _GLANCE, size)
        if high <= self._low:
            return
        narrowest, count = self._narrowest()
        if count == _COUNTED and isinstance(narrowest, Mentions):
            high = yield from self._walk(high, _LONG_LOOK, size)
        for window in narrowest.windows(self._low, high):
            yield from _newest_first(self._calls.filter(window), size)

    def among(self, ids: Iterable[UUID]) -> set[UUID]:
        """Those of these calls that match."""
        return self._ids(Q(id__in=ids))

    def few(self, most: int) -> set[UUID] | None:
        """Every match, if some condition leaves fewer than `most` calls."""
        for condition in self.conditions:
            if condition.count(most) < most:
                return set().union(*map(self._ids, condition.windows(_FIRST, _LAST)))
        return None

    def _ids(self, window: Q) -> set[UUID]:
        return set(self._calls.filter(window).values_list("id", flat=True))

    def _narrowest(self) -> tuple[Condition, int]:
        narrowest, fewest = self.conditions[0], _COUNTED
        if len(self.conditions) > 1 or isinstance(narrowest, Mentions):
            for condition in self.conditions:
                if fewest > _GLANCE and (count := condition.count(fewest)) < fewest:
                    narrowest, fewest = condition, count
        return narrowest, fewest

    def _walk(self, high: UUID, length: int, size: int) -> Generator[list[Call], None, UUID]:
        """Test the next `length` calls. Gives the id at which it stopped."""
        ids = Call.objects.filter(id__gte=self._low, id__lt=high).order_by("-id")
        low = next(iter(ids.values_list("id", flat=True)[length - 1 : length]), self._low)
        yield from self._between(low, high, size)
        return low

    def _between(self, low: UUID, high: UUID, size: int) -> Iterator[list[Call]]:
        # One upper bound at a time: of two, SQLite may start from the wrong one.
        while True:
            found = _first(self._calls.filter(id__gte=low, id__lt=high), size)
            yield found
            if len(found) < size:
                return
            high = found[-1].id


def _newest_first(calls: QuerySet[Call], size: int) -> Iterator[list[Call]]:
    yield (found := _first(calls, size))
    while len(found) == size:
        yield (found := _first(calls.filter(id__lt=found[-1].id), size))


def _first(calls: QuerySet[Call], size: int) -> list[Call]:
    # A join could tempt the planner away from the order of ids.
    return list(calls.order_by("-id").prefetch_related("agent")[:size])
