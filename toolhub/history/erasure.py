"""Erase a finished call's content and every copy of it. Its events stay, and still verify.

Two kinds of call have a copy. A retry has the arguments of the call that it replaces. A repeat was
denied because the same call had just been rejected, and quotes the reviewer's comment.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any
from uuid import UUID

from django.db import connection
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log, timestamp
from toolhub.calls import hooks
from toolhub.calls.actions import batch_events, manual_retries
from toolhub.calls.actions.duplicates import REJECTION_MEMORY
from toolhub.calls.messages import REJECTED_BEFORE
from toolhub.calls.models import Call, Grant, Kind
from toolhub.calls.models.calls import first_id_at
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.calls.search import search_index
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked, record

READERS_SECONDS = 0.5
ERASED_VALUE = "[erased]"
_MOST_NAMED = 5
_COPY = "it held a copy of another call's content"


def erase_call(call_id: UUID, *, actor: Actor, dry_run: bool = False) -> bool:
    """Erase one call and its copies on request. Return False if that had been done already."""
    try:
        with ExitStack() as locks:
            calls = [locks.enter_context(locked(one)) for one in with_retries(call_id)]
            calls.sort(key=lambda call: call.id != call_id)
            _check_erasable(*calls)
            left = [call for call in calls if not call.erased_at or repeats_of(call)]
            if dry_run or not left:
                return bool(left)
            for call in left:
                erase(call, "request" if call is calls[0] else _COPY, actor=actor)
    except Call.DoesNotExist:
        raise NotFound(f"There is no call {call_id}.") from None
    overwrite_files()
    return True


def _check_erasable(call: Call, *related: Call) -> None:
    if obstacle := obstacle_to(call):
        raise Conflict(obstacle)
    for other in related:
        if obstacle := obstacle_to(other):
            raise Conflict(
                f"Call {other.id} holds the same arguments, as one was submitted in place of the "
                f"other, so they are erased together. Of that call: {obstacle}"
            )


def obstacle_to(call: Call) -> str | None:
    """Return why the call cannot be erased yet, or None."""
    if not call.finished:
        return f"This call is {call.status}. Cancel it, or let it end, before you erase it."
    must_be_settled = call.status == Status.UNKNOWN and not call.outcome_optional
    if must_be_settled and not manual_retries.repeated().filter(retry_of=call).exists():
        return "This call's outcome is unknown. Record whether it took effect before you erase it."
    if call.held_until and call.held_until > timezone.now():
        return "This call's tool may still be running. Let its timeout pass before you erase it."
    return None


def warnings_for(call: Call) -> list[str]:
    """Describe what else would be erased or ended if this call were erased on request."""
    related = list(Call.objects.filter(id__in=with_retries(call.id)))
    repeats = [one for other in related for one in repeats_of(other)]
    calls = [one for one in [*related, *Call.objects.filter(id__in=repeats)] if not one.erased_at]
    found = []
    if others := [one.chain for one in calls if one.id != call.id]:
        named = ", ".join(others[:_MOST_NAMED]) + (" and more" if others[_MOST_NAMED:] else "")
        found.append(f"Calls that hold a copy of its content are erased with it: {named}.")
    for grant in Grant.objects.filter(origin__in=calls).order_by("id"):
        if grant.values and grant.state == "active":
            found.append(f"Grant {grant.id} ends, as it compares values that are erased.")
    return found + [warning for warn in hooks.erasure_warnings for warning in warn(calls)]


def erase(call: Call, cause: str, *, actor: Actor) -> None:
    """Erase a `locked` call. With its salt gone, nobody can test a guess against its digests."""
    erase_repeats(call, actor=actor)
    if call.erased_at:
        return
    for eraser in hooks.erase_copies:
        eraser(call)
    call.payloads.all().delete()
    call.progress.all().delete()
    call.stored = []
    if call.batch_id:
        batch_events.erase_problems(call.batch_id, actor=actor)
    if call.reviewed:
        _end_grants_made_on(call, actor)
    blanked: dict[str, Any] = {"salt": secrets.token_hex(16), "behalf": "", "lock": ""}
    record(call, "erased", actor=actor, data={"cause": cause}, erased_at=timezone.now(), **blanked)


def erase_repeats(call: Call, *, actor: Actor) -> int:
    """Erase the calls that quote this one's rejection, and return how many there were."""
    repeats = repeats_of(call)
    for repeat_id in repeats:
        with locked(repeat_id) as repeat:
            erase(repeat, _COPY, actor=actor)
    return len(repeats)


def _end_grants_made_on(call: Call, actor: Actor) -> None:
    """Erase the values in the grants that were made on a call, and revoke those grants."""
    for grant in call.grants_made.all():
        if not grant.values:
            continue
        stored = Grant.objects.filter(id=grant.id)
        stored.update(values=dict.fromkeys(grant.values, ERASED_VALUE))
        if grant.state == "active":
            stored.update(revoked_at=(now := timezone.now()))
            details = {"grant": grant.id, "revoked_at": timestamp(now)}
            log(CONFIGURATION, "grant_revoked", actor=actor, **details)


def overwrite_files() -> None:
    """Remove the traces of erased content from SQLite's search index and write-ahead log.

    SQLite has already zeroed the rows themselves. Emptying the log waits for readers and blocks
    writers, so a long reader is not waited for.
    """
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        search_index.purge()
        path = connection.settings_dict["NAME"]
        with closing(sqlite3.connect(path, timeout=READERS_SECONDS)) as own:
            own.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def with_retries(call_id: UUID) -> list[UUID]:
    """Return the first call with these arguments and all of its retries, oldest first."""
    while earlier := Call.objects.values_list("retry_of", flat=True).get(id=call_id):
        call_id = earlier
    found, latest = [], [call_id]
    while latest:
        found += latest
        later = Call.objects.filter(retry_of__in=latest).order_by("id")
        latest = list(later.values_list("id", flat=True))
    return found


def repeats_of(call: Call) -> list[UUID]:
    """Return the calls that were denied because this one had been rejected."""
    if call.status != Status.REJECTED or not call.finished_at:
        return []
    # A call's id is made before it is judged, and by another machine's clock.
    first, last = call.finished_at - REJECTION_MEMORY, call.finished_at + 2 * REJECTION_MEMORY
    repeats = Call.objects.filter(
        agent=call.agent_id,
        status=Status.DENIED,
        id__range=(first_id_at(first), first_id_at(last)),
        fingerprint=call.fingerprint,
        payloads__kind=Kind.VERDICT,
        payloads__text__contains=REJECTED_BEFORE,
    )
    if call.erased_at:  # A later repeat found no comment to quote.
        repeats = repeats.filter(created_at__lte=call.erased_at)
    return list(repeats.order_by("id").values_list("id", flat=True))


def erased_with_repeats() -> Iterator[Call]:
    """Return erased calls whose repeats may remain, as the first release did not erase those."""
    erased = Call.objects.filter(status=Status.REJECTED, erased_at__isnull=False)
    denied = Call.objects.filter(status=Status.DENIED, erased_at=None).values("fingerprint")
    return iter(erased.filter(fingerprint__in=denied) if erased.exists() else ())
