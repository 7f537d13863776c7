"""The one event loop of this process, so that module-level pools and clients keep working."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_in_main_thread = False
_lent: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("lent_loop", default=None)
_awaited: asyncio.Future[Any] | None = None


def use_main_thread() -> None:
    """Run coroutines on the thread that imports the tools, as a worker's process can."""
    global _loop, _in_main_thread
    _loop, _in_main_thread = asyncio.new_event_loop(), True
    asyncio.set_event_loop(_loop)


@contextmanager
def lent(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Have threads that are started from here run their coroutines on the caller's loop."""
    token = _lent.set(loop)
    try:
        yield
    finally:
        _lent.reset(token)


def run(awaitable: Awaitable[Any], timeout: float | None = None) -> Any:
    """Wait for an awaitable from synchronous code."""
    global _awaited
    if _in_main_thread and _loop and not _loop.is_running():
        _awaited = _loop.create_task(asyncio.wait_for(awaitable, timeout))
        return _loop.run_until_complete(_awaited)
    outcome: Future[Any] = Future()
    loop = _lent.get() or _running_loop()
    if loop is asyncio._get_running_loop():
        if inspect.iscoroutine(awaitable):
            awaitable.close()
        raise RuntimeError("This would block the loop that it waits for; use `await acall(...)`.")
    task = asyncio.run_coroutine_threadsafe(_settle(awaitable, outcome), loop)
    try:
        return outcome.result(timeout)
    finally:
        task.cancel()


def cancel_awaited() -> None:
    """Cancel what `run` is waiting for on the main thread, if anything."""
    if _loop and _awaited and not _awaited.done():
        _loop.call_soon_threadsafe(_awaited.cancel)


async def _settle(awaitable: Awaitable[Any], outcome: Future[Any]) -> None:
    try:
        outcome.set_result(await awaitable)
    except BaseException as error:  # Even SystemExit, which would otherwise end the loop.
        outcome.set_exception(error)


def _running_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="tools-loop", daemon=True).start()
        return _loop
