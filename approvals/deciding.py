"""A reviewer's decision on a call."""

from typing import Any
from uuid import UUID

from django.utils import timezone

from agents.models import Caller, Person
from toolhub.builtin.answers import BadAnswer, read_answers
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.refusals import Conflict, Forbidden, Refusal
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked, transition


def decide(
    call_id: UUID,
    decision: str,
    *,
    digest: str,
    by: Caller,
    comment: str = "",
    answers: dict[str, Any] | None = None,
    notes: dict[str, str] | None = None,
) -> Call:
    """Approve or reject a pending call. `digest` names the arguments that the reviewer saw.

    A question is approved by giving `answers`, and perhaps `notes`, keyed by its text.
    """
    reviewer = as_reviewer(by)
    with locked(call_id) as call:
        _check_open(call, digest)
        said: dict[Kind, Any] = {Kind.COMMENT: comment.strip()} if comment.strip() else {}
        if decision == Decision.APPROVE and call.definition.asks_questions:
            said[Kind.ANSWERS] = _answered(call, answers or {}, notes or {})
        elif answers or notes:
            raise Refusal("Answers go only with the approval of a question.")
        _vote(call, reviewer, decision, said)
    return call


def as_reviewer(caller: Caller) -> Person:
    if not isinstance(caller, Person):
        raise Forbidden("An agent can never decide a call.")
    if not caller.may_decide:
        raise Forbidden("Only someone with the role reviewer can decide a call.")
    return caller


def _check_open(call: Call, digest: str) -> None:
    if call.status != Status.PENDING:
        raise Conflict(f"This call is no longer pending: its status is {call.status}.")
    if call.expires_at and call.expires_at <= timezone.now():
        raise Conflict("This call has expired.")
    if digest.strip().lower() != call.digest:
        raise Conflict(
            "The digest is not this call's: it has changed since you saw it. Read it again."
        )


def _answered(call: Call, answers: dict[str, Any], notes: dict[str, str]) -> dict[str, Any]:
    try:
        return read_answers(call.read(Kind.ARGUMENTS)["questions"], answers, notes)
    except BadAnswer as error:
        raise Refusal(str(error)) from None


def _vote(call: Call, reviewer: Person, decision: str, said: dict[Kind, Any]) -> None:
    votes = call.votes
    is_approval = decision == Decision.APPROVE
    event = transition(
        call,
        to=Status.QUEUED if is_approval else Status.REJECTED,
        kind="approved" if is_approval else "rejected",
        actor=reviewer.actor,
        payloads=said,
        data={"decision": decision, "groups": reviewer.groups},
        reviewed=True,
    )
    vote = Decision.objects.create(
        call=call,
        seq=event.seq,
        reviewer=reviewer,
        decision=decision,
        digest=call.digest,
        groups=reviewer.groups,
        created_at=event.at,
    )
    votes.append(vote)
