"""Build events and write them to the record."""

from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from toolhub.audit import keys
from toolhub.audit.actors import Actor
from toolhub.audit.models import Chain, Event
from toolhub.audit.signatures import hash_of
from toolhub.database import statements
from toolhub.database.statements import Statement
from toolhub.tools import jsontext

FORMAT = 2
CONFIGURATION = "configuration"
SIGN_INS = "sign-ins"
VERIFICATIONS = "verifications"


def build(
    chain: str, seq: int, previous: str, kind: str, *, actor: Actor, data: Any, at: datetime
) -> Event:
    """Return the event that follows the hash `previous`, without storing it."""
    event = statements.new(Event, chain=chain, seq=seq, kind=kind, actor=str(actor), at=at)
    envelope = {"format": FORMAT, **_columns(event), "previous": previous, "data": data}
    event.body = jsontext.canonical(envelope)
    event.hash = hash_of(event.body)
    event.tag = keys.tag_of(event.hash)
    return event


def is_genuine(event: Event) -> bool:
    """Return whether Toolhub wrote this event's body. The other columns are not checked."""
    return event.tag == keys.tag_of(hash_of(event.body))


def store(event: Event, *changes: Statement) -> None:
    """Write an event with its changes. The caller must have locked the event's chain."""
    if not transaction.get_connection().in_atomic_block:
        raise RuntimeError("An event must be written in the transaction of its change.")
    statements.write(statements.insertion(event), *changes)


def log(chain: str, kind: str, /, *, actor: Actor, **data: Any) -> Event:
    """Record something that is not about one call, in the transaction that changes it."""
    end, _ = Chain.objects.select_for_update().get_or_create(name=chain)
    event = build(chain, end.length + 1, end.head, kind, actor=actor, data=data, at=timezone.now())
    end.length, end.head = event.seq, event.hash
    store(event, statements.update(end, ["length", "head"]))
    return event


def begin(chain: str, kind: str, /, *, actor: Actor, **data: Any) -> None:
    """Log the first event of a chain whose name has only just been made, in one write."""
    event = build(chain, 1, "", kind, actor=actor, data=data, at=timezone.now())
    store(event, statements.insertion(Chain(name=chain, length=1, head=event.hash)))


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _columns(event: Event) -> dict[str, Any]:
    return {
        "chain": event.chain,
        "seq": event.seq,
        "kind": event.kind,
        "actor": event.actor,
        "at": timestamp(event.at),
    }
