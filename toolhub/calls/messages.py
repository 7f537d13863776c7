"""Tell the model what happened to a call, whether it ran, and whether to retry."""

from typing import Any

from toolhub.calls import damaged_payloads
from toolhub.calls.actions.manual_retries import standing_retry
from toolhub.calls.locks import reason_to_wait
from toolhub.calls.models import Call, Decision, Kind, Payload
from toolhub.calls.policies import is_known_to_be_paused
from toolhub.calls.review import edits
from toolhub.calls.status import Status
from toolhub.display import sentence, with_full_stop
from toolhub.tools import content, jsontext
from toolhub.tools.errors import InvalidArguments

# Toolhub itself gives a call these types of error.
ARGUMENTS_CHANGED = "ArgumentsChanged"
INVALID_RESULT = "InvalidResult"
UNSTABLE = "UnstablePreview"
NOT_SENT = "NotSent"
NO_EFFECT = "NoEffect"

REJECTED_BEFORE = "The same call was rejected a moment ago."
TOOL_DISABLED = "An admin has disabled this tool."

_CHECK_FIRST = "check before trying again"
_WAIT = "Do not submit it again: wait for this call."
_PAUSED = "Toolhub is paused: no call starts until an admin resumes it."
_LOST = "An earlier attempt was lost, and may have taken effect."
_PLAIN_SUCCESS = "The tool ran and succeeded."

_FIXED: dict[str, str] = {
    Status.PENDING: f"Waiting for a person to approve it; it has not run. {_WAIT}",
    Status.QUEUED: f"Allowed, and waiting for a worker. {_WAIT}",
}


@damaged_payloads.tolerated
def message_for(call: Call) -> str:
    if call.erased_at:
        ran = "Its tool had started; do not retry" if call.has_started else "It was not run"
        return f"It ended as {call.status}, and its content has since been erased. {ran}."
    if call.damaged:
        ran = "Its tool had started; do not retry" if call.has_started else "It has not run"
        return f"Its status is {call.status}. {damaged_payloads.described(call)} {ran}."
    if not call.edited:
        return _status_of(call)
    changes = edits.described(call)
    said = [f"A reviewer changed {changes}."] if changes else []
    said += [f"Comment on the edit: {with_full_stop(comment)}" for comment in edits.comments(call)]
    said.append(_status_of(call))
    if changes and call.status == Status.SUCCEEDED:
        said.append("This is done: do not submit the original arguments again.")
    return " ".join(said)


@damaged_payloads.tolerated
def original_arguments(call: Call) -> Any:
    return call.read(Kind.ARGUMENTS, {}, seq=1)


def _status_of(call: Call) -> str:
    match call.status:
        case Status.PENDING if call.has_started:
            return f"Waiting for a person to approve another attempt. {_LOST} {_WAIT}"
        case Status.PENDING if call.definition.asks_questions:
            return "Waiting for a person to answer. Do not ask again: wait for this call."
        case Status.PENDING if call.may_be_refused:
            return f"Being checked before a person is asked to approve it; it has not run. {_WAIT}"
        case Status.PENDING if call.returns:
            return f"What it would do has changed, so it was not run and awaits approval. {_WAIT}"
        case Status.PENDING if is_known_to_be_paused():
            return f"Waiting for a person to approve it; it has not run. Also, {_PAUSED} {_WAIT}"
        case Status.QUEUED if is_known_to_be_paused():
            return f"Allowed, but {_PAUSED} {_WAIT}"
        case Status.QUEUED if reason := reason_to_wait(call):
            return f"Allowed, and waiting for {reason} {_WAIT}"
        case Status.QUEUED if call.is_caller_run:
            return "Allowed, and ready for its caller to claim and run. It has not run."
        case Status.RUNNING if call.cancel_requested_at:
            if call.options.interruptible:
                return "The tool is running and has been told to stop."
            return "The tool is running and cannot be interrupted; its outcome will be recorded."
        case Status.RUNNING:
            return f"The tool is running. {_WAIT}"
        case Status.UNKNOWN:
            return _unknown(call)
        case Status.SUCCEEDED | Status.FAILED if call.settled:
            return _settled(call)
        case Status.SUCCEEDED:
            return _succeeded(call)
        case Status.FAILED:
            return _failed(call)
        case Status.TIMED_OUT:
            limit = call.options.timeout
            return f"The tool was stopped at its time limit of {limit:g} s. {_retry_advice(call)}"
        case Status.REJECTED:
            return f"{rejection_of(call)} {_unless_started(call, 'It was not run; do not retry.')}"
        case Status.DENIED:
            reasons = " ".join(map(_denial, call.read(Kind.VERDICT, {}).get("reasons", [])))
            return f"Denied: {reasons} {_unless_started(call, _advice_on_denial(call))}"
        case Status.EXPIRED:
            unrun = "It was not run; submit it again if it is still needed."
            return f"It expired while waiting. {_unless_started(call, unrun)}"
        case Status.CANCELLED if call.has_started:
            return f"Cancelled after the tool had started. {_retry_advice(call)}"
        case Status.CANCELLED:
            return "Cancelled before it started. It was not run."
    return _FIXED[call.status]


def error_of(call: Call) -> Any:
    """Return the call's error. One that succeeded after an unknown outcome has none."""
    return None if call.status == Status.SUCCEEDED else call.read(Kind.ERROR)


def has_result(call: Call) -> bool:
    is_gone = call.settled or call.erased_at or Kind.RESULT in call.damaged
    return call.status == Status.SUCCEEDED and not is_gone


def result_is_left_out(call: Call) -> bool:
    """Return whether the call's result was too large to load together with other calls."""
    return has_result(call) and call.payload(Kind.RESULT) is None


def content_of(call: Call) -> content.Content | None:
    """Return the call's result if it is MCP content and not ordinary data."""
    result = call.read(Kind.RESULT) if has_result(call) else None
    return content.of_result(result, call.definition.origin)


@damaged_payloads.tolerated
def text_for_model(call: Call) -> str:
    """Return the content of a tool message: the result, or what the model must know instead."""
    if not has_result(call) or result_is_left_out(call):
        return message_for(call)
    result = content.as_text(blocks) if (blocks := content_of(call)) else call.read(Kind.RESULT)
    text = result if isinstance(result, str) else jsontext.dumps(result)
    return text if text and message_for(call) == _PLAIN_SUCCESS else f"{message_for(call)}\n{text}"


def invalid_message(error: InvalidArguments) -> str:
    return f"The arguments are not valid: {error}. Nothing was run; correct them and try again."


@damaged_payloads.tolerated
def rejection_of(call: Call) -> str:
    vote = next(vote for vote in call.votes if vote.decision == Decision.REJECT)
    comment = call.read(Kind.COMMENT, seq=vote.seq)
    return (
        f"Rejected by a reviewer: {with_full_stop(comment)}"
        if comment
        else "Rejected by a reviewer."
    )


def _denial(reason: str) -> str:
    return reason if reason.startswith(REJECTED_BEFORE) else sentence(reason)


def _advice_on_denial(call: Call) -> str:
    if call.read(Kind.VERDICT, {}).get("may_retry"):
        return "It was not run."
    # A batch's previews are all taken before its earlier calls have run.
    is_early = call.stage and not call.attempt and call.options.preview_refuses
    if is_early and (call.read(Kind.PREVIEW) or {}).get("would_fail"):
        return "It was not run; do not retry, unless it only needed an earlier call to finish."
    return "It was not run; do not retry."


def _unknown(call: Call) -> str:
    lost = "Its caller reported no outcome" if call.is_caller_run else "The tool's worker was lost"
    error = call.read(Kind.ERROR, {"message": lost})
    doubt = f"{sentence(error['message'])} It is unknown whether it took effect."
    if retry := standing_retry(call):
        return f"{doubt} A person has submitted it again as call {retry.id}: go by that one."
    return f"{doubt} Do not retry until a person has checked."


def _settled(call: Call) -> str:
    if call.status == Status.SUCCEEDED:
        return "Its result was lost, but a person has checked that it took effect. Do not retry."
    if Payload.objects.filter(call=call, kind=Kind.LATE).exists() or standing_retry(call):
        return f"A person found no effect, but it may have taken effect since; {_CHECK_FIRST}."
    return "A person has checked that it did not take effect. Submit it again if still needed."


def _succeeded(call: Call) -> str:
    if result_is_left_out(call):
        return (
            f"{_PLAIN_SUCCESS} Its result is too large to be sent together with others: "
            f"read call {call.id} alone to get it. Do not run it again."
        )
    if call.result_truncated:
        return "The tool ran and succeeded, but its result was too large and has been cut."
    return _PLAIN_SUCCESS


def _failed(call: Call) -> str:
    error = call.read(Kind.ERROR, {"type": "Error", "message": ""})
    cause = sentence(error["message"] or error["type"])
    if error["type"] == ARGUMENTS_CHANGED:
        return f"Not run, because the arguments are not those that were frozen: {cause}"
    if error["type"] == UNSTABLE:
        advice = _unless_started(call, "Do not retry until things have settled.")
        return f"Not run, as it is unstable: {cause} {advice}"
    if error["type"] == NOT_SENT:
        return f"{cause} {_unless_started_before(call, 'It was not run, and is safe to retry.')}"
    if error["type"] == INVALID_RESULT:
        return f"The tool ran, but {cause} It must not be retried."
    if call.options.idempotent:
        return f"The tool failed with {error['type']}: {cause} It is safe to retry."
    return (
        f"The tool failed with {error['type']}: {cause} "
        f"It may have done part of its work; {_CHECK_FIRST}."
    )


def _retry_advice(call: Call) -> str:
    if call.options.idempotent:
        return "It may have taken effect, and is safe to retry."
    return f"It may have taken effect; {_CHECK_FIRST}."


def _unless_started_before(call: Call, unrun: str) -> str:
    return _LOST if call.attempt - call.returns > 1 else unrun


def _unless_started(call: Call, unrun: str) -> str:
    return _LOST if call.has_started else unrun
