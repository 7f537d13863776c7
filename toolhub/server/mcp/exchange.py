"""Answer one request to /mcp. The reply waits, or is streamed, while there is more to come."""

import asyncio
import contextlib
import dataclasses
import json
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from agents.mcp import admission, resends, results, tools
from agents.mcp.admission import Admitted, NotAdmitted
from agents.mcp.progress import Notifier
from agents.mcp.results import Result
from toolhub.calls.models import Call
from toolhub.server.edge.asgi_messages import Message, Reply, Send, send_reply, sized
from toolhub.server.edge.uploads import Upload
from toolhub.server.mcp.tool_lists import Listener

if TYPE_CHECKING:
    from toolhub.server.mcp.endpoint import McpEndpoint

QUIET_SECONDS = 15.0
"""A reply that is held for longer becomes a stream, so that clients and proxies hear something."""
PROGRESS_SECONDS = 0.1
"""The least time between two readings of a call's progress for one request."""
LARGEST_EVENT = 1_000_000
"""The official Python client drops a stream at an event over 1 MiB."""

ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_EVENTS = (b"content-type", b"text/event-stream")


class Exchange:
    """One request and its reply. The call goes on whatever becomes of the request."""

    def __init__(
        self, endpoint: "McpEndpoint", asked: Admitted, upload: Upload, send: Send
    ) -> None:
        self._endpoint, self._asked, self._upload, self._send = endpoint, asked, upload, send
        self._takes_streams = "text/event-stream" in asked.request.headers.get("Accept", "")
        self._is_abandoned = self._is_streaming = self._sdk_streams = False
        self._reply = Reply()
        self._held_until = 0.0
        self._woken = asyncio.Event()
        self._listener: Listener | None = None
        self._handed_over: Call | None = None

    def abandon(self) -> None:
        self._is_abandoned = True
        self._woken.set()
        if self._listener:
            self._listener.take(None)

    async def answer(self, protocol: Any, scope: Message) -> None:
        # The hold starts here, as a server's first request has spent seconds loading the SDK.
        self._held_until = time.monotonic() + self._asked.agent.hold_seconds
        # After the body the SDK waits for a hang-up. It hears of none: `abandon` deals with that.
        body, messages = self._asked.envelope, asyncio.Queue[Message]()
        messages.put_nowait({"type": "http.request", "body": body})
        scope = {**scope, "headers": sized(scope["headers"], len(body))}
        await protocol.serve(self, scope, messages.get, self._take_from_sdk)
        if self._handed_over:
            await self._collect(self._handed_over)
        if self._is_streaming:
            await self._send({"type": "http.response.body", "body": _event(self._reply.body)})
        elif not self._sdk_streams:
            self._reply.headers += ALWAYS
            await send_reply(self._reply, self._send)

    async def list_tools(self) -> list[dict[str, Any]]:
        return await self._endpoint.on_thread(tools.listed, self._asked)

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[Listener]:
        self._forget_the_body()
        key = admission.key_of(self._asked.request)
        versions = await self._endpoint.on_thread(tools.list_versions, {key})
        self._listener = Listener(key, None if self._is_abandoned else versions.get(key))
        with self._endpoint.tool_lists.watch(self._listener):
            yield self._listener

    async def call_tool(self, name: str) -> Result:
        since = self._endpoint.waiters.clock
        answer = await self._endpoint.on_thread(tools.call, self._asked, name)
        self._forget_the_body()
        if answer.call and not answer.call.finished:
            answer = await self._hold(answer, answer.call, since)
        if not (answer.call and answer.call.finished):
            return answer.result
        if self._is_streaming and _is_too_large_to_stream(answer):
            state = "It has finished, and its result needs a reply of its own."
            return results.to_be_collected(answer.call, self._asked.base_url, state)
        self._handed_over = answer.call
        return answer.result

    def _forget_the_body(self) -> None:
        self._asked = dataclasses.replace(self._asked, arguments=None)
        self._upload.release()

    async def _take_from_sdk(self, message: Message) -> None:
        """Keep a whole reply until its outcome is noted as collected. Pass a subscription on."""
        if _EVENTS in message.get("headers", ()):
            self._sdk_streams = True
            message = {**message, "headers": [*message["headers"], *ALWAYS]}
        await (self._send if self._sdk_streams else self._reply.collect)(message)

    async def _hold(self, answer: tools.Answer, call: Call, since: int) -> tools.Answer:
        """Return the answer once the call has finished or the agent's `hold_seconds` are over."""
        waiters = self._endpoint.waiters
        notifier = Notifier.asked_for_in(self._asked.message) if self._takes_streams else None
        while True:
            with waiters.watch([str(call.id)], since=since, every_change=bool(notifier)) as watch:
                await self._wait(watch.woken)
            since = waiters.clock
            if not (later := await self._look_again(call, notifier)):
                return answer
            answer, is_finished = later, later.call and later.call.finished
            # Progress is not worth a stream that the result would then not fit in.
            if answer.notifications and not _is_too_large_to_stream(answer):
                await self._stream(b"".join(map(_event, answer.notifications)))
            is_over = self._is_abandoned or waiters.closing or self._seconds_left() <= 0
            if is_finished or is_over or not notifier:
                return answer
            await asyncio.sleep(PROGRESS_SECONDS)

    def _seconds_left(self) -> float:
        return self._held_until - time.monotonic()

    async def _wait(self, woken: asyncio.Event) -> None:
        self._woken = woken
        while not (self._is_abandoned or woken.is_set()) and (left := self._seconds_left()) > 0:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(left, QUIET_SECONDS)):
                    await woken.wait()
            if left > QUIET_SECONDS and not woken.is_set() and self._takes_streams:
                await self._stream(b": waiting\n\n")

    async def _stream(self, part: bytes) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            headers = [_EVENTS, (b"x-accel-buffering", b"no"), *ALWAYS]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": part, "more_body": True})

    async def _look_again(self, call: Call, notifier: Notifier | None) -> tools.Answer | None:
        try:
            return await self._endpoint.on_thread(tools.look_again, self._asked, call, notifier)
        except NotAdmitted as error:
            if error.status == 503:  # The call was accepted, and an outage must not hide that.
                return None
            raise

    async def _collect(self, call: Call) -> None:
        """Mark the result as collected before replying, or a like call could pass for a resend."""
        if self._is_abandoned:
            return
        with contextlib.suppress(NotAdmitted):
            at = await self._endpoint.on_thread(resends.collect, call)
            if self._is_abandoned:
                await self._endpoint.on_thread(resends.put_back, call, at)


def _is_too_large_to_stream(answer: tools.Answer) -> bool:
    return len(json.dumps(answer.result)) > LARGEST_EVENT


def _event(message: bytes | bytearray) -> bytes:
    return b"event: message\ndata: %b\n\n" % bytes(message)
