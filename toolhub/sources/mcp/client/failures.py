"""Interpret the SDK's errors: why a server cannot be used, and whether a call reached it."""

import os
import re
from collections.abc import Iterable
from typing import Any

import anyio
import httpx2
from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from toolhub.sources import proxy_errors
from toolhub.sources.mcp.server import PRESS_CONNECT, Server, Unreachable
from toolhub.tools.errors import NotSent, OutcomeUnknown, ToolError, dotted

_DEEPEST_CAUSE = 10
_CLOSED = (ConnectionClosedError, anyio.ClosedResourceError, anyio.BrokenResourceError)
_NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
# The SDK reports these errors of its own as if the server had answered with them.
_NO_ANSWER = ("Server returned an error response", "SSE stream", "HTTP request failed")
_UNREADABLE = (types.PARSE_ERROR, types.INVALID_REQUEST)
# A proxy that speaks MCP passes on these errors of its own SDK when it loses the server behind it.
_RELAYED_LOSS = re.compile(r"(MCP error -\d+: )*(Request( '.*')? timed out|Connection closed)")


class Unresponsive(Unreachable):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"it did not answer within {seconds:g} s")


class NoToken(Unreachable):
    """A request was not sent, or was turned away, for want of an OAuth token that will do."""


class SessionEnded(NotSent):
    """The server no longer has the session, and so did not look at the call."""


def cause_of(server: Server, error: BaseException, statuses: list[int]) -> str:
    """Return why a server cannot be used. `statuses` are those of the HTTP replies so far."""
    error = root_of(error)
    if isinstance(error, Unreachable):
        return str(error)
    if statuses and statuses[-1] >= 300:
        return of_status(server, statuses[-1])
    if isinstance(error, _NOT_CONNECTED):
        return f"no connection could be made ({_first_cause(error)})"
    if isinstance(error, (*_CLOSED, httpx2.TransportError)):
        return "the connection was lost"
    if isinstance(error, ValidationError):
        first = error.errors(include_input=False)[0]
        return f"its answer is not valid MCP ({dotted(first['loc'])}: {first['msg']})"
    if isinstance(error, MCPError):
        return f"it gave the error: {error.message[:500]}"
    return f"its answer is not valid MCP ({type(error).__name__})"


def of_status(server: Server, status: int) -> str:
    answer = f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if status == 401 and (server.sign_in or not server.has_a_credential_header):
        return f'{answer}; it needs a valid token in "headers", or {PRESS_CONNECT}'
    if status in (401, 403):
        return f'{answer}; it needs a valid token in "headers"'
    return f"{answer}; redirects to other hosts are not followed" if status < 400 else answer


def of_call(server: Server, error: Exception, statuses: list[int], ending: str) -> BaseException:
    """Return the error to raise for a call that gave no result.

    It is a failure only if the server said so, or the call cannot have reached it.
    """
    if isinstance(error, NoToken) and all(300 <= status < 500 for status in statuses):
        return NotSent(f"The source {server.name} is unavailable: {error}.")
    cause = ending or cause_of(server, error, statuses)
    if not statuses and isinstance(root_of(error), _NOT_CONNECTED):
        return NotSent(f"The source {server.name} is unavailable: {cause}.")
    if statuses and statuses[-1] in (401, 403, 404, 413, 429):
        refusal = SessionEnded if isinstance(error, SessionNotFoundError) else NotSent
        return refusal(f"The source {server.name} refused the call: {cause}.")
    unanswered = f"The call was sent to the source {server.name}, and then {cause}."
    if statuses and statuses[-1] in proxy_errors.STATUSES:
        return proxy_errors.ProxyError(unanswered)
    if type(error) is MCPError and not (
        error.message.startswith(_NO_ANSWER) or error.code in _UNREADABLE
    ):
        is_lost = _RELAYED_LOSS.fullmatch(error.message)
        return proxy_errors.ProxyError(unanswered) if is_lost else _of_answer(error)
    return OutcomeUnknown(unanswered)


def _of_answer(error: MCPError) -> ToolError:
    data = error.data if isinstance(error.data, dict) else {}
    if error.code == types.URL_ELICITATION_REQUIRED:
        asked = data.get("elicitations")
        return of_elicitation({"params": one} for one in (asked if isinstance(asked, list) else []))
    if error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
        return ToolError(
            "The tool needs a client that offers more than Toolhub does, such as tasks, "
            f"elicitation or sampling. Its server said: {error.message}"
        )
    return ToolError(error.message)


def of_elicitation(requests: Iterable[dict[str, Any]]) -> ToolError:
    """Return the error for a server that needs its own requests answered before it goes on."""
    links = [
        f"{asked['url']} ({asked.get('message', 'no reason given')})"
        for request in requests
        if isinstance(asked := request.get("params"), dict) and "url" in asked
    ]
    if not links:
        return ToolError(
            "The server asked for more input (elicitation), which Toolhub cannot give."
        )
    return ToolError(
        "The server needs a person to open a link first (URL elicitation), which Toolhub cannot "
        f"do. Call the tool again once they have finished at {' and '.join(links)}"
    )


def _first_cause(error: BaseException) -> str:
    """Return the system's message, such as "Connection refused", which the libraries wrap."""
    for _ in range(_DEEPEST_CAUSE):
        error = root_of(error.__cause__ or error.__context__ or error)
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) if isinstance(error, OSError) and str(error) else "timed out"


def root_of(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ or error if isinstance(error, ConnectionClosedError) else error
