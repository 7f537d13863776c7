"""Run a stdio server as a child that, unlike the SDK's, cannot outlive this process."""

import asyncio
import codecs
import contextlib
import json
import math
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from toolhub.sources.mcp.server import Server, Unreachable
from toolhub.tools import jsontext

MAX_MESSAGE_BYTES = 64 * 1024**2
TOO_LARGE = f"it sent a message of more than {MAX_MESSAGE_BYTES // 1024**2} MiB"
LONGEST_LOG_LINE = 64 * 1024
GRACE_SECONDS = 1

# This leads the server's process group, and reads a pipe that closes however this process ends.
_GUARD = f"trap '' TERM HUP; read _; kill -TERM 0; sleep {GRACE_SECONDS}; kill -KILL 0"
_NEEDED_TO_START = ("PATH", "HOME")


@contextlib.asynccontextmanager
async def run(
    server: Server, log: Callable[[str], None], ended: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """Start a server and yield its streams. `log` gets its standard error, `ended` why it ended."""
    async with contextlib.AsyncExitStack() as stack:
        guard = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _GUARD),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            process_group=0,
        )
        stack.push_async_callback(_kill_all, guard)
        child = await _start(server, guard.pid)
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, from_session = anyio.create_memory_object_stream[SessionMessage](0)
        for stream in (to_session, incoming, outgoing, from_session):
            stack.enter_context(stream)
        stderr_relay = asyncio.create_task(_relay_stderr(child, log))
        tasks = [
            stderr_relay,
            asyncio.create_task(_read(child, to_session, log, ended, stderr_relay)),
            asyncio.create_task(_write(child, from_session)),
            asyncio.create_task(_clear_up_after(child, guard)),
        ]
        stack.push_async_callback(_stop, child, guard, tasks)
        yield incoming, outgoing


async def _start(server: Server, group: int) -> Process:
    inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
    try:
        return await asyncio.create_subprocess_exec(
            *server.command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=inherited | server.env,
            cwd=_folder_of(server),
            process_group=group,
            limit=MAX_MESSAGE_BYTES,
        )
    except OSError as error:
        cause = "it was not found" if isinstance(error, FileNotFoundError) else error.strerror
        raise Unreachable(f"its command, {server.command[0]}, cannot be run: {cause}") from None


def _folder_of(server: Server) -> str:
    """Return the folder to start the server in.

    By default it is that of the imported file, which another machine may not have.
    """
    if Path(server.cwd).is_dir():
        return server.cwd
    if server.needs_cwd:
        raise Unreachable(f"its folder, {server.cwd}, is not on this machine")
    return "/"


async def _read(
    child: Process,
    to_session: Any,
    log: Callable[[str], None],
    ended: Callable[[str], None],
    stderr_relay: asyncio.Task[None],
) -> None:
    assert child.stdout
    with to_session:
        try:
            while line := (await child.stdout.readline()).decode(errors="replace"):
                try:
                    value = jsontext.storable(json.loads(line))
                    message = jsonrpc_message_adapter.validate_python(value, by_name=False)
                except (ValueError, RecursionError):
                    log(line.rstrip())  # Many servers print a banner where it does not belong.
                    continue
                with contextlib.suppress(anyio.BrokenResourceError):
                    await to_session.send(SessionMessage(message))
        except ValueError:
            return ended(TOO_LARGE)
        # The last lines of standard error usually give the cause.
        await asyncio.wait([stderr_relay], timeout=GRACE_SECONDS)
        await _exit_of(child, GRACE_SECONDS)
        return ended(_how_it_ended(child.returncode))


def _how_it_ended(status: int | None) -> str:
    if status is None:
        return "its process closed its output"
    if status < 0:
        return f"its process was ended by signal {-status}"
    return f"its process exited with status {status}"


async def _write(child: Process, from_session: Any) -> None:
    assert child.stdin
    async for one in from_session:
        text = one.message.model_dump_json(by_alias=True, exclude_unset=True)
        with contextlib.suppress(ConnectionError):  # `_read` says why.
            child.stdin.write(text.encode() + b"\n")
            await child.stdin.drain()


async def _relay_stderr(child: Process, log: Callable[[str], None]) -> None:
    assert child.stderr
    decoder, unfinished = codecs.getincrementaldecoder("utf-8")("replace"), ""
    while chunk := await child.stderr.read(65536):
        *lines, unfinished = (unfinished + decoder.decode(chunk)).split("\n")
        unfinished = unfinished[:LONGEST_LOG_LINE]
        for line in lines:
            log(line.rstrip())
    log(unfinished)


async def _clear_up_after(child: Process, guard: Process) -> None:
    """Kill the server's process group once the server has exited.

    What a dead server started may hold its output open, and so hide its death.
    """
    await _exit_of(child, math.inf, every=0.5)
    _signal(guard, signal.SIGKILL)


async def _stop(child: Process, guard: Process, tasks: list[asyncio.Task[None]]) -> None:
    """Stop a server as the protocol asks: close its input, then terminate it, then kill it."""
    assert child.stdin
    try:
        child.stdin.close()
        await _exit_of(child, GRACE_SECONDS)
        _signal(guard, signal.SIGTERM)
        await _exit_of(child, GRACE_SECONDS)
        _signal(guard, signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(child.wait(), GRACE_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _kill_all(guard: Process) -> None:
    _signal(guard, signal.SIGKILL)
    await guard.communicate(b"")


def _signal(guard: Process, number: int) -> None:
    if guard.returncode is None:  # After that, the group's id could be another's.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(guard.pid, number)


async def _exit_of(child: Process, seconds: float, every: float = 0.01) -> None:
    """Wait for the child to exit. `Process.wait` also waits for others that share its pipes."""
    # Before Python 3.11.3, `asyncio.timeout` raises the wrong error in a task that was cancelled.
    deadline = time.monotonic() + seconds
    while child.returncode is None and time.monotonic() < deadline:
        await asyncio.sleep(every)
