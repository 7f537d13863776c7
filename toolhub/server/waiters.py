"""Requests that wait for calls. Each is a future on the event loop: no thread, no connection."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agents.runs.models import Run
from toolhub.calls.hints import Hint
from toolhub.calls.models import Call
from toolhub.calls.status import UNFINISHED

_HINTS_REMEMBERED = 4096
_IDS_A_QUERY = 500


@dataclass(eq=False)
class Watch:
    """Wakes when all of `ids` have finished or, with `every_change`, when anything happens."""

    ids: set[str]
    every_change: bool
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self, hint: Hint) -> None:
        if hint.kind == "finished":
            self.ids.discard(hint.id)
        if self.every_change or not self.ids:
            self.woken.set()


class Waiters:
    """Belongs to the event loop; only `hear` and `reread` may be called from other threads."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.clock = 0
        """Counts hints. Read it before reading the database, and give it to `watch` after."""
        self.closing = False
        self._loop = loop
        self._watches: defaultdict[str, set[Watch]] = defaultdict(set)
        self._recent: OrderedDict[str, tuple[int, Hint]] = OrderedDict()

    def hear(self, hint: Hint) -> None:
        self._loop.call_soon_threadsafe(self._take, hint)

    def reread(self) -> None:
        """Make up for lost hints, in one query for hundreds of waiters."""
        ids = list(self._watches)
        for start in range(0, len(ids), _IDS_A_QUERY):
            some = ids[start : start + _IDS_A_QUERY]
            calls = Call.objects.filter(id__in=some).exclude(status__in=UNFINISHED)
            runs = Run.objects.filter(id__in=some).exclude(finished_at=None)
            for (one,) in calls.values_list("id").union(runs.values_list("id")):
                self.hear(Hint("finished", str(one)))

    def close(self) -> None:
        """Let every waiter go, because the server is stopping."""
        self.closing = True
        for watches in self._watches.values():
            for watch in watches:
                watch.woken.set()

    @contextmanager
    def watch(self, ids: Iterable[str], *, since: int, every_change: bool) -> Iterator[Watch]:
        ids = set(ids)
        watch = Watch(set(ids), every_change)
        if self.closing:
            watch.woken.set()
        for call_id in ids:
            self._watches[call_id].add(watch)
            if (recent := self._recent.get(call_id)) and recent[0] > since:
                watch.take(recent[1])
        try:
            yield watch
        finally:
            for call_id in ids:
                self._watches[call_id].discard(watch)
                if not self._watches[call_id]:
                    del self._watches[call_id]

    def _take(self, hint: Hint) -> None:
        self.clock += 1
        earlier = self._recent.pop(hint.id, None)
        # Hints from different processes can arrive out of order; a finish is never undone.
        is_over = earlier is not None and earlier[1].kind == "finished"
        self._recent[hint.id] = self.clock, Hint("finished", hint.id) if is_over else hint
        if len(self._recent) > _HINTS_REMEMBERED:
            self._recent.popitem(last=False)
        for watch in self._watches.get(hint.id, ()):
            watch.take(hint)
