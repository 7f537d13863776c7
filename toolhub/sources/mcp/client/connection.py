"""Open one connection to an MCP server, over stdio, HTTP or SSE, to list and call its tools."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import ClientSession, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from toolhub import __version__
from toolhub.sources.listing import Listing
from toolhub.sources.mcp.client import failures, stdio, tool_list
from toolhub.sources.mcp.server import Server, Unreachable
from toolhub.tools import jsontext
from toolhub.tools.arguments.inputs import schema_checker
from toolhub.tools.content import blocks_of
from toolhub.tools.errors import DefinitionError, Fault, InvalidResult, ToolError
from toolhub.tools.running import values

LONGEST_START = 60
SHORTEST_START = 10

# The SDK logs what it also raises, with addresses that may hold credentials.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)

# The SDK hides the HTTP status behind one error, but sends in the context of whoever asked.
_statuses: ContextVar[list[int]] = ContextVar("statuses")
tls_context = cache(httpx2.create_ssl_context)


class Connection:
    session: ClientSession

    def __init__(self, server: Server, transport: str) -> None:
        self.server = server
        self.transport = transport
        self.identity = ""
        """What the server calls itself."""
        self.tools: Listing = {}
        self.is_stale = False
        """Whether `tools` must soon be listed again."""
        self.ending = ""
        """Why it can no longer be used."""
        self.has_expired = False
        """Whether its session has ended. Calls that the server has begun may still be answered."""
        self.changed = asyncio.Event()
        """Set when it goes stale, expires or ends, and when a call ends after it has expired."""
        self.running = 0
        """Calls that have been sent and not answered."""

    @property
    def takes_calls(self) -> bool:
        return not (self.ending or self.has_expired)

    def expire(self) -> None:
        self.has_expired = True
        self.changed.set()

    def mark_stale(self) -> None:
        self.is_stale = True
        self.changed.set()

    def end(self, cause: str) -> None:
        self.ending = self.ending or cause
        self.changed.set()

    async def list_tools(self) -> None:
        """Read every page of the server's tools into `tools`, or raise `Unreachable`."""
        statuses = _collect_statuses()
        try:
            self.tools = await tool_list.read(self.session, self.server.includes)
        except Exception as error:
            if isinstance(error, MCPError) and not self._has_tools():
                return
            # The protocol says 404 for a session that has ended, and many servers say 400.
            if self.transport == "http" and statuses[-1:] in ([400], [404]):
                self.expire()
            cause = failures.cause_of(self.server, await self._explained(error), statuses)
            raise Unreachable(self.ending or cause) from None

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: Callable[[dict[str, Any]], None]
    ) -> dict[str, Any]:
        """Send a call, never more than once, and return the result as the server sent it."""

        async def relay(progress: float, total: float | None, message: str | None) -> None:
            update = {"message": message, "progress": progress, "total": total}
            on_progress({key: value for key, value in update.items() if value is not None})

        statuses = _collect_statuses()
        self.running += 1
        try:
            result = await self.session.call_tool(
                tool,
                arguments,
                progress_callback=relay,
                allow_input_required=True,
            )
        except Exception as error:
            if isinstance(error, SessionNotFoundError):
                self.expire()
            cause = await self._explained(error)
            raise failures.of_call(self.server, cause, statuses, self.ending) from None
        finally:
            self.running -= 1
            if self.has_expired:
                self.changed.set()
        if not isinstance(result, types.CallToolResult):
            raise failures.of_elicitation(
                tool_list.as_json(result).get("inputRequests", {}).values()
            )
        whole: dict[str, Any] = {"content": [tool_list.as_json(block) for block in result.content]}
        if result.structured_content is not None:
            whole["structuredContent"] = result.structured_content
        if result.is_error:
            texts = [block["text"] for block in blocks_of(whole) if block["type"] == "text"]
            raise ToolError("\n".join(texts) or "The server reported an error, and gave no reason.")
        schema = self.tools.get(tool, {}).get("outputSchema", {})
        is_checked = schema.get("type") == "object"  # Older revisions allow no other kind.
        if is_checked and not await asyncio.to_thread(_fits, result, jsontext.dumps(schema)):
            raise InvalidResult("the result does not fit the tool's own output schema")
        return whole

    async def _explained(self, error: Exception) -> Exception:
        if not self.server.sign_in:
            return error
        from toolhub.sources.mcp.client import oauth

        return await oauth.explain(self.server, failures.root_of(error)) or error

    def _has_tools(self) -> bool:
        capabilities = self.session.server_capabilities
        return bool(self.tools or capabilities is None or capabilities.tools is not None)

    async def _open(self, stack: contextlib.AsyncExitStack, log: Callable[[str], None]) -> None:
        incoming, outgoing = await stack.enter_async_context(self._streams(stack, log))
        session = ClientSession(
            incoming,
            outgoing,
            message_handler=self._on_message,
            client_info=types.Implementation(name="toolhub", version=__version__),
            middleware=[tool_list.intercept],
            validate_tool_results=False,
        )
        self.session = await stack.enter_async_context(session)
        # The handshake comes first: some older servers crash on a request that they do not know.
        try:
            await session.initialize()
        except MCPError as error:
            if isinstance(error, ConnectionClosedError):
                raise
            try:
                await session.discover()
            except (MCPError, RuntimeError):
                raise error from None
        if info := session.server_info:
            self.identity = f"{info.name} {info.version}".strip()
        await self.list_tools()

    def _streams(self, stack: contextlib.AsyncExitStack, log: Callable[[str], None]) -> Any:
        if self.transport == "stdio":
            return stdio.run(self.server, log, self.end)
        url, limit = self.server.url, stdio.MAX_MESSAGE_BYTES
        if self.transport == "sse":
            return sse_client(url, httpx_client_factory=self._http, max_sse_event_size=limit)
        stack.push_async_callback((client := self._http()).aclose)
        return streamable_http_client(
            url, http_client=client, max_sse_event_size=limit, keep_open_on_network_error=True
        )

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        """Make an HTTP client with no read timeout. Each start, check and call has its own."""
        headers = httpx2.Headers(self.server.headers)
        headers["Accept-Encoding"] = "identity"  # A reply is measured as it arrives.
        client = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(10, read=None),
            verify=tls_context(),
            event_hooks={"response": [self._note_status, _limit_size]},
        )
        if self.server.sign_in:
            from toolhub.sources.mcp.client import oauth  # Most sources never need it.

            client.auth = oauth.auth_for(self.server)
            client.event_hooks["request"].append(self._note_token)
        return client

    async def _note_token(self, request: httpx2.Request) -> None:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and token not in self.server.tokens:
            self.server.tokens.append(token)
        statuses = _statuses.get([])
        if request.method == "POST" and statuses[-1:] in ([401], [403]):
            # It is being sent again with a new token, so the refusal no longer shows it unrun.
            statuses.pop()

    async def _note_status(self, response: httpx2.Response) -> None:
        method = response.request.method
        if method == "POST" or self.transport == "sse":
            _statuses.get([]).append(response.status_code)
        is_renewable = self.server.sign_in and response.status_code == 401
        if method == "POST" and self.transport == "sse" and response.is_error and not is_renewable:
            # That transport would send nothing more, and tell nobody.
            self.end(failures.of_status(self.server, response.status_code))

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.mark_stale()


@contextlib.asynccontextmanager
async def connect(server: Server, log: Callable[[str], None]) -> AsyncIterator[Connection]:
    """Yield a connection with its tools listed. Raise `Unreachable` if it fails or breaks."""
    transports = [server.transport]
    if server.transport == "auto":
        is_older = urlsplit(server.url).path.rstrip("/").endswith("/sse")
        transports = ["sse", "http"] if is_older else ["http", "sse"]
    seconds = server.start_timeout or min(max(server.timeout, SHORTEST_START), LONGEST_START)
    causes = []
    for transport in transports:
        connection, is_open = Connection(server, transport), False
        statuses = _collect_statuses()
        try:
            async with asyncio.timeout(seconds) as limit, contextlib.AsyncExitStack() as stack:
                await connection._open(stack, log)
                limit.reschedule(None)
                is_open = True
                try:
                    yield connection
                finally:
                    limit.reschedule(asyncio.get_running_loop().time() + SHORTEST_START)
            return
        except Exception as error:
            if limit.expired() and not is_open:
                raise failures.Unresponsive(seconds) from None
            cause = failures.cause_of(server, await connection._explained(error), statuses)
            causes.append(connection.ending or cause)
        if is_open or not {400, 404, 405}.intersection(statuses):
            break
    raise Unreachable(causes[-1] if is_open or statuses[-1:] in ([401], [403]) else causes[0])


class _TooLarge(httpx2.RequestError, Unreachable):
    """A reply is too large. As a `RequestError` it fails one request, and the SDK passes it on."""


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > stdio.MAX_MESSAGE_BYTES:
                raise _TooLarge(stdio.TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_size(response: httpx2.Response) -> None:
    """Limit a reply's size. The SDK limits each event of a stream, but no other reply."""
    is_events = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")
    if not (is_events and response.is_success):
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Limited(response.stream)


def _collect_statuses() -> list[int]:
    _statuses.set([])
    return _statuses.get()


def _fits(result: types.CallToolResult, schema: str) -> bool:
    """Return whether a result fits the tool's output schema.

    The SDK's own check has no time limit, and would hold up every call of this worker.
    """
    if (check := _checker(schema)) is None:
        return True
    if "structured_content" not in result.model_fields_set:
        return False
    return not check(values.Encoder().encode(result.structured_content))


@lru_cache(maxsize=128)
def _checker(schema: str) -> Callable[[Any], list[Fault]] | None:
    try:
        return schema_checker(jsontext.loads(schema), leniently=True)
    except DefinitionError:
        return None  # That is no fault of the result.
