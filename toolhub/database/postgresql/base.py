"""PostgreSQL, with prepared statements, and a health check that costs no round trip."""

import select
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    _preparing: psycopg.Cursor[Any] | None = None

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
