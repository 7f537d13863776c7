"""Read bodies and wait for calls on the event loop, so that Django's threads do neither.

This edge decides nothing: a view asks it to wait, and what the edge sends after the wait is read
afresh with the client's own credentials.
"""

import asyncio
import contextlib
import time
from functools import partial
from typing import Protocol

from agents.api.problems import CONTENT_TYPE, problem_body
from agents.api.responses import AGAIN_HEADER, FOLLOW_HEADER, HOLD_HEADER
from toolhub.server import health
from toolhub.server.edge.asgi_messages import (
    ABOUT_THE_BODY,
    SLICE_BYTES,
    Disconnected,
    Message,
    Receive,
    Reply,
    Send,
    send_reply,
)
from toolhub.server.edge.callers import Busy, Callers
from toolhub.server.edge.handlers import ApiHandler, Pages
from toolhub.server.edge.threads import Lane, Threads
from toolhub.server.edge.uploads import Unreadable, Upload
from toolhub.server.edge.waiters import Waiters, Watch

_AGAIN = AGAIN_HEADER.lower().encode()
_HOLD = HOLD_HEADER.lower().encode()
_FOLLOW = FOLLOW_HEADER.lower().encode()


class Mcp(Protocol):
    async def __call__(
        self, scope: Message, upload: Upload, receive: Receive, send: Send
    ) -> None: ...

    def refusal(self, status: int, detail: str) -> Reply: ...


class Edge:
    def __init__(self, threads: Threads, mcp: Mcp, waiters: Waiters) -> None:
        self._threads = threads
        self._mcp = mcp
        self._waiters = waiters
        self._api = ApiHandler()
        self._pages = Pages(threads)
        self._callers = Callers(threads)
        self._probes = {path: health.Probe(self._api) for path in health.PATHS}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if probe := self._probes.get(scope["path"]):
            await send_reply(await probe(scope), send)
            return
        is_mcp = scope["path"] in ("/mcp", "/mcp/")
        refuse = self._mcp.refusal if is_mcp else _problem
        try:
            await self._serve(scope, is_mcp, receive, send)
        except Busy as error:
            await send_reply(refuse(503, str(error)), send)
        except Unreadable as error:
            await send_reply(refuse(error.status, str(error)), send)
        except Disconnected:
            pass

    async def _serve(self, scope: Message, is_mcp: bool, receive: Receive, send: Send) -> None:
        is_api = scope["path"].startswith("/api/v1/")
        lane = (await self._callers.admit(scope, takes_key=is_mcp or is_api)).lane
        upload, send = Upload(lane), partial(self._send, lane, send)
        try:
            await upload.read(scope, receive)
            if is_mcp:
                await self._mcp(scope, upload, receive, send)
            elif is_api:
                await self._answer(scope, upload, receive, send)
            else:
                await self._pages(scope, upload.body, receive, send)
        finally:
            upload.release()

    async def _send(self, lane: Lane, send: Send, message: Message) -> None:
        """Send a large body in parts, so that it counts against its caller until it is read."""
        body = memoryview(message.get("body", b""))
        if len(body) <= SLICE_BYTES:
            await send({**message, "body": bytes(body)} if "body" in message else message)
            return
        with self._threads.shares.sending(lane, len(body)):
            for start in range(0, len(body), SLICE_BYTES):
                end = start + SLICE_BYTES
                more = end < len(body) or message.get("more_body", False)
                await send({**message, "body": bytes(body[start:end]), "more_body": more})

    async def _ask(self, scope: Message, body: bytes = b"") -> Reply:
        return await self._threads.run(self._api, scope, body)

    async def _ask_until_settled(self, scope: Message, body: bytes, receive: Receive) -> Reply:
        """Ask, and ask again at each wake-up for as long as the view requests that."""
        began = time.monotonic()
        while True:
            since = self._waiters.clock
            reply = await self._ask(scope, body)
            # A large body may not wait, since it would keep its caller's other uploads waiting.
            if not (again := reply.take_header(_AGAIN)) or len(body) > SLICE_BYTES:
                return reply
            seconds, call_id = again.split()
            if (left := began + float(seconds) - time.monotonic()) <= 0 or self._waiters.closing:
                return reply
            with self._waiters.watch([call_id], since=since, every_change=True) as watch:
                await _wait(watch, left, receive)

    async def _answer(self, scope: Message, upload: Upload, receive: Receive, send: Send) -> None:
        since = self._waiters.clock
        reply = await self._ask_until_settled(scope, upload.body, receive)
        upload.release()
        if _FOLLOW in dict(reply.headers) and scope["method"] == "GET":
            await self._follow(scope, reply, since, receive, send)
            return
        if hold := reply.take_header(_HOLD):
            seconds, path, *ids = hold.split()
            if is_dropped := scope["method"] == "GET" and len(reply.body) > SLICE_BYTES:
                reply = Reply()  # Or each of many waiters would keep a large reply in memory.
            with self._waiters.watch(ids, since=since, every_change=False) as watch:
                await _wait(watch, float(seconds), receive)
            last = await self._threads.run(self._api.after_wait, _as_get(scope, path), reply.reread)
            if is_dropped or last.status == 401:
                reply = last
            # The request itself was carried out, and an outage now must not hide that.
            elif last.status == 200:
                reply.body = last.body
        await send_reply(reply, send)

    async def _follow(
        self, scope: Message, reply: Reply, since: int, receive: Receive, send: Send
    ) -> None:
        """Stream events, a reply of Django's at a time, until it asks for no more."""
        follow = reply.take_header(_FOLLOW)
        headers = [header for header in reply.headers if header[0] not in ABOUT_THE_BODY]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while reply.status == 200:
            part = {"type": "http.response.body", "more_body": True}
            await send({**part, "body": reply.body or b": waiting\n\n"})
            reply.body = bytearray()  # Or it would stay in memory throughout the wait.
            if not follow or self._waiters.closing:
                break
            seconds, last_event, call_id = follow.split()
            with self._waiters.watch([call_id], since=since, every_change=True) as watch:
                await _wait(watch, float(seconds), receive)
            since = self._waiters.clock
            reply = await self._ask(_resuming(scope, last_event))
            follow = reply.take_header(_FOLLOW)
        await send({"type": "http.response.body", "body": b""})


def _as_get(scope: Message, path: str) -> Message:
    return {**scope, "method": "GET", "path": path, "query_string": b""}


def _resuming(scope: Message, last_event: str) -> Message:
    others = [header for header in scope["headers"] if header[0] != b"last-event-id"]
    return {**scope, "headers": [*others, (b"last-event-id", last_event.encode())]}


def _problem(status: int, detail: str) -> Reply:
    code = {408: "too-slow", 413: "too-large", 503: "busy"}[status]
    headers = [(b"content-type", CONTENT_TYPE.encode())]
    if status == 503:
        headers.append((b"retry-after", b"2"))
    return Reply(status, headers, bytearray(problem_body(status, code, detail)))


async def _wait(watch: Watch, seconds: float, receive: Receive) -> None:
    """Wait until the watch wakes or the time is up, and raise if the client hangs up."""
    if watch.woken.is_set():
        return
    hang_up = asyncio.ensure_future(receive())
    hang_up.add_done_callback(lambda _: watch.woken.set())
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await watch.woken.wait()
        if hang_up.done():
            raise Disconnected
    finally:
        hang_up.cancel()
