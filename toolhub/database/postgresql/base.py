"""PostgreSQL, with prepared statements, a free health check, and one error for every outage."""

import select
from functools import cached_property
from typing import Any

import psycopg
from django.db import OperationalError
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper

from toolhub.database.postgresql.prepared import Prepared, with_quick_times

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
    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # A threshold would have psycopg drop every prepared statement, ours too, on a rollback.
        session = super().get_new_connection({**conn_params, "prepare_threshold": None})
        self._prepared = Prepared(session)
        return session

    def create_cursor(self, name: Any = None) -> Any:
        return with_quick_times(super().create_cursor(name))

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        return self._prepared.run(sql, values)

    def _commit(self) -> None:
        if self.connection is not None:
            with self.wrap_database_errors:
                self._prepared.commit()

    def is_usable(self) -> bool:
        """An idle connection has nothing to read unless it was closed, or keepalives failed."""
        if self.connection is None or self.connection.closed:
            return False
        socket = select.poll()
        socket.register(self.connection.fileno(), select.POLLIN)
        return not socket.poll(0)
