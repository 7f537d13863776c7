"""Let a person settle a call whose outcome is unknown, or submit it again."""

from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import damaged_payloads, locks
from toolhub.calls.actions import submission
from toolhub.calls.actions.manual_retries import STANDS, cancel_waiting_retries, standing_retry
from toolhub.calls.messages import NO_EFFECT, invalid_message
from toolhub.calls.models import Call, Kind
from toolhub.calls.refusals import Conflict, Refusal
from toolhub.calls.review import frozen_arguments, judging, previews
from toolhub.calls.status import Status
from toolhub.calls.timeouts import timeout_of
from toolhub.calls.transitions import locked, record, transition
from toolhub.tools.arguments.parser import ArgumentsChanged
from toolhub.tools.errors import InvalidArguments


def unsettled() -> QuerySet[Call]:
    """Return the calls of unknown outcome that someone has yet to settle or submit again."""
    retried = Call.objects.filter(STANDS, retry_of=OuterRef("id"))
    return Call.objects.filter(~Exists(retried), status=Status.UNKNOWN, outcome_optional=False)


def contradicted() -> QuerySet[Call]:
    return Call.objects.filter(contradicted=True)


def settle(call_id: UUID, *, took_effect: bool, note: str, actor: Actor) -> Call:
    """Record whether the call took effect, as a person found by looking in the other system."""
    if not (note := note.strip()):
        raise Refusal("Say how you know. The note goes on the record.")
    payloads: dict[Kind, object] = {Kind.COMMENT: note}
    if not took_effect:
        payloads[Kind.ERROR] = {"type": NO_EFFECT, "message": "It did not take effect."}
    with locked(call_id) as call:
        _check_unknown(call)
        transition(
            call,
            to=Status.SUCCEEDED if took_effect else Status.FAILED,
            kind="settled",
            actor=actor,
            payloads=payloads,
            data={"took_effect": took_effect},
            settled=True,
        )
        if took_effect:
            cancel_waiting_retries(call, actor=actor)
        locks.release(call)
    return call


@damaged_payloads.refused
def resubmit(call_id: UUID, *, note: str, actor: Actor) -> Call:
    """Submit the same arguments for the same agent. Rules and reviewers decide afresh."""
    seen = Call.objects.select_related("agent").get(id=call_id)
    _check_repeatable(seen)
    draft = _draft_like(seen)
    draft.call.tool_key = ""  # The first call keeps the key, or this one would only join it.
    return judging.run_transaction(lambda: _store_retry(call_id, draft, note, actor), [draft.case])


def _store_retry(call_id: UUID, draft: submission.Draft, note: str, actor: Actor) -> Call:
    with locked(call_id) as call:
        _check_repeatable(call)
        retry, _ = submission.store(draft)
        record(retry, "linked", actor=actor, data={"retry_of": str(call.id)}, retry_of_id=call.id)
        said = {Kind.COMMENT: note.strip()} if note.strip() else {}
        record(call, "resubmitted", actor=actor, payloads=said, data={"retry": str(retry.id)})
    return retry


def acknowledge(call_id: UUID, *, actor: Actor) -> None:
    """Record that an admin has seen a late outcome that contradicts what a person did."""
    with locked(call_id) as call:
        if call.contradicted:
            record(call, "acknowledged", actor=actor, contradicted=False)


def _draft_like(call: Call) -> submission.Draft:
    said = call.read(Kind.REASON, ""), call.read(Kind.CONTEXT, {})
    try:
        arguments = frozen_arguments.before_any_update(call)
        request = submission.Request(call.tool, arguments, *said, caller_run=_as_declared(call))
        return submission.prepare(call.agent, request)
    except InvalidArguments as error:
        raise Refusal(invalid_message(error)) from None
    except ArgumentsChanged as error:
        raise Refusal(f"Its arguments cannot be read: {error}.") from None


def _as_declared(call: Call) -> submission.CallerRun | None:
    """Return what the caller said of a call that it ran. It must claim the retry too."""
    if not call.is_caller_run:
        return None
    last = previews.last_reported(call)
    preview = last and {key: last[key] for key in last.keys() - {"status", "error"}}
    return submission.CallerRun.of(
        call.definition, preview=preview, outcome_optional=call.outcome_optional
    )


def _check_unknown(call: Call) -> None:
    if call.status != Status.UNKNOWN:
        raise Conflict(f"This call's outcome is not unknown: its status is {call.status}.")
    if call.erased_at:
        raise Conflict("This call's content has been erased.")


def _check_repeatable(call: Call) -> None:
    _check_unknown(call)
    if retry := standing_retry(call):
        raise Conflict(f"It has been submitted again already, as call {retry.id}.")
    if not call.agent.is_active:
        raise Conflict("Its agent is disabled.")
    if (left := (timeout_of(call) - timezone.now()).total_seconds()) > 0:
        raise Conflict(f"Its tool may still be running: its timeout passes in {left + 1:.0f} s.")
