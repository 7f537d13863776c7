"""The one writer. Each change to a call, and its event, goes through here in one transaction."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from toolhub.audit import events
from toolhub.audit.actors import Actor
from toolhub.audit.models import Event
from toolhub.calls import barriers, capacity, hints, resources
from toolhub.calls.crypto import salted_hash
from toolhub.calls.hints import Hint
from toolhub.calls.models import Call, Payload
from toolhub.calls.status import SUBMITTED, TRANSITIONS, UNFINISHED, IllegalTransition, Status
from toolhub.database import statements
from toolhub.tools import jsontext

FIRST_REDISPATCH = timedelta(seconds=2)

Payloads = Mapping[Any, Any]

listeners: list[Callable[[Call, Event], None]] = []
"""Higher apps add to this. Each is called after every event of a call, in its transaction."""


def _for_update(call_id: UUID, *, wait: bool) -> QuerySet[Call]:
    rows = Call.objects.select_for_update(of=("self",), no_key=True, skip_locked=not wait)
    return rows.select_related("agent").filter(id=call_id)


_locking = statements.Select(lambda call_id: _for_update(call_id, wait=True))
_locking_if_free = statements.Select(lambda call_id: _for_update(call_id, wait=False))


@contextmanager
def locked(call_id: UUID | str, *, wait: bool = True) -> Iterator[Call]:
    """The call as it is now, in a transaction in which nobody else can change it.

    SQLite has no row locks; there the transaction takes the write lock as it begins.
    Without `wait`, a call that someone else has locked counts as not existing.
    """
    with transaction.atomic():
        found = (_locking if wait else _locking_if_free)(UUID(str(call_id)))
        if not found:
            raise Call.DoesNotExist
        yield found[0]


def transition(
    call: Call,
    *,
    to: Status,
    actor: Actor,
    kind: str | None = None,
    payloads: Payloads | None = None,
    data: Mapping[str, Any] | None = None,
    moves: Mapping[str, set[Status]] = TRANSITIONS,
    **changes: Any,
) -> Event:
    """Move a new or `locked` call to another status. The event is named `kind`, or after it."""
    if to not in moves.get(call.status, ()):
        raise IllegalTransition(f"A call cannot go from {call.status or 'submission'} to {to}.")
    changes = {**_on_entering(to, call), **changes, "status": to.value}
    data = {**(data or {}), "from": call.status}
    event = _write(call, kind or to.value, actor, payloads or {}, data, changes)
    if data["from"] == Status.RUNNING:
        capacity.wake_next_after_commit(call)
        if call.lock:
            resources.wake_next_after_commit(call)
    if to == Status.QUEUED or (to == Status.PENDING and call.awaits_preview):
        hints.dispatch(call)
    elif call.batch_id and to != Status.RUNNING and data["from"] != SUBMITTED:
        barriers.advance_after_commit(call.batch_id)
    return event


def record(
    call: Call,
    kind: str,
    *,
    actor: Actor,
    payloads: Payloads | None = None,
    data: Mapping[str, Any] | None = None,
    **changes: Any,
) -> Event:
    """Change a `locked` call in a way that leaves its status as it is."""
    if "status" in changes:
        raise IllegalTransition("Only `transition` writes a status.")
    return _write(call, kind, actor, payloads or {}, data or {}, changes)


def default_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.EXPIRY_SECONDS)


def owed_to_workers() -> QuerySet[Call]:
    awaiting_preview = Q(status=Status.PENDING, awaits_preview=True)
    return Call.objects.filter(Q(status=Status.QUEUED) | awaiting_preview)


def make_due() -> None:
    """Have the sweep dispatch every such call at once, however far it had backed off."""
    with transaction.atomic():
        free = owed_to_workers().select_for_update(skip_locked=True).values("id")
        Call.objects.filter(id__in=free).update(due_at=timezone.now(), dispatches=0)


def _on_entering(status: Status, call: Call) -> dict[str, Any]:
    now = timezone.now()
    if status not in UNFINISHED:
        return {"finished_at": now}
    if status == Status.RUNNING:
        return {"started_at": now}
    if status == Status.PENDING:
        return {}  # Its requirements say how long it may wait.
    # Behind a barrier, a call's time starts only when its turn has come: the sweep sets it.
    expires_at = None if call.stage else default_expiry()
    return {"expires_at": expires_at, "due_at": now + FIRST_REDISPATCH, "dispatches": 0}


def _write(
    call: Call,
    kind: str,
    actor: Actor,
    payloads: Payloads,
    data: Mapping[str, Any],
    changes: dict[str, Any],
) -> Event:
    seq = call.revision + 1
    rows = [_payload(call, seq, str(name), value) for name, value in payloads.items()]
    for name, value in changes.items():
        setattr(call, name, value)
    facts = {
        **data,
        **({"requirements": call.requirements} if "requirements" in changes else {}),
        "status": call.status,
        "digest": call.digest,
        "attempt": call.attempt,
        "payloads": {row.kind: salted_hash(call.salt, row.kind, row.text) for row in rows},
    }
    now = timezone.now()
    event = events.build(call.chain, seq, call.head, kind, actor=actor, data=facts, at=now)
    call.revision, call.head = seq, event.hash
    if seq == 1:
        own, call.stored = statements.insertion(call), []
    else:
        own = statements.update(call, [*changes, "revision", "head"], revision=seq - 1)
    if not events.store(event, *([statements.insertion(*rows)] if rows else []), own):
        raise IllegalTransition("The call was changed without holding its lock.")
    if "stored" in vars(call):
        call.stored += rows
    for listener in listeners:
        listener(call, event)
    if seq > 1:  # Nobody can be waiting for a call that they have not been told of.
        hints.send(Hint("finished" if call.finished else "changed", str(call.id)))
    return event


def _payload(call: Call, seq: int, kind: str, value: Any) -> Payload:
    text = jsontext.dumps(value)
    return Payload(call_id=call.id, seq=seq, kind=kind, size=len(text), text=text)
