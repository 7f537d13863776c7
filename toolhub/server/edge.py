"""The async edge. It reads bodies and waits for calls, so that Django's threads do neither.

It decides nothing: a view asks for a reply to be held, and after the wait the edge asks Django
again with the client's own credentials.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol

from django.conf import settings

from agents.api.problems import CONTENT_TYPE, problem_body
from agents.api.responses import FOLLOW_HEADER, HOLD_HEADER
from toolhub.server.asgi_messages import ABOUT_THE_BODY, Message, Receive, Reply, Send, send_reply
from toolhub.server.threads import Threads, credential
from toolhub.server.waiters import Waiters, Watch

BODY_SECONDS = 60

_HOLD = HOLD_HEADER.lower().encode()
_FOLLOW = FOLLOW_HEADER.lower().encode()


class _Disconnected(Exception):
    pass


class Mcp(Protocol):
    async def __call__(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None: ...

    def refusal(self, status: int, detail: str) -> Reply: ...


class Edge:
    def __init__(self, threads: Threads, mcp: Mcp, waiters: Waiters) -> None:
        self._threads = threads
        self._mcp = mcp
        self._waiters = waiters

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        credential.set(dict(scope["headers"]).get(b"authorization", b""))
        with contextlib.suppress(_Disconnected):
            is_mcp = scope["path"] in ("/mcp", "/mcp/")
            body = await _read_body(scope, receive, self._mcp.refusal if is_mcp else _problem)
            if isinstance(body, Reply):
                await send_reply(body, send)
            elif is_mcp:
                await self._mcp(scope, body, receive, send)
            elif scope["path"].startswith("/api/v1/"):
                await self._answer(scope, body, receive, send)
            else:
                await self._threads.stream(scope, body, send)

    async def _answer(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        since = self._waiters.clock
        reply = await self._threads.ask(scope, body)
        if _FOLLOW in dict(reply.headers) and scope["method"] == "GET":
            await self._follow(scope, reply, since, receive, send)
            return
        if hold := reply.take_header(_HOLD):
            seconds, path, *ids = hold.split()
            with self._waiters.watch(ids, since=since, every_change=False) as watch:
                await _wait(watch, float(seconds), receive)
            last = await self._threads.ask(_as_get(scope, path), b"")
            # The request itself was carried out, and an outage now must not hide that.
            if last.status == 200:
                reply.body = last.body
            elif last.status == 401:
                reply = last
        await send_reply(reply, send)

    async def _follow(
        self, scope: Message, reply: Reply, since: int, receive: Receive, send: Send
    ) -> None:
        """Stream events, a reply of Django's at a time, until it asks for no more."""
        follow = reply.take_header(_FOLLOW)
        headers = [header for header in reply.headers if header[0] not in ABOUT_THE_BODY]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while reply.status == 200:
            chunk = bytes(reply.body) or b": waiting\n\n"
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
            if not follow or self._waiters.closing:
                break
            seconds, last_event, call_id = follow.split()
            with self._waiters.watch([call_id], since=since, every_change=True) as watch:
                await _wait(watch, float(seconds), receive)
            since = self._waiters.clock
            reply = await self._threads.ask(_resuming(scope, last_event), b"")
            follow = reply.take_header(_FOLLOW)
        await send({"type": "http.response.body", "body": b""})


def _as_get(scope: Message, path: str) -> Message:
    return {**scope, "method": "GET", "path": path, "query_string": b""}


def _resuming(scope: Message, last_event: str) -> Message:
    others = [header for header in scope["headers"] if header[0] != b"last-event-id"]
    return {**scope, "headers": [*others, (b"last-event-id", last_event.encode())]}


async def _read_body(
    scope: Message, receive: Receive, refuse: Callable[[int, str], Reply]
) -> bytes | Reply:
    """The whole body, or the refusal of one that is too large or too slow."""
    limit = settings.MAX_REQUEST_BYTES
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while max(declared, len(body)) <= limit:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise _Disconnected
                body += message.get("body", b"")
                if not message.get("more_body") and len(body) <= limit:
                    return bytes(body)
    except TimeoutError:
        return refuse(408, f"The body did not arrive within {BODY_SECONDS} seconds.")
    detail = f"The request exceeds the size limit of {limit:,} bytes (TOOLHUB_MAX_REQUEST_BYTES)."
    return refuse(413, detail)


def _problem(status: int, detail: str) -> Reply:
    code = {408: "too-slow", 413: "too-large"}[status]
    headers = [(b"content-type", CONTENT_TYPE.encode())]
    return Reply(status, headers, bytearray(problem_body(status, code, detail)))


async def _wait(watch: Watch, seconds: float, receive: Receive) -> None:
    """Until the watch wakes or the time is up. After the body, a message is a hang-up."""
    if watch.woken.is_set():
        return
    hang_up = asyncio.ensure_future(receive())
    hang_up.add_done_callback(lambda _: watch.woken.set())
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await watch.woken.wait()
        if hang_up.done():
            raise _Disconnected
    finally:
        hang_up.cancel()
