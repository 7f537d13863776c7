"""How a server's threads are shared between callers."""

import asyncio
import random
import threading
from collections import Counter
from unittest import mock

import pytest

from toolhub.server.edge.threads import ANONYMOUS_THREADS, MAX_UNSENT_BYTES, Shares, Threads, place


class Crowd:
    """Requests that keep their threads until they are cancelled."""

    def __init__(self, threads):
        self.shares, self.running, self.tasks = Shares(threads), Counter(), []

    async def add(self, count, share, address=None):
        self.tasks += [asyncio.create_task(self._request(share, address)) for _ in range(count)]
        await self.settle()

    async def settle(self):
        for _ in range(3):
            await asyncio.sleep(0)

    async def _request(self, share, address):
        async with self.shares.thread(self.shares.place(share, address)):
            self.running[share] += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.running[share] -= 1


def test_several_floods_together_still_leave_a_thread():
    async def flood():
        crowd = Crowd(12)
        for share in "abcd":
            await crowd.add(50, share)
        assert crowd.running == {"a": 6, "b": 3, "c": 1, "d": 1}

    asyncio.run(flood())


def test_anonymous_callers_use_one_small_share_from_however_many_addresses():
    async def flood():
        crowd = Crowd(12)
        for address in range(20):
            await crowd.add(5, "forms", str(address))
        assert crowd.running == {"forms": ANONYMOUS_THREADS}

    asyncio.run(flood())


def test_a_caller_that_reads_no_replies_is_made_no_more_until_it_does():
    async def stall():
        crowd = Crowd(12)
        with crowd.shares.sending(crowd.shares.place("deaf").lane, MAX_UNSENT_BYTES + 1):
            await crowd.add(1, "deaf")
            await crowd.add(1, "other")
            assert crowd.running == {"other": 1}
        await crowd.settle()
        assert crowd.running == {"other": 1, "deaf": 1}

    asyncio.run(stall())


def test_no_thread_is_lost_or_given_twice_whatever_is_cancelled():
    async def churn(chance):
        crowd = Crowd(8)
        for _ in range(100):
            await crowd.add(chance.randrange(4), chance.choice("abc"))
            for task in chance.sample(crowd.tasks, min(len(crowd.tasks), 6)):
                task.cancel()
            assert crowd.running.total() <= 8 and max(crowd.running.values(), default=0) <= 4
        for task in crowd.tasks:
            task.cancel()
        await crowd.add(9, "last")
        assert +crowd.running == {"last": 4}

    for seed in range(10):
        asyncio.run(churn(random.Random(seed)))


def test_work_goes_to_the_last_thread_used_but_never_waits_behind_a_cancelled_request():
    threads, has_begun, may_end = Threads(4), threading.Event(), threading.Event()

    def stall():
        has_begun.set()
        may_end.wait()

    async def requests():
        place.set(threads.shares.place("agent"))
        first, second = [await threads.run(threading.get_ident) for _ in range(2)]
        cancelled = asyncio.create_task(threads.run(stall))
        await asyncio.to_thread(has_begun.wait)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert first == second != await threads.run(threading.get_ident)
        may_end.set()
        with pytest.raises(ZeroDivisionError):
            await threads.run(divmod, 1, 0)
        with pytest.raises(RuntimeError):
            await threads.run(next, iter(()))

    asyncio.run(requests())


def test_a_thread_that_could_not_be_started_is_not_lost():
    threads = Threads(1)

    async def requests():
        place.set(threads.shares.place("agent"))
        refusing = mock.patch.object(threading.Thread, "start", side_effect=RuntimeError("Full."))
        with refusing, pytest.raises(RuntimeError, match="Full"):
            await threads.run(abs, -1)
        assert await threads.run(abs, -1) == 1

    asyncio.run(requests())
