"""The protocol itself, in every revision, left to the MCP SDK. Importing this is slow."""

# The SDK's modules import each other in circles, so two threads that enter it at different places
# break each other's import. The sources' host loads it too: going by its door makes them queue.
import toolhub.sources.mcp.host  # noqa: F401

# isort: split
from typing import Any, Protocol

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError

from agents.mcp.admission import NotAdmitted
from agents.mcp.results import Result
from agents.mcp.tools import INSTRUCTIONS
from toolhub import __version__

_HANDLERS = "toolhub.handlers"
_NO_LIMIT = 2**62  # The edge has applied TOOLHUB_MAX_REQUEST_BYTES.


class Handlers(Protocol):
    async def list_tools(self) -> list[dict[str, Any]]: ...

    async def call_tool(self, name: str) -> Result: ...


async def serve(handlers: Handlers, scope: dict[str, Any], receive: Any, send: Any) -> None:
    """Answer one request. Nothing outlives it, so any server can take the client's next."""
    manager = StreamableHTTPSessionManager(
        _server, stateless=True, json_response=True, max_request_body_size=_NO_LIMIT
    )
    async with manager.run():
        await manager.handle_request({**scope, _HANDLERS: handlers}, receive, send)


def _handlers(ctx: ServerRequestContext[Any]) -> Handlers:
    assert ctx.request is not None
    handlers: Handlers = ctx.request.scope[_HANDLERS]
    return handlers


async def _list_tools(ctx: ServerRequestContext[Any], params: Any) -> types.ListToolsResult:
    return types.ListToolsResult.model_validate({"tools": await _handlers(ctx).list_tools()})


async def _call_tool(
    ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    try:
        return types.CallToolResult.model_validate(await _handlers(ctx).call_tool(params.name))
    except NotAdmitted as error:
        raise MCPError(error.code, str(error)) from None


_server: Server[Any] = Server(
    "toolhub",
    title="Toolhub",
    version=__version__,
    instructions=INSTRUCTIONS,
    get_tool_input_schema=lambda name: None,  # Or it would list the tools on every call.
    on_list_tools=_list_tools,
    on_call_tool=_call_tool,
)
