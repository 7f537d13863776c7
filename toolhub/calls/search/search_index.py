"""Query the text index over `Payload.terms`, which is FTS5 on SQLite and GIN on PostgreSQL."""

import time
from typing import Any
from uuid import UUID

from django.db import connection, transaction

from toolhub.database import statements
from toolhub.database.statements import Statement

# The first 4, 5 and 6 digits of an id name periods of 50 days, 3 days and 5 hours.
# These expressions must be those of the migration that made the index.
_LENGTHS = (4, 5, 6)
_STARTS = ", ".join(f"left(call_id::text, {length})" for length in _LENGTHS)
_ENTRIES = f"((string_to_array(terms, ' ', '') || ARRAY[{_STARTS}]) COLLATE \"C\")"
_MOST_PERIODS = 24

PERIOD = 16 ** (32 - max(_LENGTHS))
"""The index reads ids in whole ranges of this size, however few of them are asked for."""

_PAGES_A_STEP = 1000
_PAUSE_SECONDS = 0.1  # A writer that waits for SQLite's lock asks again at least this often.


def call_ids(
    terms: list[str], low: UUID, high: UUID, most: int, *, is_prepared: bool = False
) -> list[UUID]:
    """Return the calls, from `low` to before `high`, of up to `most` payloads with every term."""
    sql, values = listing(terms, low, high)
    rows = statements.fetch(f"{sql} LIMIT %s", [*values, most], is_prepared=is_prepared)
    return [UUID(str(one)) for (one,) in rows]


def listing(terms: list[str], low: UUID, high: UUID) -> Statement:
    """Return the query for all of `call_ids`."""
    found, values = _found(terms, _periods(low, UUID(int=max(high.int - 1, low.int))))
    within = "SELECT call_id FROM found WHERE call_id >= %s AND call_id < %s"
    return Statement(f"WITH found AS {found} {within}", [*values, low, high])


def _periods(low: UUID, high: UUID) -> list[str]:
    """Return the prefixes of all ids between these, if they are few. They speed up common words."""
    for length in reversed(_LENGTHS):
        first, last = (int(one.hex[:length], 16) for one in (low, high))
        if last - first <= _MOST_PERIODS:
            return [f"{period:0{length}x}" for period in range(first, last + 1)]
    return []


def _found(terms: list[str], periods: list[str]) -> tuple[str, list[Any]]:
    """Return a subquery and its parameters, phrased so that the planner starts from the index."""
    if connection.vendor == "sqlite":
        return (
            "(SELECT call_id FROM calls_terms CROSS JOIN calls_payload "
            "ON id = calls_terms.rowid WHERE calls_terms MATCH %s)"
        ), [" AND ".join([*terms, f"({' OR '.join(periods)})"] if periods else terms)]
    tests = f"{_ENTRIES} @> %s::text[]" + (f" AND {_ENTRIES} && %s::text[]" if periods else "")
    found = f"MATERIALIZED (SELECT call_id FROM calls_payload WHERE terms IS NOT NULL AND {tests})"
    return found, [terms, periods] if periods else [terms]


def purge() -> None:
    """Rewrite SQLite's index without the terms of erased payloads, which it only marks deleted.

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
    """Merge some pages of the index, and return whether there was anything to merge."""
    with transaction.atomic(), connection.cursor() as cursor:
        before: int = connection.connection.total_changes
        cursor.execute("INSERT INTO calls_terms (calls_terms, rank) VALUES ('merge', %s)", [pages])
        return bool(connection.connection.total_changes - before >= 2)
