"""Send requests and sleep, which is all that differs between the blocking and async clients.

The rest of the client is written once, as coroutines. Over a `BlockingWire` they never suspend, so
`finish` runs them to their end without an event loop.
"""

import asyncio
import os
import time
import weakref
from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from typing import Any, Protocol, TypeVar

import httpx

from toolhub_client._settings import Settings

T = TypeVar("T")


class Wire(Protocol):
    async def open(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, and return the response with its body still unread."""

    async def read(self, response: httpx.Response) -> None: ...

    def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...


class BlockingWire:
    def __init__(self, settings: Settings) -> None:
        self.http = httpx.Client(**settings.for_httpx())

    async def open(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self.http.send(self.http.build_request(method, path, **options), stream=True)

    async def read(self, response: httpx.Response) -> None:
        response.read()

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        for chunk in response.iter_bytes():
            yield chunk

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


_shared: weakref.WeakKeyDictionary[Settings, tuple[int, BlockingWire]] = weakref.WeakKeyDictionary()


def shared_wire(settings: Settings) -> BlockingWire:
    """Return this process's wire for these settings. It is closed when they are no longer used."""
    process, wire = _shared.get(settings, (None, None))
    if wire is None or process != os.getpid() or wire.http.is_closed:
        wire = BlockingWire(settings)
        _shared[settings] = os.getpid(), wire
        # It stays open at exit, when a function may still be running and have to report.
        weakref.finalize(settings, _close, wire, os.getpid()).atexit = False
    return wire


def _close(wire: BlockingWire, process: int) -> None:
    if process == os.getpid():  # A fork could wait for ever for a lock of its parent's threads.
        wire.http.close()


class AsyncWire:
    def __init__(self, settings: Settings) -> None:
        self.http = httpx.AsyncClient(**settings.for_httpx())

    async def open(self, method: str, path: str, **options: Any) -> httpx.Response:
        return await self.http.send(self.http.build_request(method, path, **options), stream=True)

    async def read(self, response: httpx.Response) -> None:
        await response.aread()

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        async for chunk in response.aiter_bytes():
            yield chunk

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def finish(work: Awaitable[T]) -> T:
    """Run something that awaits only a `BlockingWire`, and return its value."""
    try:
        next(work.__await__())
    except StopIteration as done:
        value: T = done.value
        return value
    raise AssertionError("A blocking call tried to suspend.")


async def frames(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[dict[str, str], None]:
    """Yield the fields of each server-sent event, except one that a lost connection cut short.

    Lines are split here because httpx also breaks them at U+2028, which JSON text may hold.
    """
    rest = b""
    fields: dict[str, str] = {}
    async with aclosing(chunks):
        async for chunk in chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in (one.removesuffix(b"\r").decode() for one in lines):
                if line:
                    _add(fields, line)
                    continue
                if fields.get("data"):
                    yield fields
                fields = {}


def _add(fields: dict[str, str], line: str) -> None:
    name, _, value = line.partition(":")
    value = value.removeprefix(" ")
    fields[name] = f"{fields[name]}\n{value}" if name == "data" and name in fields else value
