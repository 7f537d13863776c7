"""Checking that a chain of events holds."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from toolhub.audit import keys
from toolhub.audit.signatures import BrokenRecord, hash_of

COLUMNS = ("seq", "kind", "actor", "at", "body", "hash", "tag")

Row = tuple[int, str, str, datetime, str, str, str]
Body = dict[str, Any]


def walk(name: str, rows: Iterable[Row], length: int, head: str) -> Iterator[Body]:
    """Each event's body, once checked. The rows must lead from the start to the stated end."""
    previous, number = "", 0
    for number, (seq, kind, actor, at, text, hashed, tag) in enumerate(rows, start=1):
        if seq != number:
            fault = f"{number} is missing" if seq > number else f"{seq} is there twice"
            raise BrokenRecord(f"{name}: event {fault}")
        if hash_of(text) != hashed:
            raise BrokenRecord(f"{name}: event {seq} does not match its hash")
        if keys.tag_of(hashed) != tag:
            raise BrokenRecord(f"{name}: event {seq} was changed or inserted by someone else")
        body: Body = json.loads(text)
        if body["chain"] != name or body["seq"] != seq:
            raise BrokenRecord(f"{name}: event {seq} has been moved from another place")
        if (body["kind"], body["actor"], datetime.fromisoformat(body["at"])) != (kind, actor, at):
            raise BrokenRecord(f"{name}: the columns of event {seq} do not match its body")
        if body["previous"] != previous:
            raise BrokenRecord(f"{name}: event {seq} does not follow the one before it")
        previous = hashed
        yield body
    if number < length or not number:
        raise BrokenRecord(f"{name}: event {number + 1} is missing")
    if (number, previous) != (length, head):
        raise BrokenRecord(f"{name}: it should end at event {length}, with another hash")
