"""Wake-ups reach the requests that wait for them, and cost the event loop nothing otherwise."""

import asyncio
from functools import partial
from uuid import uuid4

from tests.calls.caller_runs.conftest import Caller
from toolhub.broker.wakeups import Wakeup
from toolhub.server.edge.waiters import Waiters


class Loop:
    def __init__(self):
        self.asked = []

    def call_soon_threadsafe(self, callback):
        self.asked.append(callback)


def test_the_event_loop_is_disturbed_only_by_the_wakeup_that_ends_a_wait():
    waiters = Waiters(loop := Loop())

    with waiters.watch(["a", "b"], since=waiters.clock, every_change=False) as watch:
        for kind, call in ("changed", "a"), ("finished", "other"), ("finished", "a"):
            waiters.hear(Wakeup(kind, call))
        assert loop.asked == []
        waiters.hear(Wakeup("finished", "b"))

    assert loop.asked == [watch.woken.set]


def test_two_queries_find_the_lost_wakeups_among_thousands_of_waiters(
    hub, django_assert_num_queries
):
    caller, waiters = Caller(hub, hub.agent), Waiters(loop := Loop())
    rejected = hub.decide(caller.submit(40), "reject", comment="No.")
    ready, pending, queued = caller.approved(50), hub.submit(), hub.submit("lookup")
    watch = partial(waiters.watch, since=waiters.clock, every_change=False)
    unfinished = [str(one) for one in [pending.id, queued.id, *(uuid4() for _ in range(2000))]]

    with (
        watch(unfinished) as waiting,
        watch([str(rejected.id), str(ready.id)]) as due,
        django_assert_num_queries(2),
    ):
        waiters.reread()

    assert (loop.asked, waiting.ids) == ([due.woken.set], {*unfinished})


def test_no_wakeup_from_another_thread_is_missed_while_a_wait_begins():
    async def wait_for_each():
        loop = asyncio.get_running_loop()
        waiters = Waiters(loop)
        for call in map(str, range(200)):
            since = waiters.clock
            heard = loop.run_in_executor(None, waiters.hear, Wakeup("finished", call))
            if int(call) % 2:
                await heard
            with waiters.watch([call], since=since, every_change=False) as watch:
                await asyncio.wait_for(watch.woken.wait(), 30)
        return waiters.clock

    assert asyncio.run(wait_for_each()) == 200
