"""Make the requests of Toolhub's REST API, for both the blocking client and the async one."""

import json
import math
import re
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeVar

import httpx

from toolhub_client._errors import Conflict
from toolhub_client._http import (
    Backoff,
    Outage,
    encode,
    json_of,
    outage_from,
    refusal_of,
    trace_headers,
)
from toolhub_client._replies import Batch, Call, Event, Json
from toolhub_client._settings import HOLD_SECONDS, Settings, seconds
from toolhub_client._wire import AsyncWire, Wire, finish, frames, shared_wire

Arguments = Mapping[str, Any] | str | None
Context = Mapping[str, Any] | None
T = TypeVar("T")
Waitable = TypeVar("Waitable", Call, Batch)

FIRST_HOLD_SECONDS = 1
"""A quick call then takes one request, and a slow one is soon known to be accepted."""

_GRACE_SECONDS = 5


class Api:
    def __init__(self, settings: Settings, wire: Wire) -> None:
        self.settings, self.wire = settings, wire

    async def tools(self, dialect: str | None) -> list[Json]:
        reply = await self._ask("GET", "tools", params={"dialect": dialect} if dialect else {})
        return list(reply["results"])

    async def call(
        self,
        tool: str,
        arguments: Arguments,
        max_wait: float | None,
        reason: str | None,
        context: Context,
        key: str | None,
    ) -> Call:
        body = {"tool": tool, "arguments": arguments, "reason": reason, "context": context}
        deadline = deadline_after(max_wait)
        return await self.until(
            Call._read(await self._post("calls", body, key, deadline)), deadline
        )

    async def batch(
        self,
        calls: Iterable[Any],
        dialect: str | None,
        max_wait: float | None,
        reason: str | None,
        context: Context,
        key: str | None,
    ) -> Batch:
        body: Json = {"reason": reason, "context": context, "dialect": dialect}
        body["tool_calls" if dialect else "calls"] = list(calls)
        deadline = deadline_after(max_wait)
        batch = Batch._read(await self._post("batches", body, key, deadline))
        return await self._with_results(await self.until(batch, deadline), deadline)

    async def get(self, call: Call | str) -> Call:
        return Call._read(await self._ask("GET", _path(call)))

    async def wait(self, subject: Call | Batch | str, max_wait: float | None) -> Call | Batch:
        deadline = deadline_after(max_wait)
        if isinstance(subject, Batch):
            batch = await self.until(subject, deadline, is_stale=True)
            return await self._with_results(batch, deadline)
        if isinstance(subject, Call):
            return await self.until(subject, deadline, is_stale=True)
        return await self.until(await self.get(subject), deadline)

    async def cancel(self, call: Call | str) -> Call:
        try:
            return Call._read(await self._ask("POST", f"{_path(call)}/cancel"))
        except Conflict:
            return await self.get(call)

    async def declare(self, body: Json, key: str | None) -> Call:
        """Submit a call that the caller runs."""
        return Call._read(await self._post("calls", {**body, "run_by": "caller"}, key, 0))

    async def claim(self, call: Call, body: Json, deadline: float) -> Call:
        """Claim a call, after any pause or lock. Only the deadline ends an outage."""
        left = time_left(deadline)
        wait = {"wait": f"{min(left, HOLD_SECONDS):.3f}"}
        return await self.act(call, "claim", body, max(left, self.settings.retry_for), params=wait)

    async def act(
        self, call: Call, action: str, body: Json, retry_for: float | None = None, **options: Any
    ) -> Call:
        """Send a claim, a heartbeat or an outcome, each of which is safe to send twice."""
        options |= {"content": encode(body), "headers": {"Content-Type": "application/json"}}
        path = f"{_path(call)}/{action}"
        return Call._read(await self._ask("POST", path, retry_for=retry_for, **options))

    async def events(self, call: Call | str, after: int) -> AsyncGenerator[Event, None]:
        path, has_finished = _path(call), (await self.get(call)).finished
        backoff = Backoff(self.settings.url, math.inf)
        while True:
            try:
                async with aclosing(self._stream(f"{path}/events", after)) as stream:
                    async for event in stream:
                        after, backoff = event.id, Backoff(self.settings.url, math.inf)
                        yield event
                        if "call" in event.data:
                            return
                # Either a server is stopping, or `after` was already the last event.
                if has_finished:
                    return
                has_finished = Call._read(await self._once("GET", path)).finished
                if not has_finished:
                    raise Outage("the stream ended early")
            except Outage as outage:
                await self.wire.sleep(backoff.pause_after(outage))

    async def _stream(self, path: str, after: int) -> AsyncGenerator[Event, None]:
        headers = {"Last-Event-ID": str(after)}
        async with self.exchange("GET", f"api/v1/{path}", headers=headers) as response:
            if not response.is_success:
                await self.wire.read(response)
                raise refusal_of(response)
            async with aclosing(frames(self.wire.chunks(response))) as stream:
                async for frame in stream:
                    yield Event(int(frame["id"]), frame["event"], json.loads(frame["data"]))

    async def _post(self, path: str, body: Json, key: str | None, deadline: float) -> Json:
        key = str(uuid.uuid4()) if key is None else _checked(key)
        headers = {"Idempotency-Key": key, "Content-Type": "application/json", **trace_headers()}
        wait = {"wait": f"{min(time_left(deadline), FIRST_HOLD_SECONDS):.3f}"}
        return await self._ask(
            "POST", path, key, params=wait, headers=headers, content=encode(body)
        )

    async def until(self, subject: Waitable, deadline: float, is_stale: bool = False) -> Waitable:
        """Wait for what the server has accepted. It is never lost, so no outage ends the wait."""
        backoff = None
        while is_stale or (not subject._is_final and time_left(deadline)):
            hold, is_stale = min(time_left(deadline), HOLD_SECONDS), False
            # A server that has hung must not keep the caller long past its deadline.
            timeout = httpx.Timeout(hold + _GRACE_SECONDS, connect=_GRACE_SECONDS)
            try:
                wait = {"wait": f"{hold:.3f}"}
                reply = await self._once("GET", _path(subject), params=wait, timeout=timeout)
                subject, backoff = subject._read(reply), None
            except Outage as outage:
                backoff = backoff or Backoff(self.settings.url, math.inf)
                await self.wire.sleep(min(backoff.pause_after(outage), time_left(deadline)))
        return subject

    async def _with_results(self, batch: Batch, deadline: float) -> Batch:
        """Fetch, one at a time, the results that the batch's reply had no room for."""
        whole = {
            place: await self.until(call, deadline, is_stale=True)
            for place, call in enumerate(batch.calls)
            if isinstance(call, Call) and call.raw.get("result_url")
        }
        return batch._with_calls(whole) if whole else batch

    async def _ask(
        self,
        method: str,
        path: str,
        key: str | None = None,
        retry_for: float | None = None,
        **options: Any,
    ) -> Json:
        return await self.retrying(lambda: self._once(method, path, **options), key, retry_for)

    async def retrying(
        self, send: Callable[[], Awaitable[T]], key: str | None, retry_for: float | None = None
    ) -> T:
        """Send a request again after each outage, and raise `Unavailable` once the time is up."""
        patience = self.settings.retry_for if retry_for is None else retry_for
        backoff = Backoff(self.settings.url, patience, key)
        while True:
            try:
                return await send()
            except Outage as outage:
                await self.wire.sleep(backoff.pause_after(outage))

    async def _once(self, method: str, path: str, **options: Any) -> Json:
        async with self.exchange(method, f"api/v1/{path}", **options) as response:
            await self.wire.read(response)
        reply = json_of(response)
        if response.is_success and reply.keys() & {"id", "results"}:
            return reply
        raise refusal_of(response)

    @asynccontextmanager
    async def exchange(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """Yield a response to read. Losing the connection, even halfway, raises `Outage`."""
        try:
            response = await self.wire.open(method, path, **options)
            try:
                yield response
            finally:
                await self.wire.release(response)
        except httpx.TransportError as error:
            raise outage_from(error) from error


class Connector:
    """Connects for a tool, which frameworks call from any thread or event loop, and never close.

    Async connections belong to one event loop, so each use opens its own.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def blocking(self, work: Callable[[Api], Awaitable[T]]) -> T:
        return finish(work(Api(self.settings, shared_wire(self.settings))))

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Api]:
        wire = AsyncWire(self.settings)
        async with wire.http:
            yield Api(self.settings, wire)


def deadline_after(max_wait: float | None) -> float:
    return math.inf if max_wait is None else time.monotonic() + seconds("max_wait", max_wait)


def time_left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


def _path(subject: Call | Batch | str) -> str:
    if isinstance(subject, Batch):
        return f"batches/{subject.id}"
    try:
        return (
            f"calls/{uuid.UUID(subject.id if isinstance(subject, Call) else str(subject).strip())}"
        )
    except ValueError:
        raise ValueError(f"{subject!r} is not the id of a call.") from None


def _checked(key: str) -> str:
    """Return the idempotency key, or raise `ValueError` if it is not valid.

    The server takes a blank key for none, and a retry would then run the call twice.
    """
    if not re.fullmatch(r"[ -~]{1,255}", key.strip()):
        raise ValueError("An idempotency key is 1 to 255 printable ASCII characters.")
    return key.strip()
