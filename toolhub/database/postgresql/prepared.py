"""Run prepared statements through psycopg's wrapper of libpq.

A cursor releases the GIL several times a query, and under load each release is a switch between
threads. Here a query is one call, and several can share one trip to the server. This is the only
module that uses psycopg's undocumented names, which tests/test_library_internals.py lists.
"""

import select
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer

_Encoded = tuple[bytes, Any]
"""A statement's name or text, and its values as text."""

_SUCCESSES = pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK
_TIME = psycopg.postgres.types["timestamptz"].oid
_TIME_LOADER: Any = psycopg.adapters.get_loader(_TIME, pq.Format.TEXT)


def with_quick_times(cursor: Any) -> Any:
    """Have psycopg parse times itself. Django's loader only adds the zone, which is already UTC."""
    cursor.adapters.register_loader(_TIME, _TIME_LOADER)
    return cursor


def _numbered(sql: str, size: int) -> bytes:
    """Return the statement with `$1`, `$2` and so on in place of each `%s`."""
    return (sql % tuple(f"${place + 1}" for place in range(size))).encode()


class Prepared:
    """The prepared statements of one connection."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.ahead: Sequence[tuple[str, list[Any]]] = ()
        """The queries to send behind the next statement."""
        self.answers: dict[str, tuple[list[Any], pq.abc.PGresult]] = {}
        """Their values and results, by their text. Any other statement makes them out of date."""
        self._deferred: list[_Encoded] = []
        self._connection, self._libpq = connection, connection.pgconn
        self._execute: Callable[..., pq.abc.PGresult] = self._libpq.exec_prepared
        self._send: Callable[..., None] = self._libpq.send_query_prepared
        self._names: dict[str, bytes] = {}
        self._numbers = count()
        self._transformer = Transformer(with_quick_times(psycopg.Cursor(connection)))

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        asked_with, result = self.answers.pop(sql, (None, None))
        if result is None or asked_with != values:
            result = self._ask(sql, values)
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)  # It may be megabytes.
        return rows

    def defer(self, sql: str, values: list[Any]) -> None:
        """Send a write of this transaction with its next statement, which is often the commit."""
        self.answers = {}
        self._deferred.append(self._encoded(sql, values))

    def flush(self) -> None:
        """Send the deferred writes, because psycopg is about to send a statement itself."""
        self.ahead, self.answers = (), {}
        if self._deferred:
            self._exchange([])

    def discard(self) -> None:
        self._deferred, self.answers = [], {}

    def commit(self) -> None:
        if self._deferred or self.has_begun:
            self._exchange([self._encoded("COMMIT", [])])

    @property
    def has_begun(self) -> bool:
        return self._libpq.transaction_status != pq.TransactionStatus.IDLE

    def _ask(self, sql: str, values: list[Any]) -> pq.abc.PGresult:
        later, self.ahead = self.ahead, ()
        own, *others = self._exchange([self._encoded(*one) for one in [(sql, values), *later]])
        for (text, given), result in zip(later, others, strict=True):
            self.answers[text] = given, result
        return own

    def _exchange(self, statements: list[_Encoded]) -> list[pq.abc.PGresult]:
        """Run statements in one trip, after any that are owed. None runs after one that fails."""
        owed, self._deferred, self.answers = self._deferred, [], {}
        if not (self._connection.autocommit or self.has_begun):
            owed.insert(0, self._encoded("BEGIN", []))
        sent = owed + statements
        results = self._pipelined(sent) if sent[1:] else [self._execute(*sent[0])]
        return [*map(self._checked, results)][len(owed) :]

    def _pipelined(self, statements: list[_Encoded]) -> list[pq.abc.PGresult]:
        libpq, results = self._libpq, []
        try:
            libpq.enter_pipeline_mode()
            for statement in statements:
                self._send(*statement)
            libpq.pipeline_sync()
            while libpq.flush():
                self._wait(select.POLLIN | select.POLLOUT)
            while (result := self._next_result()).status != pq.ExecStatus.PIPELINE_SYNC:
                results.append(result)
            libpq.exit_pipeline_mode()
        except BaseException:
            self._connection.close()  # Or later statements would get the results of these.
            raise
        return results

    def _next_result(self) -> pq.abc.PGresult:
        while self._libpq.status == pq.ConnStatus.OK:
            if self._libpq.is_busy():
                self._wait(select.POLLIN)
            elif (result := self._libpq.get_result()) is not None:  # None ends each statement.
                return result
        raise psycopg.OperationalError(self._libpq.get_error_message())

    def _wait(self, events: int) -> None:
        socket = select.poll()
        socket.register(self._libpq.socket, events)
        socket.poll()
        self._libpq.consume_input()

    def _encoded(self, sql: str, values: list[Any]) -> _Encoded:
        texts = self._transformer.dump_sequence(values, [PyFormat.TEXT] * len(values))
        return self._names.get(sql) or self._prepare(sql, len(values)), texts

    def _prepare(self, sql: str, size: int) -> bytes:
        name = b"toolhub_%d" % next(self._numbers)
        self._checked(self._libpq.prepare(name, _numbered(sql, size)))
        self._names[sql] = name
        return name

    def _checked(self, result: pq.abc.PGresult) -> pq.abc.PGresult:
        if result.status in _SUCCESSES:
            return result
        if self._libpq.status == pq.ConnStatus.BAD:
            raise psycopg.OperationalError(result.get_error_message())
        raise psycopg.errors.error_from_result(result)


def is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """Return whether a pooler is in between. It makes up the id of the server's process."""
    [(actual,)] = connection.execute("SELECT pg_backend_pid()")
    return bool(actual != connection.info.backend_pid)


class Unprepared(Prepared):
    """Sends the text of a statement each time, for a connection through a pooler such as PgBouncer.

    In transaction mode, each transaction may run in another of PostgreSQL's sessions. A client
    cannot learn the mode, so behind any pooler Toolhub keeps nothing in the session: no setting,
    no prepared statement, and no cursor that outlives its transaction. The caller calls `begin`.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        super().__init__(connection)
        self._execute, self._send = self._libpq.exec_params, self._libpq.send_query_params

    def begin(self, first_statements: str) -> None:
        self._checked(self._libpq.exec_(f"BEGIN; {first_statements}".encode()))

    def _prepare(self, sql: str, size: int) -> bytes:
        return _numbered(sql, size)
