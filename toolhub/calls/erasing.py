"""Erasing what a finished call held. Its events stay, and its chain still verifies."""

import secrets
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any
from uuid import UUID

from django.db import connection
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls import index, retries
from toolhub.calls.models import BatchEntry, Call, Grant
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked, record

READERS_SECONDS = 0.5
ERASED = "[erased]"
ERASED_PROBLEM = {"type": "Erased", "message": "It was not valid, and was not run.", "errors": []}

erasers: list[Callable[[Call], None]] = []
"""Whatever keeps a copy of a call's content adds to this. Each runs in the erasing transaction."""


def erase_call(call_id: UUID, *, actor: Actor, dry_run: bool = False) -> bool:
    """Erase one call on request. False if that had been done already."""
    try:
        with locked(call_id) as call:
            if obstacle := obstacle_to(call):
                raise Conflict(obstacle)
            if call.erased_at or dry_run:
                return not call.erased_at
            erase(call, "request", actor=actor)
    except Call.DoesNotExist:
        raise NotFound(f"There is no call {call_id}.") from None
    overwrite_files()
    return True


def obstacle_to(call: Call) -> str | None:
    if not call.finished:
        return f"This call is {call.status}. Cancel it, or let it end, before you erase it."
    if call.status == Status.UNKNOWN and not retries.repeated().filter(retry_of=call).exists():
        return "This call's outcome is unknown. Record whether it took effect before you erase it."
    return None


def erase(call: Call, cause: str, *, actor: Actor) -> None:
    """Erase a `locked` call. With its salt gone, nobody can test a guess against its digests."""
    for eraser in erasers:
        eraser(call)
    call.payloads.all().delete()
    call.progress.all().delete()
    call.stored = []
    if call.batch_id:
        entries = BatchEntry.objects.filter(batch=call.batch_id, call=None)
        entries.update(problem=ERASED_PROBLEM)
    if call.reviewed:
        _end_grants_made_on(call, actor)
    blanked: dict[str, Any] = {"salt": secrets.token_hex(16), "behalf": "", "lock": ""}
    record(call, "erased", actor=actor, data={"cause": cause}, erased_at=timezone.now(), **blanked)


def _end_grants_made_on(call: Call, actor: Actor) -> None:
    """A grant cannot outlive the values that it compares."""
    for grant in call.grants_made.all():
        if not grant.values:
            continue
        stored = Grant.objects.filter(id=grant.id)
        stored.update(values=dict.fromkeys(grant.values, ERASED))
        if grant.state == "active":
            stored.update(revoked_at=timezone.now())
            log(CONFIGURATION, "grant_revoked", actor=actor, grant=grant.id)


def overwrite_files() -> None:
    """SQLite has zeroed what was deleted, but its search index and its log still hold traces.

    Emptying the log waits for readers and holds up writers, so a long reader is not waited for.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        index.purge()
        path = connection.settings_dict["NAME"]
        with closing(sqlite3.connect(path, timeout=READERS_SECONDS)) as own:
            own.execute("PRAGMA wal_checkpoint(TRUNCATE)")
