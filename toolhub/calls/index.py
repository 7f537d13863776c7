"""The text index: FTS5 on SQLite and GIN on PostgreSQL, both over `Payload.terms`."""

import time
from typing import Any
from uuid import UUID

from django.db import connection, transaction

_PAGES_A_STEP = 1000
_PAUSE_SECONDS = 0.1  # A writer that waits for SQLite's lock asks again at least this often.


def count(terms: list[str], most: int) -> int:
    """How many payloads have all these terms, up to `most`."""
    if connection.vendor == "sqlite":
        found, sought = "SELECT 1 FROM calls_terms WHERE calls_terms MATCH %s", " ".join(terms)
        return int(_column(f"SELECT count(*) FROM ({found} LIMIT %s)", sought, most)[0])
    limited = "SELECT count(*) FROM (SELECT 1 FROM found LIMIT %s) AS first"
    return int(_column(f"{_found()} {limited}", terms, most)[0])


def call_ids(terms: list[str], low: UUID, high: UUID, most: int) -> list[UUID]:
    """The newest calls from `low` to before `high` that have a payload with all these terms."""
    sought = " ".join(terms) if connection.vendor == "sqlite" else terms
    newest = (
        "SELECT DISTINCT call_id FROM found WHERE call_id >= %s AND call_id < %s "
        "ORDER BY call_id DESC LIMIT %s"
    )
    found = _column(f"{_found()} {newest}", sought, low.hex, high.hex, most)
    return [UUID(one) if isinstance(one, str) else one for one in found]


def _found() -> str:
    """Both are phrased so that the planner starts from the index, whatever follows."""
    if connection.vendor == "sqlite":
        return (
            "WITH found AS (SELECT call_id FROM calls_terms CROSS JOIN calls_payload "
            "ON id = calls_terms.rowid WHERE calls_terms MATCH %s)"
        )
    return (
        "WITH found AS MATERIALIZED (SELECT call_id FROM calls_payload WHERE terms IS NOT NULL "
        "AND (string_to_array(terms, ' ', '') COLLATE \"C\") @> %s::text[])"
    )


def _column(sql: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return [row[0] for row in cursor.fetchall()]


def purge() -> None:
    """Rewrite SQLite's index without the hashes of erased payloads, which it has only struck out.

    This reads the whole index, so call it once after erasing, however many calls that was.
    PostgreSQL's vacuum does the like.
    """
    if connection.vendor != "sqlite":
        return
    # A negative count starts a merge of everything, and a positive one carries it on.
    pages = -_PAGES_A_STEP
    while _merge(pages):
        pages = _PAGES_A_STEP
        time.sleep(_PAUSE_SECONDS)


def _merge(pages: int) -> bool:
    """Whether there was anything to merge."""
    with transaction.atomic(), connection.cursor() as cursor:
        before: int = connection.connection.total_changes
        cursor.execute("INSERT INTO calls_terms (calls_terms, rank) VALUES ('merge', %s)", [pages])
        return bool(connection.connection.total_changes - before >= 2)
