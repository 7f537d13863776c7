"""Let an agent claim a call in order to run it itself, renew its lease, and report the outcome.

The checks, the start and the end are those of `attempts`, which workers use too. A claimant proves
who it is with a string of its own, of which only a keyed hash is kept.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from django.utils import timezone

from toolhub.audit import witness
from toolhub.calls import damaged_payloads, locks, policies
from toolhub.calls.actions import attempts, submission
from toolhub.calls.actions.attempts import Outcome
from toolhub.calls.crypto import keyed_hash, salted_hash
from toolhub.calls.deployment import declared_tools
from toolhub.calls.messages import ARGUMENTS_CHANGED, message_for
from toolhub.calls.models import Call, Kind
from toolhub.calls.refusals import Conflict, NotYet, Refusal
from toolhub.calls.review import frozen_arguments, judging, previews
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked
from toolhub.database import statements
from toolhub.tools import jsontext
from toolhub.tools.arguments.parser import Arguments, ArgumentsChanged
from toolhub.tools.masking import Scrubber

if TYPE_CHECKING:
    from agents.models import Agent

DEFAULT_LEASE_SECONDS = 60
MAX_LEASE_SECONDS = 3600

_CANCELLATIONS = ("ToolCancelled", "CancelledError")


@dataclass(frozen=True)
class Claim:
    token: str = field(repr=False)
    lease_seconds: float | None = None
    preview: Any = None


class Submitted(NamedTuple):
    call: Call
    is_new: bool
    arguments: dict[str, Any] | None
    """The arguments to run, with their secrets, if the claim was granted."""


def submit(
    agent: "Agent", request: submission.Request, wanted: Claim, *, key: str | None = None
) -> Submitted:
    """Accept a call that its caller runs, and claim it if it can start now."""
    frozen: dict[str, Any] = {}
    seen = witness.newest()

    def start(call: Call, arguments: Arguments) -> None:
        frozen.update(arguments.frozen)
        if call.status != Status.QUEUED:
            return
        if attempts.recheck(call, policies.in_force(seen), actor=agent.actor):
            attempts.start(call, actor=agent.actor, **_lease(call, wanted))

    # In one transaction, so that no identical request can rejoin the call and take it first.
    call, is_new = submission.submit(agent, request, key=key, on_new=start)
    if is_new:
        return Submitted(call, True, frozen if call.status == Status.RUNNING else None)
    if call.status in (Status.QUEUED, Status.RUNNING):
        with suppress(Conflict):
            call, frozen = claim(call.id, wanted)
            return Submitted(call, False, frozen)
        call = Call.objects.select_related("agent").get(id=call.id)
    return Submitted(call, False, None)


@damaged_payloads.refused
def claim(call_id: UUID, wanted: Claim) -> tuple[Call, dict[str, Any]]:
    """Start a queued call. Return it with the arguments to run, secrets included."""
    seen = Call.objects.select_related("agent").get(id=call_id)
    _check_caller_run(seen)
    if seen.status != Status.QUEUED and not _holds(seen, wanted.token):
        raise _refusal(seen, wanted.token)
    try:
        arguments = _thaw(seen)
    except ArgumentsChanged as error:
        call = _fail_unrun(seen.id, error)
        raise _refusal(call, wanted.token) from None
    fresh = None
    if previews.last_reported(seen):
        if wanted.preview is not None:
            fresh = previews.reported(wanted.preview, arguments.secrets)
        elif seen.status == Status.QUEUED:
            raise Refusal("This call was submitted with a preview, so claim it with a fresh one.")
    call = _take(seen, wanted, fresh)
    if not _holds(call, wanted.token):
        raise _refusal(call, wanted.token)
    return call, arguments.frozen


@judging.repeatable
def _take(seen: Call, wanted: Claim, fresh: previews.Preview | None) -> Call:
    """Do what can be done for a claim. It raises no refusal, which would undo a denial too."""
    with attempts.locked_to_start(seen.id) as (call, current):
        actor = call.agent.actor
        if call.frozen_digest != seen.frozen_digest:
            return call
        if _holds(call, wanted.token):
            _renew(call, wanted.lease_seconds)
        elif call.status == Status.QUEUED and attempts.recheck(call, current, actor=actor):
            changes = _lease(call, wanted)
            if fresh:
                changes["lock"] = call.lock = locks.lock_for(fresh)
                if not call.needs_approval and previews.has_changed(call, fresh):
                    changes |= previews.fields_for(call, fresh)
            attempts.start(call, actor=actor, **changes)
        is_reviewed = call.needs_approval and _holds(call, wanted.token)
        if fresh and is_reviewed and previews.has_changed(call, fresh):
            previews.send_back(call, fresh, actor=actor)
    return call


@judging.repeatable
def _fail_unrun(call_id: UUID, error: ArgumentsChanged) -> Call:
    with attempts.locked_to_start(call_id) as (call, current):
        actor = call.agent.actor
        is_due = call.status == Status.QUEUED and attempts.recheck(call, current, actor=actor)
        if is_due and attempts.start(call, actor=actor):
            unrun = {Kind.ERROR: {"type": ARGUMENTS_CHANGED, "message": str(error)}}
            attempts.record_outcome(call, call.attempt, Outcome(Status.FAILED, unrun), actor=actor)
    return call


def heartbeat(call_id: UUID, token: str) -> Call:
    """Renew the lease of a running call. That is safe even if it has just run out."""
    with locked(call_id) as call:
        _check_claimant(call, token)
        if call.status != Status.RUNNING:
            raise Conflict(f"This call has no lease to renew: its status is {call.status}.")
        _renew(call)
    return call


def report(
    seen: Call, token: str, *, result: Any, error: dict[str, str] | None, is_cut: bool = False
) -> Call:
    """Record how the attempt ended, however late. The same report again changes nothing."""
    _check_claimant(seen, token)
    outcome = _outcome(seen, result, error, is_cut)
    said = jsontext.canonical([result, error])
    with locked(seen.id) as call:
        _check_claimant(call, token)
        digest = salted_hash(call.salt, "report", said)
        if not call.report:
            call.report = digest
            statements.write(statements.update(call, ["report"]))
            if call.cancel_requested_at and error and error["type"] in _CANCELLATIONS:
                outcome = Outcome(Status.CANCELLED)
            attempts.record_outcome(call, call.attempt, outcome, actor=call.agent.actor)
        elif call.report != digest and not call.erased_at:  # Erasure changes the salt.
            raise Conflict("Another outcome has been reported for this claim, and it stands.")
    return call


def _outcome(call: Call, result: Any, error: dict[str, str] | None, is_cut: bool) -> Outcome:
    scrub = Scrubber(_secrets_of(call))
    if error is None:
        outcome = Outcome.with_result(Status.SUCCEEDED, scrub(result))
        return replace(outcome, truncated=outcome.truncated or is_cut, may_have_notes=False)
    said = {name: scrub(text)[: attempts.MAX_ERROR_CHARACTERS] for name, text in error.items()}
    status = Status.UNKNOWN if error["type"] == "OutcomeUnknown" else Status.FAILED
    return Outcome(status, {Kind.ERROR: said}, may_have_notes=False)


def _secrets_of(call: Call) -> list[str]:
    if not call.erased_at and declared_tools.tool_of(call.definition).input.has_secrets:
        with suppress(ArgumentsChanged):  # Finished work is recorded whatever has been damaged.
            return _thaw(call).secrets
    return []


def _thaw(call: Call) -> Arguments:
    return frozen_arguments.thaw(call, declared_tools.tool_of(call.definition))


def _lease(call: Call, wanted: Claim) -> dict[str, Any]:
    seconds = math.ceil(wanted.lease_seconds or DEFAULT_LEASE_SECONDS)
    until = timezone.now() + timedelta(seconds=seconds)
    return {"claim": _hash(call, wanted.token), "lease_seconds": seconds, "lease_until": until}


def _renew(call: Call, seconds: float | None = None) -> None:
    call.lease_seconds = math.ceil(seconds or call.lease_seconds)
    call.lease_until = timezone.now() + timedelta(seconds=call.lease_seconds)
    statements.write(statements.update(call, ["lease_seconds", "lease_until"]))


def _hash(call: Call, token: str) -> str:
    return keyed_hash("claim", [str(call.id), token])


def _holds(call: Call, token: str) -> bool:
    is_leased = call.lease_until is not None and call.lease_until > timezone.now()
    return call.status == Status.RUNNING and is_leased and call.claim == _hash(call, token)


def _check_caller_run(call: Call) -> None:
    if not call.is_caller_run:
        raise Conflict("Toolhub runs this call itself, so its agent cannot claim or report it.")


def _check_claimant(call: Call, token: str) -> None:
    _check_caller_run(call)
    if call.claim != _hash(call, token):
        raise Conflict(f"This call was not started with this claim. Its status is {call.status}.")


def _refusal(call: Call, token: str) -> Conflict:
    if call.status == Status.QUEUED:
        return NotYet(f"This call cannot start yet. {message_for(call)}")
    if call.status != Status.RUNNING:
        return Conflict(
            f"This call cannot be claimed: its status is {call.status}. {message_for(call)}"
        )
    if call.claim == _hash(call, token):
        return Conflict("The lease of this claim has ended. Do not run the call.")
    return Conflict("Another claim has started this call. Do not run it: wait for its outcome.")
