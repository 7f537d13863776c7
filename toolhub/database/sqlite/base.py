"""The SQLite backend, whose writers queue for the write lock and share their commits.

A commit takes longer than most transactions do. So a thread that is about to commit first lends its
connection to the threads that are waiting to write. Each runs its transaction there as a savepoint,
and none of them goes on until the one commit has reached the disk.
"""

import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base, operations

from toolhub.database.sqlite.write_lock import Group, WriteLock, write_lock_of


class _Operations(operations.DatabaseOperations):
    """Converts times quickly, since they are always stored in UTC."""

    def adapt_datetimefield_value(self, value: Any) -> Any:
        if type(value) is datetime and value.tzinfo is UTC:
            return str(value).removesuffix("+00:00")
        return super().adapt_datetimefield_value(value)

    def convert_datetimefield_value(self, value: Any, expression: Any, connection: Any) -> Any:
        moment = datetime.fromisoformat(value) if type(value) is str else value
        return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC))


class DatabaseWrapper(base.DatabaseWrapper):
    ops_class = _Operations
    _held: WriteLock | None = None
    _joined: tuple[Group, sqlite3.Connection] | None = None
    """The group that this transaction is part of, and this thread's own connection meanwhile."""
    _outage: OperationalError | None = None
    """This replaces the cause of a rollback, which may rest on writes that were then lost."""

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        return list(self.connection.execute(sql % (("?",) * len(values)), values))

    def _start_transaction_under_autocommit(self) -> None:
        group = None
        if not self.is_in_memory_db():
            lock = write_lock_of(str(self.settings_dict["NAME"]))
            group = lock.acquire(self.settings_dict["OPTIONS"]["timeout"])
            self._held = lock
        try:
            with self.wrap_database_errors:
                if not group:
                    self.connection.execute("BEGIN IMMEDIATE")
                    return
                _check_open(group.connection)
                group.connection.execute("SAVEPOINT member")
                self._joined, self.connection = (group, self.connection), group.connection
        except BaseException:
            self._release_write_lock()
            raise

    def _commit(self) -> None:
        with self.wrap_database_errors:
            if self._joined:
                if outage := self._leave_group("RELEASE member"):
                    raise outage
            elif self._held and (group := self._held.share(self.connection)):
                _commit_group(group)
            else:
                super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        with self.wrap_database_errors:
            if self._joined:
                self._outage = self._leave_group("ROLLBACK TO member", "RELEASE member")
            else:
                super()._rollback()  # type: ignore[misc]

    def _leave_group(self, *statements: str) -> OperationalError | None:
        """End this thread's savepoint, wait for the group's commit, and return any error of it."""
        assert self._joined
        (group, self.connection), self._joined = self._joined, None
        try:
            for statement in statements:
                group.connection.execute(statement)
        except BaseException:
            group.connection.rollback()  # Or a part of this transaction could be committed.
            raise
        finally:
            self._release_write_lock()
        error = group.committed.exception()
        return OperationalError(*error.args) if error else None

    def set_autocommit(self, autocommit: bool, *args: Any, **kwargs: Any) -> None:
        """Release the write lock. Django turns autocommit on however a transaction ends."""
        if autocommit:
            self._release_write_lock()
        super().set_autocommit(autocommit, *args, **kwargs)
        if outage := self._outage:
            self._outage = None
            raise outage

    def rollback(self) -> None:
        """Roll back, and remember any error. Django would take the connection to be well again."""
        has_failed = self.errors_occurred
        super().rollback()
        self.errors_occurred = has_failed

    def is_usable(self) -> bool:
        """Return False after an error: on a full disk, the connection can keep its write lock."""
        return not self.errors_occurred

    def close(self) -> None:
        try:
            if self._joined:
                with suppress(OperationalError):
                    self._rollback()
            super().close()
        finally:
            self._outage = None
            self._release_write_lock()

    def _release_write_lock(self) -> None:
        if held := self._held:
            self._held = None
            held.release()


def _check_open(connection: sqlite3.Connection) -> None:
    """SQLite undoes a whole transaction after some errors, and would then commit each statement."""
    if not connection.in_transaction:
        raise sqlite3.OperationalError("an error has undone the transaction")


def _commit_group(group: Group) -> None:
    """Commit for all. Nobody knows whose an error is, so each of them is told of an outage."""
    try:
        _check_open(group.connection)
        group.connection.commit()
    except Exception as error:
        group.committed.set_exception(error)
        raise sqlite3.OperationalError(*error.args) from error
    group.committed.set_result(None)
