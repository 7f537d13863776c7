"""What `tools/list` and `tools/call` do. All of it runs on the server's pool of threads."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings

from agents import access
from agents.mcp import admission, resends, results
from agents.mcp.admission import Admitted
from agents.mcp.results import Result
from toolhub.calls import submission
from toolhub.calls.messages import invalid_message
from toolhub.calls.models import Call
from toolhub.calls.refusals import Refusal
from toolhub.tools import arguments, dialects
from toolhub.tools.definition import WAIT_TOOL, define_tool
from toolhub.tools.errors import InvalidArguments

INSTRUCTIONS = (
    "Some of these tools wait for a person's approval. Their reply then has an id and no outcome: "
    f"do not call the tool again, but call {WAIT_TOOL} with that id."
)


@define_tool(name=WAIT_TOOL, read_only=True)
def _wait(id: str) -> None:
    """Get the outcome of a call that was waiting for approval or still running.

    It waits for a short while. If the call is still not finished, call this again, now or later:
    the call goes on without you, and its outcome is kept.

    Args:
        id: The id that the call's reply gave.
    """


@dataclass(frozen=True)
class Answer:
    result: Result
    call: Call | None = None


def listed(asked: Admitted) -> list[dict[str, Any]]:
    own = submission.tools_of(asked.agent)
    tools = [own[name] for name in sorted(own) if name != _wait.name]
    entries = [dialects.render(tool.definition, "mcp") for tool in [*tools, _wait]]
    for entry in entries:
        # Clients raise on a reply that does not fit it, and "not run yet" would not.
        entry.pop("outputSchema", None)
        entry["inputSchema"] = _for_any_client(entry["inputSchema"])
    return entries


def _for_any_client(schema: dict[str, Any]) -> dict[str, Any]:
    """Clients refuse the whole list if one property's schema is `true` or `false`."""
    properties = {
        name: part if isinstance(part, dict) else {} if part else {"not": {}}
        for name, part in schema["properties"].items()
    }
    return {**schema, "properties": properties}


def call(asked: Admitted, name: str) -> Answer:
    try:
        return _answer(asked, _awaited(asked) if name == _wait.name else _submitted(asked, name))
    except InvalidArguments as error:
        return Answer(results.refusal(invalid_message(error), errors=error.errors))
    except Refusal as error:
        return Answer(results.refusal(str(error)))


def look_again(asked: Admitted, held: Call) -> Answer:
    """After a wait, in which the key may have been revoked."""
    return _answer(asked, access.find_call(admission.sender_of(asked.request), held.id))


def _answer(asked: Admitted, found: Call) -> Answer:
    return Answer(results.result_of(found, asked.base_url), found)


def _submitted(asked: Admitted, name: str) -> Call:
    request = submission.Request(name, asked.arguments, context=asked.context)
    return resends.submit(asked.agent, request, arrived=asked.arrived, key=asked.key)[0]


def _awaited(asked: Admitted) -> Call:
    parsed = arguments.parse(_wait.input, asked.arguments, settings.MAX_NESTING)
    return access.find_call(asked.agent, parsed.frozen["id"].strip())
