"""A call as the result of an MCP tool. Clients show the text or the structure, so each is whole."""

from typing import Any

from toolhub.calls.messages import has_result, message_for, text_for_model
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import Status
from toolhub.tools.definition import WAIT_TOOL

Result = dict[str, Any]

CALL_META = "toolhub/call"


def result_of(call: Call, base_url: str) -> Result:
    if not call.finished:
        return to_be_collected(call, base_url, message_for(call))
    facts = _facts(call, base_url)
    if call.status != Status.SUCCEEDED:
        structure = {**facts, "message": message_for(call)}
        return {**_result(message_for(call), structure, facts), "isError": True}
    value = call.read(Kind.RESULT)
    if call.definition.origin.get("kind") == "mcp" and isinstance(value, dict):
        return _passed_on(call, value, facts)
    if call.edited or call.result_truncated or not has_result(call):
        structure = {**facts, "message": message_for(call), "result": value}
        return _result(text_for_model(call), structure, facts)
    return _result(text_for_model(call), value if isinstance(value, dict) else None, facts)


def to_be_collected(call: Call, base_url: str, state: str) -> Result:
    """Not an error: some frameworks end a run at the second error in a row."""
    facts = _facts(call, base_url)
    message = f'{state} Call {WAIT_TOOL} with {{"id": "{call.id}"}} to get its outcome.'
    text = f"{message} A person can see it at {facts['url']}"
    return _result(text, {**facts, "message": message}, facts)


def refusal(message: str, **details: Any) -> Result:
    """No call was made, or none was found."""
    structure = {"id": None, "status": "invalid", "message": message, **details}
    return {"content": [_text(message)], "structuredContent": structure, "isError": True}


def _passed_on(call: Call, theirs: Result, facts: dict[str, str]) -> Result:
    """What another MCP server answered, images and all, with word of any edit in front."""
    result = {**theirs, "isError": False, "_meta": {CALL_META: facts}}
    if call.edited:
        result["content"] = [_text(message_for(call)), *theirs["content"]]
        if (structure := theirs.get("structuredContent")) is not None:
            told = {**facts, "message": message_for(call), "result": structure}
            result["structuredContent"] = told
    return result


def _facts(call: Call, base_url: str) -> dict[str, str]:
    return {"id": str(call.id), "status": call.status, "url": base_url + call.get_absolute_url()}


def _result(text: str, structure: dict[str, Any] | None, facts: dict[str, str]) -> Result:
    result = {"content": [_text(text)], "isError": False, "_meta": {CALL_META: facts}}
    return result if structure is None else {**result, "structuredContent": structure}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
