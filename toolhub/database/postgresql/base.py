"""The PostgreSQL backend: prepared statements, a quick health check, and one outage error."""

import select
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import psycopg
from django.db import OperationalError
from django.db.backends.postgresql import base
from django.db.utils import DatabaseErrorWrapper

from toolhub.database.postgresql.prepared import Prepared, Unprepared, is_pooled, with_quick_times

_SETTINGS = {
    # A process that is paused or cut off in mid-transaction must not keep its locks.
    "idle_in_transaction_session_timeout": "20s",
    # Compiling a search, which the planner takes for a long one, is slower than running it.
    "jit": "off",
}

_OUTAGES = (
    psycopg.errors.ReadOnlySqlTransaction,  # A standby, or a hosted database that is full.
    psycopg.errors.IdleInTransactionSessionTimeout,  # This process was paused.
    psycopg.errors.TransactionTimeout,
    psycopg.errors.InternalError_,  # Among them, a file that meets a quota or a size limit.
)


class _Errors(DatabaseErrorWrapper):
    """Raises `OperationalError`, which callers retry, for outages that psycopg names otherwise."""

    wrapper: Any

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, _OUTAGES):
            self.wrapper.errors_occurred = True
            if session := self.wrapper.connection:
                session.close()  # It could stay read-only, or with the standby, for ever.
            raise OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)


def _setting(scope: str, settings: dict[str, str]) -> str:
    return "; ".join(f"SET {scope} {name} = '{value}'" for name, value in settings.items())


class DatabaseWrapper(base.DatabaseWrapper):
    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Errors(self)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # A threshold would have psycopg drop every prepared statement, ours too, on a rollback.
        session = super().get_new_connection({**conn_params, "prepare_threshold": None})
        # They are set by a query, since poolers refuse the `options` start-up parameter. Any
        # that the URL gives in that parameter stay as given.
        given = conn_params.get("options", "").replace("-", "_")
        self._settings = {name: to for name, to in _SETTINGS.items() if f"{name}=" not in given}
        try:
            session.autocommit = True
            self._prepared = Unprepared(session) if is_pooled(session) else Prepared(session)
            if not isinstance(self._prepared, Unprepared):
                session.execute(_setting("SESSION", self._settings))
        except BaseException:
            session.close()
            raise
        return session

    @property
    def is_pooled(self) -> bool:
        self.ensure_connection()
        return isinstance(self._prepared, Unprepared)

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)  # type: ignore[misc]
        if not autocommit and isinstance(self._prepared, Unprepared):
            try:
                with self.wrap_database_errors:
                    self._prepared.begin(_setting("LOCAL", self._settings))
            except BaseException:
                self.close()  # Or Django and psycopg would disagree about autocommit.
                raise

    def chunked_cursor(self) -> Any:
        """Return a cursor that streams rows, unless a pooler could lose it between transactions."""
        if self.is_pooled and not self._prepared.has_begun:
            return self.cursor()
        return super().chunked_cursor()

    def create_cursor(self, name: Any = None) -> Any:
        self._prepared.flush()
        return with_quick_times(super().create_cursor(name))

    def read_ahead(self, queries: Sequence[tuple[str, list[Any]]]) -> None:
        if self.connection is not None:
            self._prepared.ahead, self._prepared.answers = queries, {}

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        return self._prepared.run(sql, values)

    def defer(self, sql: str, values: list[Any]) -> None:
        (self._prepared.run if self.autocommit else self._prepared.defer)(sql, values)

    def _rollback(self) -> None:
        if self.connection is not None:
            self._prepared.discard()
        super()._rollback()  # type: ignore[misc]

    def savepoint_rollback(self, sid: str) -> None:
        self._prepared.discard()  # Making the savepoint sent all the writes from before it.
        super().savepoint_rollback(sid)

    def _commit(self) -> None:
        if self.connection is not None:
            with self.wrap_database_errors:
                self._prepared.commit()

    def is_usable(self) -> bool:
        """Check without a query: an idle connection is readable only once it has closed."""
        if self.connection is None or self.connection.closed:
            return False
        socket = select.poll()
        socket.register(self.connection.fileno(), select.POLLIN)
        return not socket.poll(0)
