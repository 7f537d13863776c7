"""The database's side of running a call: claiming it, and recording how the attempt ended."""

import logging
import os
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import barriers, catalogue
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import TRANSITIONS, Status
from toolhub.calls.transitions import locked, record, transition
from toolhub.calls.verdicts import deny, has_leave, lapse_votes
from toolhub.tools.tool import Tool

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class WorkerIdentity:
    id: UUID
    name: str

    @property
    def actor(self) -> Actor:
        return Actor("worker", self.name)


@dataclass(frozen=True)
class Outcome:
    status: Status
    payloads: dict[Kind, Any] = field(default_factory=dict)
    truncated: bool = False


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def claim(call_id: UUID, worker: WorkerIdentity) -> tuple[Call, Tool] | None:
    """Take a queued call for this process. None if it is not to run here and now."""
    with locked(call_id) as call:
        if call.status != Status.QUEUED or not recheck(call, actor=worker.actor):
            return None
        if not barriers.take_turn(call):
            return None
        tool = catalogue.held().get(call.tool)
        if tool is None or tool.definition.behaviour != call.definition.behaviour:
            logger.warning(
                "Call %s stays queued: this process holds %s definition of %s. Was its file "
                "changed since start-up, or does it compute a default on import?",
                *(call.id, "another" if tool else "no", call.tool),
            )
            return None
        transition(
            call,
            to=Status.RUNNING,
            kind="started",
            actor=worker.actor,
            attempt=call.attempt + 1,
            worker_id=worker.id,
            pid=os.getpid(),
            lease_until=lease_end(),
        )
        call.payload(Kind.SEALED)  # Read now: nothing may fail between the claim and the run.
    return call, tool


def recheck(call: Call, *, actor: Actor) -> bool:
    """Whether a `locked`, queued call may start now. If it never may as it stands, it moves on."""
    current = catalogue.current(call.tool)
    if call.expires_at and call.expires_at <= timezone.now():
        transition(call, to=Status.EXPIRED, actor=actor)
    elif not call.agent.is_active:
        deny(call, "The agent has been disabled.", actor=actor)
    elif not call.agent.may_call(call.tool):
        deny(call, "The agent is no longer allowed to call this tool.", actor=actor)
    elif current is None:
        deny(call, "The tool has been removed.", actor=actor)
    elif not has_leave(call):
        lapsed = {"lapsed": lapse_votes(call)}
        transition(call, to=Status.PENDING, kind="approval_lapsed", actor=actor, data=lapsed)
    else:
        return current.behaviour == call.definition.behaviour
    return False


def finish(call_id: UUID, attempt: int, outcome: Outcome, *, actor: Actor) -> None:
    """Record how an attempt ended, however late."""
    with locked(call_id) as call:
        is_awaited = call.status in (Status.RUNNING, Status.UNKNOWN) and call.attempt == attempt
        if is_awaited and outcome.status in TRANSITIONS[call.status]:
            transition(
                call,
                to=outcome.status,
                actor=actor,
                payloads=outcome.payloads,
                data={"late": True} if call.status == Status.UNKNOWN else {},
                result_truncated=outcome.truncated,
            )
        elif (call.status, call.attempt) != (outcome.status, attempt):
            late = {str(kind): value for kind, value in outcome.payloads.items()}
            late.pop(Kind.TRACEBACK, None)
            data = {"outcome": outcome.status.value, "of_attempt": attempt}
            record(call, "late_outcome", actor=actor, payloads={Kind.LATE: late}, data=data)


def give_up(call: Call, cause: str, *, actor: Actor) -> None:
    """A `locked`, running call has lost its process. Run it again only if that is safe."""
    data = {"cause": cause}
    if not call.options.idempotent or call.attempt >= MAX_ATTEMPTS:
        transition(call, to=Status.UNKNOWN, actor=actor, data=data)
    elif call.cancel_requested_at:
        transition(call, to=Status.CANCELLED, actor=actor, data=data)
    else:
        transition(call, to=Status.QUEUED, kind="requeued", actor=actor, data=data)
    logger.warning("Call %s of %s is now %s: %s.", call.id, call.tool, call.status, cause)
