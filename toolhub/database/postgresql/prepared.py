"""Prepared statements, through psycopg's wrapper of libpq.

A cursor gives up the interpreter's lock several times a query, and under load each is a switch
between threads. Here a query is one call.
"""

from itertools import count
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer

_SUCCESSES = pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK
_TIME = psycopg.postgres.types["timestamptz"].oid
_TIME_LOADER: Any = psycopg.adapters.get_loader(_TIME, pq.Format.TEXT)


def with_quick_times(cursor: Any) -> Any:
    """Django reads times in Python, only to add the zone. The connection's is UTC as it is."""
    cursor.adapters.register_loader(_TIME, _TIME_LOADER)
    return cursor


class Prepared:
    """Those of one connection."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._libpq = connection, connection.pgconn
        self._names: dict[str, bytes] = {}
        self._numbers = count()
        self._transformer = Transformer(with_quick_times(psycopg.Cursor(connection)))

    def run(self, sql: str, values: list[Any]) -> list[tuple[Any, ...]]:
        name = self._names.get(sql) or self._prepare(sql, len(values))
        texts: Any = self._transformer.dump_sequence(values, [PyFormat.TEXT] * len(values))
        if self._connection.autocommit or self._has_begun:
            result = self._checked(self._libpq.exec_prepared(name, texts))
        else:
            result = self._checked(self._libpq.exec_(self._beginning(name, texts)))
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)  # It may be megabytes.
        return rows

    def commit(self) -> None:
        if self._has_begun:
            self._checked(self._libpq.exec_(b"COMMIT"))

    @property
    def _has_begun(self) -> bool:
        return self._libpq.transaction_status != pq.TransactionStatus.IDLE

    def _beginning(self, name: bytes, texts: list[Any]) -> bytes:
        """A transaction's start and its first statement, in one trip."""
        quote = pq.Escaping(self._libpq).escape_literal
        literals = b", ".join(b"NULL" if text is None else quote(text) for text in texts)
        return b"BEGIN; EXECUTE %s%s" % (name, literals and b"(%s)" % literals)

    def _prepare(self, sql: str, size: int) -> bytes:
        name = b"toolhub_%d" % next(self._numbers)
        numbered = sql % tuple(f"${place + 1}" for place in range(size))
        self._checked(self._libpq.prepare(name, numbered.encode()))
        self._names[sql] = name
        return name

    def _checked(self, result: pq.abc.PGresult) -> pq.abc.PGresult:
        if result.status in _SUCCESSES:
            return result
        if self._libpq.status == pq.ConnStatus.BAD:
            raise psycopg.OperationalError(result.get_error_message())
        raise psycopg.errors.error_from_result(result)
