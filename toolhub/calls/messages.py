"""What the model is told about a call: what happened, whether it ran, whether to retry."""

from typing import Any

from toolhub.calls.models import Call, Decision, Kind, Payload
from toolhub.calls.retries import standing_retry
from toolhub.calls.status import Status
from toolhub.tools import content, jsontext
from toolhub.tools.arguments import changed_fields
from toolhub.tools.errors import InvalidArguments
from toolhub.tools.masking import MASK

# The types of error that Toolhub itself gives a call.
ARGUMENTS_CHANGED = "ArgumentsChanged"
INVALID_RESULT = "InvalidResult"
UNSTABLE = "UnstablePreview"
NOT_SENT = "NotSent"
NO_EFFECT = "NoEffect"

TOOL_DISABLED = "An admin has disabled this tool."

_CHECK_FIRST = "check before trying again"
_WAIT = "Do not submit it again: wait for this call."
_LOST = "An earlier attempt was lost, and may have taken effect."
_PLAIN_SUCCESS = "The tool ran and succeeded."
_QUOTED_VALUE = 200
_QUOTED_CHARACTERS = 1000

_FIXED: dict[str, str] = {
    Status.PENDING: f"Waiting for a person to approve it; it has not run. {_WAIT}",
    Status.QUEUED: f"Allowed, and waiting for a worker. {_WAIT}",
}


def message_for(call: Call) -> str:
    if call.erased_at:
        ran = "Its tool had started; do not retry" if call.has_started else "It was not run"
        return f"It ended as {call.status}, and its content has since been erased. {ran}."
    if not call.edited or not (changes := _edits(call)):
        return _status_of(call)
    if call.status == Status.SUCCEEDED:
        done = "This is done: do not submit the original arguments again."
        return f"A reviewer changed {changes}. {_status_of(call)} {done}"
    return f"A reviewer changed {changes}. {_status_of(call)}"


def original_arguments(call: Call) -> Any:
    return call.read(Kind.ARGUMENTS, {}, seq=1)


def _edits(call: Call) -> str:
    def spelt(arguments: dict[str, Any], name: str) -> str:
        text = jsontext.dumps(arguments[name]) if name in arguments else "nothing"
        return text if len(text) <= _QUOTED_VALUE else text[:_QUOTED_VALUE] + "…"

    before, after = original_arguments(call), call.read(Kind.ARGUMENTS, {})
    changes = [
        f"{name} from {spelt(before, name)} to {spelt(after, name)}"
        for name in changed_fields(before, after)
    ]
    if not changes and MASK in jsontext.dumps(after):
        return "nothing but perhaps a secret"
    return ", ".join(changes[:10]) + (" and more" if changes[10:] else "")


def _status_of(call: Call) -> str:
    match call.status:
        case Status.PENDING if call.has_started:
            return f"Waiting for a person to approve another attempt. {_LOST} {_WAIT}"
        case Status.PENDING if call.definition.asks_questions:
            return "Waiting for a person to answer. Do not ask again: wait for this call."
        case Status.PENDING if call.returns:
            return f"What it would do has changed, so it was not run and awaits approval. {_WAIT}"
        case Status.QUEUED if call.stage:
            return f"Allowed, and waiting for its turn in its batch. {_WAIT}"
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
            return f"The tool was stopped at its time limit of {limit:g} s. {_in_doubt(call)}"
        case Status.REJECTED:
            return f"{rejection_of(call)} {_unless_started(call, 'It was not run; do not retry.')}"
        case Status.DENIED:
            reasons = " ".join(map(sentence, call.read(Kind.VERDICT, {}).get("reasons", [])))
            return f"Denied: {reasons} {_unless_started(call, 'It was not run; do not retry.')}"
        case Status.EXPIRED:
            unrun = "It was not run; submit it again if it is still needed."
            return f"It expired while waiting. {_unless_started(call, unrun)}"
        case Status.CANCELLED if call.has_started:
            return f"Cancelled after the tool had started. {_in_doubt(call)}"
        case Status.CANCELLED:
            return "Cancelled before it started. It was not run."
    return _FIXED[call.status]


def error_of(call: Call) -> Any:
    """A call that succeeded after all has none, whatever had left its outcome unknown."""
    return None if call.status == Status.SUCCEEDED else call.read(Kind.ERROR)


def has_result(call: Call) -> bool:
    return call.status == Status.SUCCEEDED and not (call.settled or call.erased_at)


def text_for_model(call: Call) -> str:
    """The result, as the content of a tool message; or what the model needs to know instead."""
    if not has_result(call):
        return message_for(call)
    result = call.read(Kind.RESULT)
    if call.definition.origin.get("kind") == "mcp" and isinstance(result, dict):
        result = content.as_text(result)
    text = result if isinstance(result, str) else jsontext.dumps(result)
    return text if text and message_for(call) == _PLAIN_SUCCESS else f"{message_for(call)}\n{text}"


def invalid_message(error: InvalidArguments) -> str:
    return f"The arguments are not valid: {error}. Nothing was run; correct them and try again."


def rejection_of(call: Call) -> str:
    vote = next(vote for vote in call.votes if vote.decision == Decision.REJECT)
    comment = call.read(Kind.COMMENT, seq=vote.seq)
    return f"Rejected by a reviewer: {sentence(comment)}" if comment else "Rejected by a reviewer."


def sentence(text: str) -> str:
    """Someone's words, cut to a length that a model can use, and ended with a full stop."""
    text = text.strip()
    if len(text) > _QUOTED_CHARACTERS:
        return text[:_QUOTED_CHARACTERS] + "…"
    return text if text.endswith((".", "!", "?")) else text + "."


def _unknown(call: Call) -> str:
    error = call.read(Kind.ERROR, {"message": "The tool's worker was lost"})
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


def _in_doubt(call: Call) -> str:
    if call.options.idempotent:
        return "It may have taken effect, and is safe to retry."
    return f"It may have taken effect; {_CHECK_FIRST}."


def _unless_started_before(call: Call, unrun: str) -> str:
    return _LOST if call.attempt - call.returns > 1 else unrun


def _unless_started(call: Call, unrun: str) -> str:
    return _LOST if call.has_started else unrun
