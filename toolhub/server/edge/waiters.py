"""Let requests wait for calls on the event loop, where they use no thread or connection."""

import asyncio
import json
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

from agents.runs.models import Run
from toolhub.broker.wakeups import Wakeup
from toolhub.calls.models import Call, RunBy
from toolhub.calls.status import UNFINISHED, Status

_WAKEUPS_REMEMBERED = 4096
_IDS_IN_TEXT = {
    "sqlite": "SELECT replace(value, '-', '') FROM json_each(%s)",
    "postgresql": "SELECT value::uuid FROM json_array_elements_text(%s::json)",
}


@dataclass(eq=False)
class Watch:
    """Wakes when all of `ids` are finished or ready to claim, or on `every_change`."""

    ids: set[str]
    every_change: bool
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self, wakeup: Wakeup) -> bool:
        """Note a wake-up, and return whether it ends the wait."""
        if wakeup.kind in ("finished", "ready"):
            self.ids.discard(wakeup.id)
        return self.every_change or not self.ids


class Waiters:
    """Tracks waiting requests. Only `hear` and `reread` may be called off the event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.clock = 0
        """Counts wake-ups. Read it before reading the database, and give it to `watch` after."""
        self.closing = False
        self._loop = loop
        self._lock = threading.Lock()
        self._watches: defaultdict[str, set[Watch]] = defaultdict(set)
        self._recent: OrderedDict[str, tuple[int, Wakeup]] = OrderedDict()

    def hear(self, wakeup: Wakeup) -> None:
        """Remember a wake-up, and disturb the event loop only if it ends a wait."""
        with self._lock:
            self._remember(wakeup)
            due = [watch for watch in self._watches.get(wakeup.id, ()) if watch.take(wakeup)]
        for watch in due:
            self._loop.call_soon_threadsafe(watch.woken.set)

    def reread(self) -> None:
        """Make up for lost wake-ups, in two queries however many requests wait."""
        if not (ids := list(self._watches)):
            return
        # They go as one text, since the ORM would convert each id while it holds the GIL.
        awaited = RawSQL(_IDS_IN_TEXT[connection.vendor], [json.dumps(ids)])
        is_due = ~Q(status__in=UNFINISHED) | Q(status=Status.QUEUED, run_by=RunBy.CALLER)
        for one, status in Call.objects.filter(is_due, id__in=awaited).values_list("id", "status"):
            self.hear(Wakeup("ready" if status == Status.QUEUED else "finished", str(one)))
        for (one,) in (
            Run.objects.filter(id__in=awaited).exclude(finished_at=None).values_list("id")
        ):
            self.hear(Wakeup("finished", str(one)))

    def close(self) -> None:
        """Wake every waiter, because the server is stopping."""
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
        with self._lock:
            for call_id in ids:
                self._watches[call_id].add(watch)
                recent = self._recent.get(call_id)
                if recent and recent[0] > since and watch.take(recent[1]):
                    watch.woken.set()
        try:
            yield watch
        finally:
            with self._lock:
                for call_id in ids:
                    self._watches[call_id].discard(watch)
                    if not self._watches[call_id]:
                        del self._watches[call_id]

    def _remember(self, wakeup: Wakeup) -> None:
        self.clock += 1
        earlier = self._recent.pop(wakeup.id, None)
        # Wake-ups from different processes can arrive out of order; a finish is never undone.
        is_over = earlier is not None and earlier[1].kind == "finished"
        self._recent[wakeup.id] = self.clock, Wakeup("finished", wakeup.id) if is_over else wakeup
        if len(self._recent) > _WAKEUPS_REMEMBERED:
            self._recent.popitem(last=False)
