"""Keeping slow tools from filling every worker: a tool's `queue` and its `max_concurrency`."""

from collections.abc import Iterable

from django.db import transaction

from toolhub.calls import hints, policies
from toolhub.calls.models import Call
from toolhub.calls.status import Status
from toolhub.tools.tool import Options

MOST_WOKEN = 8

_served: frozenset[str] = frozenset()


def serve(queues: Iterable[str]) -> None:
    """Have this worker run only the tools of these queues. With none, it runs every tool."""
    global _served
    _served = frozenset(queues)


def served() -> list[str]:
    return sorted(_served)


def serves(queue: str = Options.queue) -> bool:
    return not _served or queue in _served


def is_full(call: Call) -> bool:
    """Whether as many calls of its tool are running as may, on all workers together."""
    most = call.options.max_concurrency
    return bool(most and Call.objects.filter(status=Status.RUNNING, tool=call.tool).count() >= most)


def take_place(call: Call) -> bool:
    """Whether a `locked` call may start. If so, no other takes its place until the commit."""
    if call.options.max_concurrency:
        policies.take_turns()
    return not is_full(call)


def wake_next_after_commit(call: Call) -> None:
    """Tell the workers of calls that wait for this one's place: several, as others may end too."""

    def wake() -> None:
        waiting = Call.objects.filter(status=Status.QUEUED, tool=call.tool).order_by("id")
        for one in waiting[: min(most, MOST_WOKEN)]:
            hints.dispatch(one)

    if most := call.options.max_concurrency or 0:
        transaction.on_commit(wake, robust=True)
