"""Serve /mcp on the event loop. Whatever needs the database runs on Django's threads."""

import asyncio
import importlib
import io
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from django.core.handlers.asgi import ASGIRequest
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from agents.mcp import admission
from agents.mcp.admission import Admitted, NotAdmitted
from toolhub.server.edge.asgi_messages import Message, Receive, Reply, Send, send_reply
from toolhub.server.edge.threads import Threads, as_a_request
from toolhub.server.edge.uploads import Upload
from toolhub.server.edge.waiters import Waiters
from toolhub.server.mcp.exchange import ALWAYS, Exchange
from toolhub.server.mcp.tool_lists import ToolLists

logger = logging.getLogger("toolhub.server.mcp")

Value = TypeVar("Value")

_REMEDIES = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"2")],
}


class McpEndpoint:
    def __init__(self, threads: Threads, waiters: Waiters) -> None:
        self.waiters = waiters
        self.tool_lists = ToolLists(threads, waiters)
        self._threads = threads
        self._protocol: asyncio.Future[Any] | None = None
        self._open: dict[tuple[int, str], set[Exchange]] = {}

    async def __call__(self, scope: Message, upload: Upload, receive: Receive, send: Send) -> None:
        request = ASGIRequest({**scope, "query_string": b""}, io.BytesIO())
        try:
            asked = await self.on_thread(admission.admit, request, upload.body, timezone.now())
        except NotAdmitted as error:
            await send_reply(_refusal(error), send)
            return
        if asked.message.get("method") == "notifications/cancelled":
            self._give_up(asked)
        exchange = Exchange(self, asked, upload, send)
        name = asked.agent.pk, repr(asked.message.get("id"))
        del asked  # The exchange lets go of a call's arguments before it waits.
        self._open.setdefault(name, set()).add(exchange)
        hang_up = asyncio.ensure_future(receive())  # After the body, a message is a hang-up.
        hang_up.add_done_callback(lambda _: exchange.abandon())
        try:
            await exchange.answer(await self._loaded(), scope)
        finally:
            hang_up.cancel()
            self._open[name].remove(exchange)
            if not self._open[name]:
                del self._open[name]

    def refusal(self, status: int, detail: str) -> Reply:
        return _refusal(NotAdmitted(status, detail))

    async def on_thread(self, work: Callable[..., Value], *arguments: Any) -> Value:
        try:
            return await self._threads.run(as_a_request, work, *arguments)
        except (OperationalError, InterfaceError) as error:
            logger.error("The database is unavailable: %s", error)
            detail = "The database is unavailable. Send this again shortly: it will not run twice."
            raise NotAdmitted(503, detail, admission.INTERNAL_ERROR) from None

    def _loaded(self) -> asyncio.Future[Any]:
        """Load the MCP SDK on the first request, since it is large."""
        if self._protocol is None or (self._protocol.done() and self._protocol.exception()):
            loading = asyncio.to_thread(importlib.import_module, "agents.mcp.protocol")
            self._protocol = asyncio.ensure_future(loading)
        return asyncio.shield(self._protocol)

    def _give_up(self, notice: Admitted) -> None:
        """Stop waiting for a request that its client cancelled without closing the connection.

        An agent's other clients may use the same request id. They only lose the rest of a hold.
        """
        params = notice.message.get("params")
        if isinstance(params, dict):
            for exchange in self._open.get((notice.agent.pk, repr(params.get("requestId"))), ()):
                exchange.abandon()


def _refusal(error: NotAdmitted) -> Reply:
    headers = [(b"content-type", b"application/json"), *ALWAYS, *_REMEDIES.get(error.status, [])]
    return Reply(error.status, headers, bytearray(error.body))
