"""/mcp on the event loop. Whatever needs the database takes a turn on Django's threads."""

import asyncio
import contextlib
import importlib
import io
import json
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from django.core.handlers.asgi import ASGIRequest
from django.db import InterfaceError, OperationalError, close_old_connections
from django.utils import timezone

from agents.mcp import admission, resends, results, tools
from agents.mcp.admission import Admitted, NotAdmitted
from agents.mcp.results import Result
from toolhub.calls.models import Call
from toolhub.server.asgi_messages import Message, Receive, Reply, Send, send_reply, sized
from toolhub.server.threads import Threads
from toolhub.server.waiters import Waiters

logger = logging.getLogger(__name__)

Value = TypeVar("Value")

QUIET_SECONDS = 15.0
"""A reply that is held for longer becomes a stream, so that clients and proxies hear something."""
LARGEST_EVENT = 1_000_000
"""The official Python client drops a stream at an event over 1 MiB."""

_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_STREAM = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no"), *_ALWAYS]
_REMEDIES = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"2")],
}


class McpEndpoint:
    def __init__(self, threads: Threads, waiters: Waiters) -> None:
        self.waiters = waiters
        self._threads = threads
        self._protocol: asyncio.Future[Any] | None = None
        self._open: dict[tuple[int, str], set[Exchange]] = {}

    async def __call__(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        request = ASGIRequest({**scope, "query_string": b""}, io.BytesIO())
        try:
            asked = await self.in_turn(admission.admit, request, body, timezone.now())
        except NotAdmitted as error:
            await send_reply(_refusal(error), send)
            return
        if asked.message.get("method") == "notifications/cancelled":
            self._give_up(asked)
        exchange = Exchange(self, asked, send)
        name = asked.agent.pk, repr(asked.message.get("id"))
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

    async def in_turn(self, work: Callable[..., Value], *arguments: Any) -> Value:
        return await self._threads.run(_as_a_request, work, arguments)

    def _loaded(self) -> asyncio.Future[Any]:
        """The SDK is large, so a server loads it only once an agent has come this way."""
        if self._protocol is None or (self._protocol.done() and self._protocol.exception()):
            loading = asyncio.to_thread(importlib.import_module, "agents.mcp.protocol")
            self._protocol = asyncio.ensure_future(loading)
        return asyncio.shield(self._protocol)

    def _give_up(self, notice: Admitted) -> None:
        """Some clients keep the connection open after a timeout, and ignore what it brings.

        An agent's other clients may use the same request id. They only lose the rest of a hold.
        """
        params = notice.message.get("params")
        if isinstance(params, dict):
            for exchange in self._open.get((notice.agent.pk, repr(params.get("requestId"))), ()):
                exchange.abandon()


class Exchange:
    """One request and its reply. The call goes on whatever becomes of them."""

    def __init__(self, endpoint: McpEndpoint, asked: Admitted, send: Send) -> None:
        self._endpoint, self._asked, self._send = endpoint, asked, send
        self._is_abandoned = self._is_streaming = False
        self._woken = asyncio.Event()
        self._handed_over: Call | None = None

    def abandon(self) -> None:
        self._is_abandoned = True
        self._woken.set()

    async def answer(self, protocol: Any, scope: Message) -> None:
        body, reply = json.dumps(self._asked.message).encode(), Reply()

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        scope = {**scope, "headers": sized(scope["headers"], len(body))}
        await protocol.serve(self, scope, replay, reply.collect)
        if self._handed_over:
            await self._collect(self._handed_over)
        if self._is_streaming:
            event = b"event: message\ndata: %b\n\n" % bytes(reply.body)
            await self._send({"type": "http.response.body", "body": event})
        else:
            reply.headers += _ALWAYS
            await send_reply(reply, self._send)

    async def list_tools(self) -> list[dict[str, Any]]:
        return await self._endpoint.in_turn(tools.listed, self._asked)

    async def call_tool(self, name: str) -> Result:
        since = self._endpoint.waiters.clock
        answer = await self._endpoint.in_turn(tools.call, self._asked, name)
        if answer.call and not answer.call.finished:
            await self._hold(answer.call, since)
            answer = await self._look_again(answer.call) or answer
        if not (answer.call and answer.call.finished):
            return answer.result
        if self._is_streaming and len(json.dumps(answer.result)) > LARGEST_EVENT:
            state = "It has finished, and its result needs a reply of its own."
            return results.to_be_collected(answer.call, self._asked.base_url, state)
        self._handed_over = answer.call
        return answer.result

    async def _hold(self, call: Call, since: int) -> None:
        def seconds_left() -> float:
            held = timezone.now() - self._asked.arrived
            return self._asked.agent.hold_seconds - held.total_seconds()

        waiters = self._endpoint.waiters
        with waiters.watch([str(call.id)], since=since, every_change=False) as watch:
            self._woken = watch.woken
            while not (self._is_abandoned or watch.woken.is_set()) and (left := seconds_left()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, QUIET_SECONDS)):
                        await watch.woken.wait()
                if left > QUIET_SECONDS and not watch.woken.is_set():
                    await self._keep_alive()

    async def _keep_alive(self) -> None:
        if "text/event-stream" not in self._asked.request.headers.get("Accept", ""):
            return
        if not self._is_streaming:
            self._is_streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM})
        comment = b": waiting\n\n"
        await self._send({"type": "http.response.body", "body": comment, "more_body": True})

    async def _look_again(self, call: Call) -> tools.Answer | None:
        try:
            return await self._endpoint.in_turn(tools.look_again, self._asked, call)
        except NotAdmitted as error:
            if error.status == 503:  # The call was accepted, and an outage must not hide that.
                return None
            raise

    async def _collect(self, call: Call) -> None:
        """Before the reply is written, or the client's next like call could be taken for this."""
        if self._is_abandoned:
            return
        with contextlib.suppress(NotAdmitted):
            at = await self._endpoint.in_turn(resends.collect, call)
            if self._is_abandoned:
                await self._endpoint.in_turn(resends.put_back, call, at)


def _as_a_request(work: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
    """With the care of the thread's connection that Django takes around a view."""
    close_old_connections()
    try:
        return work(*arguments)
    except (OperationalError, InterfaceError) as error:
        logger.error("The database is unavailable: %s", error)
        detail = "The database is unavailable. Send this again shortly: it will not run twice."
        raise NotAdmitted(503, detail, admission.INTERNAL_ERROR) from None
    finally:
        close_old_connections()


def _refusal(error: NotAdmitted) -> Reply:
    headers = [(b"content-type", b"application/json"), *_ALWAYS, *_REMEDIES.get(error.status, [])]
    return Reply(error.status, headers, bytearray(error.body))
