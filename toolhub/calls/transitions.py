"""Write each change to a call together with its event, in one transaction.

Take the call with `locked`. Then use `transition` to change its status, or `record` for any other
change. Nothing else writes a status or a call's event.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Model, QuerySet
from django.utils import timezone

from toolhub.audit import events, witness
from toolhub.audit.actors import Actor
from toolhub.audit.models import Event
from toolhub.broker import wakeups
from toolhub.broker.wakeups import Wakeup
from toolhub.calls import hooks, locks, policies
from toolhub.calls.crypto import salted_hash
from toolhub.calls.models import Call, Payload, payloads_of, stated_columns
from toolhub.calls.status import SUBMITTED, TRANSITIONS, UNFINISHED, IllegalTransition, Status
from toolhub.database import statements

FIRST_REDISPATCH = timedelta(seconds=2)

Payloads = Mapping[Any, Any]
RowFor = Callable[[Event], Model]
"""Returns a new row that is to be stored in the same write as the event."""


def _for_update(call_id: UUID, *, wait: bool) -> QuerySet[Call]:
    rows = Call.objects.select_for_update(of=("self",), no_key=True, skip_locked=not wait)
    rows = rows.select_related("agent").filter(id=call_id)
    return rows.annotate(is_listened_to=hooks.is_listened_to())  # type: ignore[no-redef]


_locking = statements.Select(lambda call_id: _for_update(call_id, wait=True))
_locking_if_free = statements.Select(lambda call_id: _for_update(call_id, wait=False))


@contextmanager
def locked(call_id: UUID | str, *, wait: bool = True) -> Iterator[Call]:
    """Yield the call as it is now, in a transaction in which nobody else can change it.

    SQLite has no row locks; there the transaction takes the write lock as it begins. Without
    `wait`, a call that someone else has locked counts as not existing.
    """
    with transaction.atomic():
        found = (_locking if wait else _locking_if_free)(UUID(str(call_id)))
        if not found:
            raise Call.DoesNotExist
        yield found[0]


@contextmanager
def locked_with_policy(
    call_id: UUID, *ahead: statements.Select[Any]
) -> Iterator[tuple[Call, policies.InForce]]:
    """Do as `locked` for work that could start the call, and also yield the policy in force.

    The queries `ahead` take the call's id, and are read in the same trip as the call.
    """
    seen = witness.newest()
    others = [(query, [call_id]) for query in (payloads_of, *ahead)]
    with statements.read_ahead(policies.query(seen), *others), locked(call_id) as call:
        yield call, policies.in_force(seen)


def transition(
    call: Call,
    *,
    to: Status,
    actor: Actor,
    kind: str | None = None,
    payloads: Payloads | None = None,
    data: Mapping[str, Any] | None = None,
    row_for: RowFor | None = None,
    moves: Mapping[str, set[Status]] = TRANSITIONS,
    may_have_notes: bool = True,
    **changes: Any,
) -> Event:
    """Move a new or `locked` call to another status. The event's `kind` defaults to that status.

    A worker that knows that its attempt reported no progress saves a query with `may_have_notes`.
    """
    if to not in moves.get(call.status, ()):
        raise IllegalTransition(f"A call cannot go from {call.status or 'submission'} to {to}.")
    changes = {**_on_entering(to, call), **changes, "status": to.value}
    data = {**(data or {}), "from": call.status}
    if call.status == Status.RUNNING and may_have_notes:
        data = {**data, **stated_columns.of_notes(call)}
    event = _write(call, kind or to.value, actor, payloads or {}, data, changes, row_for)
    if data["from"] == Status.RUNNING and not call.held_until:
        locks.wake_waiting(call)
    if to == Status.QUEUED or (to == Status.PENDING and call.awaits_preview):
        wakeups.dispatch(call)
    elif call.batch_id and to != Status.RUNNING and data["from"] != SUBMITTED:
        locks.advance_batch(call.batch_id)
    return event


def record(
    call: Call,
    kind: str,
    *,
    actor: Actor,
    payloads: Payloads | None = None,
    data: Mapping[str, Any] | None = None,
    row_for: RowFor | None = None,
    **changes: Any,
) -> Event:
    """Change a `locked` call in a way that leaves its status as it is."""
    if "status" in changes:
        raise IllegalTransition("Only `transition` writes a status.")
    return _write(call, kind, actor, payloads or {}, data or {}, changes, row_for)


def default_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.EXPIRY_SECONDS)


def owed_to_workers() -> QuerySet[Call]:
    """Return the calls that a worker has yet to run or to preview."""
    return Call.objects.filter(locks.OWED)


def make_due() -> None:
    """Have the sweep dispatch every call that waits for a worker, however far it had backed off."""
    with transaction.atomic():
        free = owed_to_workers().select_for_update(skip_locked=True).values("id")
        Call.objects.filter(id__in=free).update(due_at=timezone.now(), dispatches=0)


def _on_entering(status: Status, call: Call) -> dict[str, Any]:
    """Return the fields that change whenever a call enters this status."""
    now = timezone.now()
    if (call.status, status) == (Status.RUNNING, Status.UNKNOWN):
        return {"finished_at": now, "held_until": locks.slot_kept_until(call)}
    if status not in UNFINISHED:
        return {"finished_at": now}
    if status == Status.RUNNING:
        return {"started_at": now, "held_until": None}
    if status == Status.PENDING:
        return {}  # Its requirements say how long it may wait.
    # In a later stage of a batch, a call gets its expiry from the sweep once that stage begins.
    expires_at = None if call.stage else default_expiry()
    return {"expires_at": expires_at, "due_at": now + FIRST_REDISPATCH, "dispatches": 0}


def _write(
    call: Call,
    kind: str,
    actor: Actor,
    payloads: Payloads,
    data: Mapping[str, Any],
    changes: dict[str, Any],
    row_for: RowFor | None,
) -> Event:
    seq = call.revision + 1
    rows = Payload.encode(call.id, payloads).values()
    for row in rows:
        row.seq = seq
    columns = stated_columns.changed(call, changes)
    for name, value in changes.items():
        setattr(call, name, value)
    if "requirements" in changes and (asked := _asked(call)) != call.asked:
        call.asked, changes = asked, {**changes, "asked": asked}
    details = {
        **data,
        **columns,
        **({"requirements": call.requirements} if "requirements" in changes else {}),
        "status": call.status,
        "digest": call.digest,
        "attempt": call.attempt,
        "payloads": {row.kind: salted_hash(call.salt, row.kind, row.text) for row in rows},
    }
    now = timezone.now()
    event = events.build(call.chain, seq, call.head, kind, actor=actor, data=details, at=now)
    event.data = details  # Or the listeners would parse its body for this.
    call.revision, call.head = seq, event.hash
    if seq == 1:
        own, call.stored = statements.insertion(call), []
    else:
        own = statements.update(call, [*changes, "revision", "head"], revision=seq - 1)
    writes = [statements.insertion(*rows)] if rows else []
    writes += [statements.insertion(row_for(event))] if row_for else []
    events.store(event, *writes, own)
    if "stored" in vars(call):
        call.stored += rows
    optional = hooks.after_event_if_any.values() if call.is_listened_to else ()
    for listener in *optional, *hooks.after_event:
        listener(call, event)
    if seq > 1:  # Nobody can be waiting for a call that they have not been told of.
        wakeups.send(Wakeup("finished" if call.finished else "changed", str(call.id)))
    return event


def _asked(call: Call) -> str | None:
    """Return the groups that are to see a call whose requirements have just been set.

    A group that is no longer asked loses sight of it, unless it has ended or people have acted on
    it. Nobody is then shut out of a call by their own decision or edit.
    """
    groups = {group for one in call.required for group in one.named_groups}
    if call.finished or call.reviewed or call.edited:
        groups |= call.asked_groups
    return " ".join(sorted(groups)) or None
