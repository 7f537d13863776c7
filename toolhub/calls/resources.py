"""Calls with a preview take turns: by the resource that it names, or else by their tool."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from toolhub.calls import hints, policies
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Call
from toolhub.calls.status import Status

WHOLE_TOOL = "tool"


def lock_for(preview: dict[str, Any]) -> str:
    """The lock that a call with this preview holds for as long as it is running."""
    resource = preview["resource"]
    return WHOLE_TOOL if resource is None else keyed_hash("resource", str(resource))


def is_free(call: Call) -> bool:
    """Whether a `locked` call can have its lock. If so, no other can until the commit."""
    if not call.lock:
        return True
    policies.take_turns()
    return not Call.objects.filter(_clashing(call), status=Status.RUNNING).exists()


def _clashing(call: Call) -> Q:
    if call.lock == WHOLE_TOOL:
        return Q(tool=call.tool)
    return Q(lock=call.lock) | Q(tool=call.tool, lock=WHOLE_TOOL)


def wake_next_after_commit(call: Call) -> None:
    """Tell the workers of the calls that may be waiting for the lock that this one held."""

    def wake() -> None:
        waiting = Call.objects.filter(_clashing(call), status=Status.QUEUED)
        for one in waiting.exclude(lock="").order_by("id")[: settings.CONCURRENCY]:
            hints.dispatch(one)

    transaction.on_commit(wake, robust=True)
