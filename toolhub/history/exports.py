"""Export calls or events as CSV or JSON Lines, a little at a time. Each export is recorded."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from django.db import transaction

from toolhub.audit import events
from toolhub.audit.actors import Actor
from toolhub.audit.models import Event
from toolhub.calls.refusals import Refusal
from toolhub.history import event_search, export_rows
from toolhub.history.export_rows import Record
from toolhub.history.filters import Filters
from toolhub.history.search import Search
from toolhub.tools import jsontext

EXPORTS = "exports"
CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
LONGEST_CELL = 32_000
"""Excel takes 32,767 UTF-16 units, and breaks the row at a cell that has more."""

Subject = Literal["calls", "events", "events outside calls"]

_ROWS_AT_ONCE = 200
_CHUNK_CHARACTERS = 256 * 1024
# A spreadsheet would compute these, or turn them into a number, a date or a truth value.
_NOT_LEFT_AS_TEXT = re.compile(
    r"[\s\0-\x1f'=+\-@\uff1d\uff0b\uff0d\uff20#]|(true|false)$|[\d.,:/%$€£()\s-]+(e[+-]?\d+)?$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\d\s,/-]+$",
    re.IGNORECASE,
)
# Where the list separator is a semicolon or a tab, a cell may begin after one, quoted or not.
_FORMULA_WITHIN = re.compile(r"(?<=[;\t\r\n])(?=[ \"]{0,8}[=+\-@])")


def export(subject: Subject, filters: Filters, format: str, *, actor: Actor) -> Iterator[bytes]:
    """Record the export, and return its chunks of bytes. Any thread may take the next chunk."""
    if format not in CONTENT_TYPES:
        raise Refusal(f"The format must be {' or '.join(CONTENT_TYPES)}.")
    with transaction.atomic():
        told = {"of": subject, "format": format, "filters": filters.for_the_record()}
        events.log(EXPORTS, "exported", actor=actor, **told)
    fields = export_rows.CALL_FIELDS if subject == "calls" else export_rows.EVENT_FIELDS
    return _written(_groups(subject, filters), format, fields)


def _groups(subject: Subject, filters: Filters) -> Iterator[Iterable[Record]]:
    if subject == "calls":
        return map(export_rows.of_calls, Search(filters).chunks(_ROWS_AT_ONCE))
    if subject == "events":
        stretches = event_search.Trail(filters, "id").stretches(0, _ROWS_AT_ONCE * 2)
        return (export_rows.of_events(stretch.events) for stretch in stretches)
    return map(export_rows.of_events, _outside_calls(filters))


def _outside_calls(filters: Filters) -> Iterator[list[Event]]:
    after = 0
    while some := event_search.administrative(filters, "id", after, _ROWS_AT_ONCE):
        yield some
        after = some[-1].id


def _written(
    groups: Iterator[Iterable[Record]], format: str, fields: Sequence[str]
) -> Iterator[bytes]:
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_ALL)

    def taken() -> bytes:
        chunk = text.getvalue().encode(errors="backslashreplace")
        text.seek(0)
        text.truncate()
        return chunk

    if format == "csv":
        text.write("\ufeff")  # Without it, Excel does not read UTF-8.
        table.writerow(fields)
    yield taken()
    for group in groups:
        for record in group:
            if format == "csv":
                table.writerow(map(cell, record.values()))
            else:
                text.write(_one_line(jsontext.dumps(record)) + "\n")
            if text.tell() > _CHUNK_CHARACTERS:
                yield taken()
        yield taken()


def _one_line(json_text: str) -> str:
    """Escape the characters that JSON allows in a string but at which some readers end a line."""
    for mark in "\x85\u2028\u2029":
        json_text = json_text.replace(mark, f"\\u{ord(mark):04x}")
    return json_text


def cell(value: Any) -> str:
    """Return a value as a cell, with an apostrophe before what a spreadsheet would reinterpret."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else jsontext.dumps(value)
    if isinstance(value, dict | list):
        # An escape is used here, so that the cell is still the same JSON.
        text = re.sub(r';(?=[ "]{0,8}[=+\-@])', r"\\u003b", text)
    elif not (isinstance(value, int) and 0 <= value < 10**11):
        is_at_risk = _NOT_LEFT_AS_TEXT.match(text[:LONGEST_CELL])
        text = _FORMULA_WITHIN.sub("'", f"'{text}" if is_at_risk else text)
    if len(text) > LONGEST_CELL // 2 and len(units := text.encode("utf-16-le")) > 2 * LONGEST_CELL:
        start = units[: 2 * LONGEST_CELL].decode("utf-16-le", errors="ignore")
        return f"{start} [cut: JSON Lines has all {len(text):,} characters]"
    return text
