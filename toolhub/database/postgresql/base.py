"""PostgreSQL, with prepared statements, a free health check, and one error for every outage."""

import select
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import psycopg
from django.db import OperationalError
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper

_OUTAGES = (
    psycopg.errors.ReadOnlySqlTransaction,  # A standby, or a hosted database that is full.
    psycopg.errors.IdleInTransactionSessionTimeout,  # This process was paused.
    psycopg.errors.TransactionTimeout,
    psycopg.errors.InternalError_,  # Among them, a file that meets a quota or a size limit.
)


class _Errors(DatabaseErrorWrapper):
    """psycopg calls some outages internal errors. All of Toolhub waits out `OperationalError`."""

    wrapper: Any

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, _OUTAGES):
            self.wrapper.errors_occurred = True
            if session := self.wrapper.connection:
                session.close()  # It could stay read-only, or with the standby, for ever.
            raise OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)


class DatabaseWrapper(base.DatabaseWrapper):
    _preparing: psycopg.Cursor[Any] | None = None

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def preparing_cursor(self) -> AbstractContextManager[Any]:
        """Django's cursors put parameters into the text, which cannot be prepared.

        Making a cursor takes as long as a small query, so this one is kept open.
        """
        self.close_if_health_check_failed()
        self.ensure_connection()
        if self._preparing is None or self._preparing.connection is not self.connection:
            self._preparing = psycopg.Cursor(self.connection)
        wrap: Any = self.make_debug_cursor if self.queries_logged else self.make_cursor
        return nullcontext(wrap(self._preparing))

    def is_usable(self) -> bool:
        """An idle connection has nothing to read unless it was closed, or keepalives failed."""
        if self.connection is None or self.connection.closed:
            return False
        socket = select.poll()
        socket.register(self.connection.fileno(), select.POLLIN)
        return not socket.poll(0)
