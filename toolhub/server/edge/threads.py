"""Share the server's fixed pool of threads fairly among callers.

A request takes a `Place` in its caller's `Lane`. `Shares` decides which lane gets the next free
thread, and `Threads` runs the work on it.
"""

import asyncio
import heapq
import itertools
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.db import close_old_connections

Value = TypeVar("Value")

ANONYMOUS_THREADS = 2
MAX_UNSENT_BYTES = 32 * 1024**2
MAX_LARGE_UPLOADS = 32


@dataclass(eq=False)
class Lane:
    """The queue of one caller's requests."""

    share: str
    """Whose threads it uses. Anonymous callers have a lane for each address, and one share."""
    is_anonymous: bool
    waiting: list[tuple[int, int, asyncio.Future[None]]] = field(default_factory=list)
    unsent: int = 0
    """Bytes of large replies that its clients have yet to read."""
    uploads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_LARGE_UPLOADS))


@dataclass(frozen=True)
class Place:
    """A request's place in its lane. It is kept for every step, so older requests end first."""

    lane: Lane
    number: int


place: ContextVar[Place] = ContextVar("place")
"""Where the request that is being served queues for a thread."""


class Shares:
    """Hands out threads to waiting callers in rotation. Only the event loop may use it.

    A caller never has more threads than it leaves free, but can always have one that is free. So
    one caller gets half of them, a second one half of the rest, and so on.
    """

    def __init__(self, threads: int) -> None:
        self._free = threads
        self._held: Counter[str] = Counter()
        self._lanes: WeakValueDictionary[tuple[str, str | None], Lane] = WeakValueDictionary()
        self._waiting: dict[Lane, None] = {}  # A set that keeps its order.
        self._numbers = itertools.count()

    def place(self, share: str, address: str | None = None) -> Place:
        """Return a place at the end of a lane. Give the `address` of an anonymous caller only."""
        if (lane := self._lanes.get((share, address))) is None:
            lane = self._lanes[share, address] = Lane(share, is_anonymous=address is not None)
        return Place(lane, next(self._numbers))

    @asynccontextmanager
    async def thread(self, place: Place) -> AsyncIterator[None]:
        """Wait until a thread is this request's to use."""
        lane, granted = place.lane, asyncio.get_running_loop().create_future()
        heapq.heappush(lane.waiting, (place.number, next(self._numbers), granted))
        self._waiting.setdefault(lane)
        self._hand_out()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._free += 1
                self._held[lane.share] -= 1
                self._hand_out()

    @contextmanager
    def sending(self, lane: Lane, size: int) -> Iterator[None]:
        """Count unread bytes against a caller, which gets no thread while it has too many."""
        lane.unsent += size
        try:
            yield
        finally:
            lane.unsent -= size
            self._hand_out()

    def _hand_out(self) -> None:
        while self._free and (lane := next(filter(self._may_start, self._waiting), None)):
            granted = heapq.heappop(lane.waiting)[-1]
            del self._waiting[lane]
            if lane.waiting:
                self._waiting[lane] = None
            if not granted.cancelled():
                self._free -= 1
                self._held[lane.share] += 1
                granted.set_result(None)

    def _may_start(self, lane: Lane) -> bool:
        held = self._held[lane.share]
        if lane.unsent > MAX_UNSENT_BYTES or (lane.is_anonymous and held >= ANONYMOUS_THREADS):
            return False
        return held == 0 or held + 1 <= self._free - 1


class Threads:
    """Runs work on the thread that was used last, if it is free.

    Its connection has the statements prepared and the pages cached, and a quiet server never starts
    the others. A `ThreadPoolExecutor` would use them all in rotation.
    """

    def __init__(self, count: int) -> None:
        self.shares = Shares(count)
        self._free = deque(_Thread() for _ in range(count))

    async def run(self, work: Callable[..., Value], *arguments: Any) -> Value:
        """Do `work` on a thread of the current request's share. It must not wait for a client."""
        async with self.shares.thread(place.get()):
            outcome = self._free[-1].submit(partial(work, *arguments))
            thread = self._free.pop()  # Only now, since a thread can fail to start.
            try:
                return await outcome
            finally:
                # If the request was cancelled, its thread may still be at work.
                (self._free.appendleft if outcome.cancelled() else self._free.append)(thread)


class _Thread:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        self._is_started = False

    def submit(self, work: Callable[[], Value]) -> asyncio.Future[Value]:
        if not self._is_started:
            threading.Thread(target=self._serve, name="request", daemon=True).start()
            self._is_started = True
        outcome = asyncio.get_running_loop().create_future()
        self._jobs.put((work, outcome))
        return outcome

    def _serve(self) -> None:
        while True:
            self._do(*self._jobs.get())

    def _do(self, work: Callable[[], Any], outcome: asyncio.Future[Any]) -> None:
        try:
            settle = partial(outcome.set_result, work())
        except StopIteration as error:  # A future refuses this one, and would stay pending.
            settle = partial(outcome.set_exception, RuntimeError(error))
        except BaseException as error:
            settle = partial(outcome.set_exception, error)
        with suppress(RuntimeError):  # The loop has closed, because the server is stopping.
            outcome.get_loop().call_soon_threadsafe(lambda: outcome.cancelled() or settle())


def as_a_request(work: Callable[..., Value], *arguments: Any) -> Value:
    """Do `work`, and check the thread's database connection as Django does around a view."""
    close_old_connections()
    try:
        return work(*arguments)
    finally:
        close_old_connections()
