"""Stay connected to one source: check its tools, and reconnect whenever the connection is lost."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from toolhub.calls import traces
from toolhub.sources import listing
from toolhub.sources.mcp.client import failures
from toolhub.sources.mcp.client.connection import Connection, connect
from toolhub.sources.mcp.server import Server, Unreachable
from toolhub.sources.observations import LOG_LINES, Observation, tidy
from toolhub.tools import jsontext
from toolhub.tools.errors import NotSent, OutcomeUnknown

logger = logging.getLogger("toolhub.sources.mcp.link")

CHECK_EVERY = 30
LONGEST_CHECK = 10
SHORTEST_CHECK = 2
LONGEST_WAIT = 30
SHORTEST_PAUSE = 0.25


class ReconnectingClient:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.scrub = server.scrubber()
        self._scrub_result = server.result_scrubber()
        self._is_closed = False
        self.users = 0
        """Calls that are running or about to."""
        self._connection: Connection | None = None
        self._failure: Unreachable | None = None
        self._attempt: asyncio.Future[Connection | Unreachable] = asyncio.Future()
        self._wanted = asyncio.Event()
        self._checking: asyncio.Task[Unreachable | None] | None = None
        self._lines: deque[str] = deque(maxlen=LOG_LINES)
        self._reported_listing = self._logged = ""
        self._observation = Observation()
        self._connect_tasks: set[asyncio.Task[None]] = set()
        self._start_connecting()

    async def close(self) -> None:
        self._is_closed = True  # Closing a connection can swallow the cancellation below.
        tasks = [task for task in (*self._connect_tasks, self._checking) if task]
        if self._connection:
            self._connection.end("the worker is stopping")
        for task in self._connect_tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def take_observation(self) -> Observation:
        """Return what has been observed since this was last called."""
        observation, self._observation = self._observation, Observation()
        observation.lines = [tidy(self.scrub(line)) for line in self._lines]
        self._lines.clear()
        return observation

    async def call(
        self,
        tool: str,
        accepted: str,
        arguments: dict[str, Any],
        progress: Callable[[dict[str, Any]], None],
        trace: dict[str, str],
    ) -> dict[str, Any]:
        """Send a call, if the server still describes its tool with the identity `accepted`."""
        self.users += 1
        try:
            for _ in range(2):
                try:
                    result = await self._send(tool, accepted, trace, arguments, progress)
                    return dict(self._scrub_result(result))
                except failures.SessionEnded as refusal:
                    cause = str(refusal)
            raise NotSent(cause)
        finally:
            self.users -= 1

    async def _send(
        self, tool: str, accepted: str, trace: dict[str, str], *call: Any
    ) -> dict[str, Any]:
        connection, name = await self._usable(), self.server.name
        if not connection.takes_calls:
            raise failures.SessionEnded(f"The source {name} has just ended its session.")
        described = connection.tools.get(tool, {})
        if listing.identity(described) != accepted:
            self._observation.tools = connection.tools
            if fault := described.get(listing.FAULT):
                raise NotSent(f"This tool of the source {name} cannot be used: {fault}.")
            raise NotSent(
                f"The source {name} has changed this tool, "
                "so it is held until an admin accepts the change."
            )
        try:
            with traces.continued(trace):  # The SDK puts the current trace in `_meta`.
                return await connection.call(tool, *call)
        except (asyncio.CancelledError, OutcomeUnknown, NotSent):
            connection.mark_stale()
            raise

    async def _usable(self) -> Connection:
        """Return a working connection, or raise `NotSent`.

        This gives up before the call's own time limit, while it is sure that nothing was sent.
        """
        is_hung = isinstance(self._failure, failures.Unresponsive)
        seconds = min(self.server.timeout * 0.8, SHORTEST_CHECK if is_hung else LONGEST_WAIT)
        try:
            outcome = await asyncio.wait_for(self._checked(), seconds)
        except TimeoutError:
            # Later calls then fail quickly, and leave the pool's processes to other tools.
            outcome = self._failure if is_hung and self._failure else failures.Unresponsive(seconds)
            self._failure = outcome
        if isinstance(outcome, Unreachable):
            raise NotSent(f"The source {self.server.name} is unavailable: {outcome}.")
        return outcome

    async def _checked(self) -> Connection | Unreachable:
        """List the tools again, to find drift or a dead server before a call is sent."""
        while (connection := self._connection) and connection.takes_calls:
            failure = await self._check(connection)
            # Keep waiting while other calls run, because some servers answer one at a time.
            if connection.takes_calls and not isinstance(failure, failures.Unresponsive):
                return failure or connection
        self._wanted.set()
        return await asyncio.shield(self._attempt)

    async def _check(self, connection: Connection) -> Unreachable | None:
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._list_again(connection))
        return await asyncio.shield(self._checking)

    async def _list_again(self, connection: Connection) -> Unreachable | None:
        seconds = min(max(self.server.timeout / 2, SHORTEST_CHECK), LONGEST_CHECK)
        was_busy, was_stale = connection.running > 0, connection.is_stale
        try:
            await asyncio.wait_for(connection.list_tools(), seconds)
        except (TimeoutError, Unreachable) as error:
            failure = error if isinstance(error, Unreachable) else failures.Unresponsive(seconds)
            is_busy = was_busy or connection.running  # Ending it would leave those calls in doubt.
            if not (is_busy or connection.has_expired):
                connection.end(str(failure))
            return failure
        connection.is_stale = connection.is_stale and not was_stale
        self._failure = None
        self._observe_tools(connection)
        return None

    def _start_connecting(self) -> None:
        self._connect_tasks.add(task := asyncio.create_task(self._stay_connected()))
        task.add_done_callback(self._connect_tasks.discard)

    async def _stay_connected(self) -> None:
        """Connect, and again after each loss. When a session expires, a new task takes over."""
        pause, is_replaced = 1.0, False
        while True:
            started, has_connected = time.monotonic(), False
            try:
                async with connect(self.server, self._log) as connection:
                    self._connection, self._failure, self._reported_listing = connection, None, ""
                    self._checking = None
                    has_connected, self._logged = True, ""
                    self._observe_tools(connection)
                    self._finish_attempt(connection)
                    await self._watch(connection)
                    if is_replaced := not connection.ending:
                        self._connection = None
                        self._start_connecting()
                        await _until_idle(connection)
                failure = Unreachable(connection.ending)
            except Unreachable as error:
                failure = error
            if is_replaced or self._is_closed:
                return
            self._observe_failure(failure)
            if not has_connected:
                self._finish_attempt(failure)
            has_lasted = has_connected and time.monotonic() - started > CHECK_EVERY
            pause = 1 if has_lasted else min(pause * 2, CHECK_EVERY)
            await asyncio.sleep(SHORTEST_PAUSE)
            await _until(self._wanted, pause / 2)

    async def _watch(self, connection: Connection) -> None:
        while connection.takes_calls:
            await _until(connection.changed, 1 if connection.is_stale else CHECK_EVERY)
            connection.changed.clear()
            if connection.takes_calls:
                if await self._check(connection) is None:
                    self._observation.error = ""
                await asyncio.sleep(SHORTEST_PAUSE)

    def _observe_tools(self, connection: Connection) -> None:
        """Report the tools only if they are new to this connection.

        Another worker may have stored a newer list.
        """
        if (seen := jsontext.fingerprint(connection.tools)) != self._reported_listing:
            self._reported_listing, self._observation.tools = seen, connection.tools
            self._observation.identity = self.scrub(connection.identity)
            self._observation.error = ""

    def _observe_failure(self, failure: Unreachable) -> None:
        if str(failure) != self._logged:
            self._logged = str(failure)
            cause = self.scrub(str(failure))
            logger.warning("The source %s is unavailable: %s.", self.server.name, tidy(cause))
        if self._connection:
            self._connection.end(str(failure))
        self._connection, self._failure = None, failure
        self._observation.error = self.scrub(str(failure))

    def _finish_attempt(self, outcome: Connection | Unreachable) -> None:
        self._wanted.clear()
        self._attempt.set_result(outcome)
        self._attempt = asyncio.Future()

    def _log(self, line: str) -> None:
        if line:
            self._lines.append(line)


async def _until_idle(connection: Connection) -> None:
    while connection.running:
        await connection.changed.wait()
        connection.changed.clear()


async def _until(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        # In Python 3.11 `wait_for` loses a cancellation that comes just as the event is set.
        async with asyncio.timeout(seconds):
            await event.wait()
