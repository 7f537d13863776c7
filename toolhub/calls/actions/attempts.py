"""Start a call, for a worker or for its caller, and record how the attempt to run it ended."""

import logging
import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import locks, policies
from toolhub.calls.actions import manual_retries
from toolhub.calls.deployment import catalogue, declared_tools
from toolhub.calls.messages import INVALID_RESULT, TOOL_DISABLED
from toolhub.calls.models import Call, Kind, Payload, Registration, decisions_of
from toolhub.calls.review import judging, previews, quorum
from toolhub.calls.status import TRANSITIONS, WAITING, Status
from toolhub.calls.transitions import locked, locked_with_policy, record, transition
from toolhub.database.statements import Select
from toolhub.tools import jsontext
from toolhub.tools.tool import Tool

logger = logging.getLogger("toolhub.calls.attempts")

MAX_ATTEMPTS = 3
MAX_ERROR_CHARACTERS = 20_000

# For each status that a person can settle on, these late outcomes contradict it.
# An outcome of `pending` means that the tool never started.
_CONTRADICTING: dict[str, set[Status]] = {
    Status.FAILED: {Status.SUCCEEDED},
    Status.SUCCEEDED: {Status.FAILED, Status.PENDING},
}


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
    may_have_notes: bool = True
    rows: dict[Kind, Payload] | None = None
    """The payloads, if they were encoded before the call was locked."""

    @classmethod
    def with_result(cls, status: Status, result: Any) -> "Outcome":
        """Return the outcome of a tool that returned. A result that is too large is cut."""
        text = jsontext.dumps(result).encode()
        if len(text) <= settings.MAX_RESULT_BYTES:
            return cls(status, {Kind.RESULT: result})
        return cls(status, {Kind.RESULT: _cut(result, text)}, truncated=True)

    @property
    def effect(self) -> Status:
        """Return the status, but count a tool whose result was not valid as having succeeded."""
        has_run = self.payloads.get(Kind.ERROR, {}).get("type") == INVALID_RESULT
        return Status.SUCCEEDED if has_run else self.status


def _cut(result: Any, text: bytes) -> str:
    """Return the start of an oversized result, as text that fits the limit once it is quoted."""
    note = f"… [cut: the result was {len(text):,} bytes]"
    kept = result if isinstance(result, str) else text.decode()
    while kept and (size := len(jsontext.dumps(kept + note).encode())) > settings.MAX_RESULT_BYTES:
        kept = kept[: int(len(kept) * 0.999 * settings.MAX_RESULT_BYTES / size)]
    return kept + note


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


@Select
def _registration_for(call_id: UUID) -> QuerySet[Registration]:
    return Registration.objects.filter(name=Call.objects.filter(id=call_id).values("tool")[:1])


def locked_to_start(call_id: UUID) -> AbstractContextManager[tuple[Call, policies.InForce]]:
    """Lock a call, and read with it all that `recheck` needs."""
    return locked_with_policy(call_id, _registration_for, decisions_of)


@judging.repeatable
def claim(call_id: UUID, worker: WorkerIdentity) -> tuple[Call, Tool] | None:
    """Take a call for this process, to run it or, if it `awaits_preview`, to preview it."""
    with locked_to_start(call_id) as (call, current):
        is_due = call.status == Status.QUEUED or (call.status in WAITING and call.awaits_preview)
        if call.is_caller_run or not is_due:
            return None
        if not recheck(call, current, actor=worker.actor) or not (tool := _loaded_tool(call)):
            return None
        if call.awaits_preview:
            is_claimed = previews.claim(call, worker.id, actor=worker.actor)
        else:
            lease = {"worker_id": worker.id, "pid": os.getpid(), "lease_until": lease_end()}
            # The file of a tool that runs elsewhere is Toolhub's, and says nothing of its code.
            code = settings.RELEASE or ("" if tool.origin else tool.file_hash)
            data = {"code_version": code} if code else {}
            is_claimed = start(call, actor=worker.actor, data=data, **lease)
        call.payload(Kind.ENCRYPTED)  # Read now, so that no query can fail after the claim.
    return (call, tool) if is_claimed else None


def recheck(call: Call, current: policies.InForce, *, actor: Actor) -> bool:
    """Return whether a worker, or its caller, may go on with a `locked`, waiting call.

    A call that can no longer run as it stands is expired, denied or sent back to review.
    """
    if current.is_rolled_back:
        return False
    registration = next(iter(_registration_for(call.id)), None) or Registration(name=call.tool)
    if call.is_overdue:
        transition(call, to=Status.EXPIRED, actor=actor)
        return False
    if obstacle := _obstacle(call, registration):
        if call.status == Status.QUEUED:
            judging.deny(call, obstacle, actor=actor)
        return False
    judging.catch_up(call, current, actor=actor)
    if call.status == Status.QUEUED and not _is_still_approved(call):
        judging.reconsider(call, "approval_lapsed", actor=actor)
    if call.status == Status.QUEUED and not (call.awaits_preview or current.is_paused):
        judging.recheck_facts(call, current, actor=actor)
    return (
        (call.status == Status.QUEUED or (call.status == Status.PENDING and call.awaits_preview))
        and (call.awaits_preview or not current.is_paused)
        and (call.is_caller_run or call.definition.behaviour in registration.behaviours)
    )


def _obstacle(call: Call, registration: Registration) -> str | None:
    """Return why the call must be denied whatever the rules say, or None."""
    if not call.agent.is_active:
        return "The agent has been disabled."
    if not call.agent.may_call(call.tool):
        return "The agent is no longer allowed to call this tool."
    if call.is_caller_run:
        if not call.agent.runs_tools:
            return "The agent is no longer allowed to run tools itself."
        if declared_tools.is_taken(registration):
            return declared_tools.NAME_TAKEN
    elif not registration.in_force:
        return catalogue.held_because(call.tool) or "The tool has been removed."
    return None if registration.is_enabled else TOOL_DISABLED


def _is_still_approved(call: Call) -> bool:
    """Return False also if a grant let the call through, as only judging it again can tell."""
    return quorum.is_approved(call) if call.needs_approval else call.grant_id is None


def _loaded_tool(call: Call) -> Tool | None:
    if tool := catalogue.matching_tool(call.definition):
        return tool
    logger.warning(
        "Call %s stays queued: this process holds %s definition of %s. Was its file "
        "changed since start-up, or does it compute a default on import?",
        *(call.id, "another" if catalogue.runnable(call.definition) else "no", call.tool),
    )
    return None


def start(call: Call, *, actor: Actor, **changes: Any) -> bool:
    """Start a `locked` call that has passed `recheck`. Return False if it must wait for a lock."""
    if not locks.acquire(call):
        return False
    attempt = call.attempt + 1
    transition(call, to=Status.RUNNING, kind="started", actor=actor, attempt=attempt, **changes)
    return True


def finish(call_id: UUID, attempt: int, outcome: Outcome, *, actor: Actor) -> None:
    """Record how an attempt ended, however late."""
    outcome = replace(outcome, rows=Payload.encode(call_id, outcome.payloads))
    with locked(call_id) as call:
        record_outcome(call, attempt, outcome, actor=actor)


def record_outcome(call: Call, attempt: int, outcome: Outcome, *, actor: Actor) -> None:
    """Do as `finish`, for a call that is `locked` already."""
    was_lost = call.status != Status.RUNNING and call.attempt == attempt
    is_awaited = call.status in (Status.RUNNING, Status.UNKNOWN) and call.attempt == attempt
    if is_awaited and (call.status, outcome.status) == (Status.RUNNING, Status.PENDING):
        previews.send_back(call, outcome.payloads[Kind.PREVIEW], actor=actor)
    elif is_awaited and outcome.status in TRANSITIONS[call.status]:
        _end(call, outcome, actor)
    elif call.settled or (call.status, call.attempt) != (outcome.status, attempt):
        _record_late_outcome(call, attempt, outcome, actor)
    if outcome.status == Status.UNKNOWN:
        # Another service may still be at work, whatever becomes of the process that asked it.
        Call.objects.filter(id=call.id, attempt=attempt).update(pid=None)
    elif was_lost:
        locks.release(call)


def _end(call: Call, outcome: Outcome, actor: Actor) -> None:
    data: dict[str, Any] = {"late": True} if call.status == Status.UNKNOWN else {}
    changes: dict[str, Any] = {
        "result_truncated": outcome.truncated,
        "may_have_notes": outcome.may_have_notes,
    }
    if data and outcome.effect == Status.SUCCEEDED:
        manual_retries.cancel_waiting_retries(call, actor=actor)
        if manual_retries.standing_retry(call):
            data["contradicts"] = changes["contradicted"] = True
            logger.error("Call %s succeeded after all, and was also run again.", call.id)
    payloads = {} if call.erased_at else outcome.rows or outcome.payloads
    transition(call, to=outcome.status, actor=actor, payloads=payloads, data=data, **changes)


def _record_late_outcome(call: Call, attempt: int, outcome: Outcome, actor: Actor) -> None:
    """Record an outcome without changing the status, since someone may have acted on that."""
    late = {str(kind): value for kind, value in outcome.payloads.items() if kind != Kind.TRACEBACK}
    data: dict[str, Any] = {"outcome": outcome.status.value, "of_attempt": attempt}
    changes: dict[str, Any] = {}
    if outcome.effect == Status.SUCCEEDED:
        manual_retries.cancel_waiting_retries(call, actor=actor)
    if call.settled and outcome.effect in _CONTRADICTING[call.status]:
        data["contradicts"] = changes["contradicted"] = True
        logger.error("The late outcome of call %s contradicts how a person settled it.", call.id)
    payloads = {} if call.erased_at else {Kind.LATE: late}
    record(call, "late_outcome", actor=actor, payloads=payloads, data=data, **changes)


def give_up(call: Call, cause: str, *, actor: Actor, may_be_running: bool = False) -> None:
    """Handle a `locked`, running call whose process is lost: queue it again only if that is safe.

    If it `may_be_running` still, it keeps its slot, and its next attempt waits like any other call.
    """
    change: dict[str, Any] = {"actor": actor, "data": {"cause": cause}}
    keeps_slot = may_be_running or locks.outlives_its_process(call)
    change["held_until"] = locks.slot_kept_until(call) if keeps_slot else None
    if not call.options.idempotent or call.attempt - call.returns >= MAX_ATTEMPTS:
        transition(call, to=Status.UNKNOWN, **change)
    elif call.cancel_requested_at:
        transition(call, to=Status.CANCELLED, **change)
    else:
        transition(call, to=Status.QUEUED, kind="requeued", **change)
    if not call.outcome_optional:
        logger.warning("Call %s of %s is now %s: %s.", call.id, call.tool, call.status, cause)
