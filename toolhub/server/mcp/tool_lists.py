"""Tell MCP clients when their list of tools changes. A listener holds no thread or connection."""

import asyncio
import contextvars
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError

from agents.mcp import tools
from toolhub.server.edge.threads import Threads, as_a_request, place
from toolhub.server.edge.waiters import Waiters

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1.0


class Listener:
    """One client's subscription. Changes that it has not yet read count as one."""

    def __init__(self, key: str, version: str | None) -> None:
        self.key = key
        self._version = version
        self._woken = asyncio.Event()

    def take(self, version: str | None) -> None:
        """Note the version of its list. None ends the subscription."""
        if self._version not in (None, version):
            self._version = version
            self._woken.set()

    async def next_change(self) -> bool:
        """Wait for a change. Return False if the subscription has ended instead."""
        if self._version is not None:
            await self._woken.wait()
            self._woken.clear()
        return self._version is not None


class ToolLists:
    """One task checks the lists of all listeners, and runs only while there are any.

    It reads the database, since a list also changes through other servers and through commands.
    """

    def __init__(self, threads: Threads, waiters: Waiters) -> None:
        self._threads = threads
        self._waiters = waiters
        self._listeners: set[Listener] = set()
        self._checking: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, listener: Listener) -> Iterator[None]:
        self._listeners.add(listener)
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check(), context=contextvars.Context())
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def _check(self) -> None:
        place.set(self._threads.shares.place("tool lists"))
        while listeners := list(self._listeners):
            try:
                keys = set() if self._waiters.closing else {one.key for one in listeners}
                versions = await self._threads.run(as_a_request, tools.list_versions, keys)
            except (OperationalError, InterfaceError):
                pass  # The sweep reports an outage, and nothing changes during one.
            except Exception:
                logger.exception("The lists of tools could not be checked for changes.")
            else:
                for listener in listeners:
                    listener.take(versions.get(listener.key))
            await asyncio.sleep(CHECK_SECONDS)
