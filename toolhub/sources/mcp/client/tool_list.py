"""Read a server's list of tools page by page, so that an invalid tool does not hide the others.

The SDK refuses a whole page if one tool in it breaks the protocol's schema. So `intercept` keeps
each page as the server sent it, and hands the SDK only what the SDK needs and accepts.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.client import MCPMessage, SendNext
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

from toolhub.sources import listing
from toolhub.sources.listing import FAULT, Described, Listing
from toolhub.sources.mcp.server import Unreachable

NAMELESS = "(unnamed)"

_LIST = "tools/list"
_sent: ContextVar[list[Any]] = ContextVar("sent")


async def read(session: ClientSession, includes: Callable[[str], bool]) -> Listing:
    """Return the tools that `includes` names. One that cannot be used has a `FAULT`."""
    tools: Listing = {}
    names: set[str] = set()
    cursors: set[str | None] = {None}
    cursor = None
    for _ in range(listing.MAX_TOOLS + 1):
        page, cursor = await _page(session, cursor)
        for name, described in page:
            if includes(name) and not listing.same(tools.setdefault(name, described), described):
                tools[name] = {FAULT: "the server lists different tools under this name"}
        # Some servers mark their last page with "", and begin again when they are sent that.
        is_repeat = cursor in cursors and names.issuperset(name for name, _ in page)
        if cursor is None or is_repeat or len(tools) > listing.MAX_TOOLS:
            return listing.normalised([{**parts, "name": name} for name, parts in tools.items()])
        names.update(name for name, _ in page)
        cursors.add(cursor)
    raise Unreachable("its list of tools has no last page")


async def _page(
    session: ClientSession, cursor: str | None
) -> tuple[list[tuple[str, Described]], str | None]:
    sent: list[Any] = []
    _sent.set(sent)
    params = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
    try:
        page = await session.list_tools(params=params)
    except MCPError as error:
        if cursor == "" and type(error) is MCPError:  # By "" it meant that there is no more.
            return [], None
        raise
    kept = {tool.name for tool in page.tools}
    return [_entry(tool, kept) for tool in sent], page.next_cursor


def _entry(tool: Any, kept: set[str]) -> tuple[str, Described]:
    if not _is_named(tool):
        return NAMELESS, {FAULT: "the server lists a tool with no name"}
    try:
        described = _described(tool)
    except ValueError:
        return tool["name"], {FAULT: "its definition is nested too deeply"}
    execution = tool.get("execution")
    if not isinstance(tool.get("inputSchema") or {}, dict):
        described[FAULT] = "its inputSchema is not a JSON object"
    elif isinstance(execution, dict) and execution.get("taskSupport") == "required":
        described[FAULT] = "it can only be called as an MCP task, which Toolhub does not support"
    elif tool["name"] not in kept:
        described[FAULT] = "its x-mcp-header annotations are not valid"
    return tool["name"], described


def _described(tool: dict[str, Any]) -> Described:
    """Return a tool's parts as the SDK reads them, without any part of the wrong type."""
    parts = {part: tool[part] for part in listing.PARTS if part in tool}
    while True:
        try:
            return as_json(types.Tool.model_validate({"name": "", "inputSchema": {}, **parts}))
        except ValidationError as error:
            del parts[str(error.errors()[0]["loc"][0])]


async def intercept(message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
    """Keep a page of tools as it was sent, and give the SDK a version that it accepts.

    Input schemas stay where they can, because the SDK reads them to set a call's headers.
    """
    page = await call_next(message)
    if message.method != _LIST or not isinstance(tools := page.get("tools") or [], list):
        return page
    _sent.get([]).extend(tools)
    version = message.context.protocol_version or ""

    def accepted(tool: dict[str, Any]) -> dict[str, Any]:
        plain = {"name": tool["name"], "inputSchema": {"type": "object"}}
        fuller = {**plain, "inputSchema": tool.get("inputSchema")}
        try:
            validate_server_result(_LIST, version, {**page, "tools": [fuller]})
        except ValueError:
            return plain
        return fuller

    return {**page, "tools": [accepted(tool) for tool in tools if _is_named(tool)]}


def as_json(model: Any) -> dict[str, Any]:
    dumped: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dumped


def _is_named(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("name"), str)
