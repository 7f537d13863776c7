"""SQLite, with writers that queue for their turn.

Left to itself, a writer that finds the database locked sleeps for up to 100 ms and tries again, so
under load the lock is often idle and some writers wait for seconds. This only orders them: it is
still SQLite's own lock that keeps transactions apart.
"""

import fcntl
import os
import queue
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base, operations


class _Turns:
    """A lock on a file is held by a whole process, so threads take turns to ask for it."""

    def __init__(self, path: str) -> None:
        self._threads = threading.Lock()
        self._file = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        self._wanted: queue.SimpleQueue[Future[None]] = queue.SimpleQueue()
        self._waiter: threading.Thread | None = None

    def take(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        if not self._threads.acquire(timeout=seconds):
            raise OperationalError("database is locked")
        turn: Future[None] | None = None
        try:
            if turn := self._ask():
                turn.result(deadline - time.monotonic())
        except BaseException as error:
            if turn:
                turn.add_done_callback(lambda _: self.give_up())
            else:
                self._threads.release()
            if isinstance(error, OSError):  # Which a `TimeoutError` is.
                raise OperationalError(error.strerror or "database is locked") from error
            raise

    def _ask(self) -> Future[None] | None:
        """Take the file if it is free. A wait for it has no time limit, so a thread does that."""
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return None
        if not (self._waiter and self._waiter.is_alive()):
            self._waiter = threading.Thread(target=self._wait, name="turns", daemon=True)
            self._waiter.start()
        turn: Future[None] = Future()
        self._wanted.put(turn)
        return turn

    def _wait(self) -> None:
        while turn := self._wanted.get():
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX)
            except OSError as error:
                turn.set_exception(error)
            else:
                turn.set_result(None)

    def give_up(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)
        self._threads.release()


@cache
def _turns_at(database: str) -> _Turns:
    return _Turns(f"{database}-turns")


class _Operations(operations.DatabaseOperations):
    """Times are always stored in UTC, which spares each of them a dozen calls."""

    def adapt_datetimefield_value(self, value: Any) -> Any:
        if type(value) is datetime and value.tzinfo is UTC:
            return str(value).removesuffix("+00:00")
        return super().adapt_datetimefield_value(value)

    def convert_datetimefield_value(self, value: Any, expression: Any, connection: Any) -> Any:
        moment = datetime.fromisoformat(value) if type(value) is str else value
        return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = _Operations
    _held: _Turns | None = None

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        return list(self.connection.execute(sql % (("?",) * len(values)), values))

    def _start_transaction_under_autocommit(self) -> None:
        if not self.is_in_memory_db():
            turns = _turns_at(str(self.settings_dict["NAME"]))
            turns.take(self.settings_dict["OPTIONS"]["timeout"])
            self._held = turns
        try:
            with self.wrap_database_errors:
                self.connection.execute("BEGIN IMMEDIATE")
        except BaseException:
            self._end_turn()
            raise

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Django turns it on again at the end of every transaction, however that ended."""
        if autocommit:
            self._end_turn()
        super().set_autocommit(autocommit, *args, **kwargs)

    def rollback(self) -> None:
        """Django takes a rollback as proof that the connection is well, which here it is not."""
        has_failed = self.errors_occurred
        super().rollback()
        self.errors_occurred = has_failed

    def is_usable(self) -> bool:
        """After a full disk, a connection can keep the write lock until it is used or closed."""
        return not self.errors_occurred

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        if held := self._held:
            self._held = None
            held.give_up()
