"""Approve or reject a pending call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import connection

from agents.identity.access import NO_SUCH_CALL, sees_call
from agents.models import Caller, Person
from approvals import granting
from approvals.eligibility import as_reviewer, bar_to_approving, bar_to_rejecting, unconfirmed
from toolhub.audit.actors import SERVER
from toolhub.audit.models import Event
from toolhub.builtin.answers import BadAnswer, read_answers
from toolhub.calls import damaged_payloads, policies
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.calls.review import judging, quorum
from toolhub.calls.review.decision_channels import Via, stated
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked_with_policy, record, transition
from toolhub.database import statements


class Changed(Conflict):
    """The decision names another digest than the call has now."""


@damaged_payloads.refused
@judging.repeatable
def decide(
    call_id: UUID,
    decision: str,
    *,
    digest: str,
    by: Caller,
    comment: str = "",
    answers: dict[str, Any] | None = None,
    notes: dict[str, str] | None = None,
    grant: granting.Terms | None = None,
    via: Via | None = None,
) -> Call:
    """Approve or reject a pending call. `digest` names what the reviewer saw.

    A question is approved by giving `answers`, and perhaps `notes`, keyed by its text.
    """
    reviewer, is_approval = as_reviewer(by), decision == Decision.APPROVE
    with still_open(call_id, digest, reviewer) as call:
        if bar := (bar_to_approving if is_approval else bar_to_rejecting)(call, reviewer):
            raise bar
        if is_approval and (bar := unconfirmed(call, reviewer, via)):
            raise bar
        said = commented(comment)
        if is_approval and call.definition.asks_questions:
            said[Kind.ANSWERS] = _answered(call, answers or {}, notes or {})
        elif answers or notes:
            raise Refusal("Answers go only with the approval of a question.")
        vote(call, reviewer, decision, said, via)
        if grant:
            granting.make_grant(call, reviewer, grant)
    return call


@contextmanager
def still_open(call_id: UUID, digest: str, reviewer: Person) -> Iterator[Call]:
    """Lock and yield the call, under the current policy, if it is pending and as it was seen."""
    with locked_with_policy(call_id) as (call, current):
        if call.status == Status.PENDING and not current.is_rolled_back:
            judging.catch_up(call, current, actor=SERVER)
        if not (obstacle := _obstacle(call, digest, reviewer, current)):
            if connection.vendor == "postgresql":  # The reply needs what has been read ahead.
                call.payload(Kind.VERDICT)
            yield call
            return
    raise obstacle  # Outside the transaction, so that what catching up did is kept.


def _obstacle(
    call: Call, digest: str, reviewer: Person, current: policies.InForce
) -> Refusal | None:
    if not sees_call(reviewer, call):
        return NotFound(NO_SUCH_CALL)
    if current.is_rolled_back:  # A call that was rejected here would be said not to have run.
        return Conflict("The database is an older copy, so this call may have run already.")
    if call.status != Status.PENDING:
        return Conflict(f"This call is no longer pending: its status is {call.status}.")
    if call.is_overdue:
        return Conflict("This call has expired.")
    if digest.strip().lower() != call.digest:
        return Changed(
            "The digest is not this call's: it has changed since you saw it. Read it again."
        )
    return None


def commented(comment: str) -> dict[Kind, Any]:
    return {Kind.COMMENT: comment.strip()} if comment.strip() else {}


def _answered(call: Call, answers: dict[str, Any], notes: dict[str, str]) -> dict[str, Any]:
    try:
        given = read_answers(call.read(Kind.ARGUMENTS)["questions"], answers, notes)
    except BadAnswer as error:
        raise Refusal(str(error)) from None
    if quorum.approvers(call) and given["answers"] != call.read(Kind.ANSWERS)["answers"]:
        raise Conflict("Another reviewer answered differently. Give the same answers, or reject.")
    return given


def vote(
    call: Call, reviewer: Person, decision: str, said: dict[Kind, Any], via: Via | None = None
) -> None:
    """Record a decision on a `locked` call. One rejection ends it; enough approvals queue it."""
    votes = call.votes
    change: dict[str, Any] = {
        "actor": reviewer.actor,
        "payloads": said,
        "data": {"decision": decision, "groups": reviewer.groups, **stated(via)},
        "reviewed": True,
    }
    cast = statements.new(
        Decision,
        call_id=call.id,
        decision=decision,
        digest=call.digest,
        groups=reviewer.groups,
        confirmed_ago=via.confirmed_ago if via else None,
    )
    cast.reviewer = reviewer

    def as_of(event: Event) -> Decision:
        cast.seq, cast.created_at = event.seq, event.at
        return cast

    change["row_for"] = as_of
    required = quorum.tallied(call, call.required, cast)
    if decision == Decision.REJECT:
        transition(call, to=Status.REJECTED, **change)
    elif quorum.are_met(required):
        met = [one.as_json() for one in required]
        transition(call, to=Status.QUEUED, kind="approved", requirements=met, **change)
    else:
        waiting = quorum.pending_fields(required, call.held_at or call.created_at)
        record(call, "voted", **waiting, **change)
    votes.append(cast)
