"""Queue SQLite's writers, and let the threads of one process share a commit.

Left to itself, a writer that finds the database locked sleeps for up to 100 ms and tries again, so
under load the lock is often idle and some writers wait for seconds. This only orders them: it is
still SQLite's own lock that keeps the transactions of different processes apart.
"""

from __future__ import annotations

import fcntl
import os
import queue
import sqlite3
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from django.db import OperationalError


class Group(NamedTuple):
    """An open transaction that other threads add to, one at a time, before it is committed."""

    connection: sqlite3.Connection
    committed: Future[None]


class _Turns:
    """A lock that threads get in the order in which they asked."""

    def __init__(self) -> None:
        self._changing = threading.Lock()
        self._line: deque[threading.Lock] = deque()
        """The first has the turn. Each of the others waits for its own lock to be released."""

    def take(self, seconds: float) -> None:
        ticket = _locked()
        try:
            with self._changing:
                self._line.append(ticket)
                is_first = len(self._line) == 1
            if not (is_first or ticket.acquire(timeout=seconds)):
                raise OperationalError("database is locked")
        except BaseException:
            self._leave(ticket)
            raise

    def end(self) -> None:
        self._leave(self._line[0])

    def go_last(self) -> None:
        """End this turn, and take another after all the threads that are waiting now."""
        ticket = _locked()
        with self._changing:
            self._line.append(ticket)
        self.end()
        ticket.acquire()

    @property
    def is_awaited(self) -> bool:
        return len(self._line) > 1

    def _leave(self, ticket: threading.Lock) -> None:
        with self._changing, suppress(ValueError, IndexError):
            had_the_turn = self._line[0] is ticket
            self._line.remove(ticket)
            if had_the_turn:
                self._line[0].release()


def _locked() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class WriteLock:
    """A lock for threads and processes. A file lock alone would belong to a whole process."""

    def __init__(self, path: str) -> None:
        self._turns = _Turns()
        self._file = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        self._wanted: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()
        self._waiter: threading.Thread | None = None
        self._group: Group | None = None

    def acquire(self, seconds: float) -> Group | None:
        """Wait for the lock. If it comes with another thread's transaction, return that."""
        deadline = time.monotonic() + seconds
        self._turns.take(seconds)
        granted: Future[None] | None = None
        try:
            if not self._group and (granted := self._ask()):
                granted.result(deadline - time.monotonic())
        except BaseException as error:
            if granted:
                granted.add_done_callback(lambda _: self.release())
            else:
                self._turns.end()
            if isinstance(error, OSError):  # Which a `TimeoutError` is.
                raise OperationalError(error.strerror or "database is locked") from error
            raise
        return self._group

    def share(self, connection: sqlite3.Connection) -> Group | None:
        """Let the threads that are waiting add to this transaction. Return when they all have."""
        # A signal could make the main thread take its connection back while another is using it.
        if not self._turns.is_awaited or threading.current_thread() is threading.main_thread():
            return None
        group = self._group = Group(connection, Future())
        self._turns.go_last()
        self._group = None
        return group

    def release(self) -> None:
        if not self._group:
            fcntl.lockf(self._file, fcntl.LOCK_UN)
        self._turns.end()

    def _ask(self) -> Future[None] | None:
        """Lock the file now, or return a future. A thread waits, as that wait has no timeout."""
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None
        if not (self._waiter and self._waiter.is_alive()):
            self._waiter = threading.Thread(target=self._wait, name="write lock", daemon=True)
            self._waiter.start()
        granted: Future[None] = Future()
        self._wanted.put(granted)
        return granted

    def _wait(self) -> None:
        while granted := self._wanted.get():
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX)
            except OSError as error:
                granted.set_exception(error)
            else:
                granted.set_result(None)


@cache
def write_lock_of(database: str) -> WriteLock:
    return WriteLock(f"{database}-turns")
