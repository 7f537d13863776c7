"""Letting one agent's call pass another's backlog, which the broker would keep ahead of it."""

import random
import time
from collections import Counter
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery

from toolhub.calls.models import Call
from toolhub.calls.status import Status
from toolhub.calls.transitions import default_expiry
from toolhub.database.statements import Select

LOOK_SECONDS = 0.25
PATIENCE = timedelta(milliseconds=200)

_looked_at = 0.0


@Select
def _first_in_line(expiring_by: datetime) -> QuerySet[Any]:
    """Each agent and its oldest call: one look into an index, however long its backlog."""
    waiting = Call.objects.filter(status=Status.QUEUED, expires_at__lte=expiring_by)
    oldest = waiting.filter(agent=OuterRef("id")).order_by("id").values("id")[:1]
    agents: Any = Call.agent.field.related_model
    found: QuerySet[Any] = agents.objects.values_list("id", Subquery(oldest))
    return found


_agent_of = Select(
    lambda call: Call.objects.filter(id=call, status=Status.QUEUED).values_list("agent")
)
_running = Select(lambda: Call.objects.filter(status=Status.RUNNING).values_list("agent"))


def passed_over(by: UUID) -> Call | None:
    """A call that should start ahead of this one: of the agent with the fewest running.

    A process looks a few times a second at most, and so before every call if they are slow.
    """
    global _looked_at
    if time.monotonic() - _looked_at < LOOK_SECONDS:
        return None
    _looked_at = time.monotonic()
    # A queued call's expiry is a fixed time after it became free to run.
    waiting = {agent: call for agent, call in _first_in_line(default_expiry() - PATIENCE) if call}
    if not waiting or not (own := _agent_of(by)):
        return None
    running = Counter(agent for (agent,) in _running())
    neediest = min(waiting, key=lambda agent: (running[agent], random.random()))
    return None if own == [(neediest,)] else Call.objects.get(id=waiting[neediest])
