"""Writing events."""

from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from toolhub.audit import keys
from toolhub.audit.actors import Actor
from toolhub.audit.models import Chain, Event
from toolhub.audit.signatures import hash_of
from toolhub.database import statements
from toolhub.tools import jsontext

FORMAT = 1
CONFIGURATION = "configuration"
SIGN_INS = "sign-ins"
VERIFICATIONS = "verifications"


def build(
    chain: str, seq: int, previous: str, kind: str, *, actor: Actor, data: Any, at: datetime
) -> Event:
    """The event that follows the hash `previous`, not yet stored."""
    event = Event(chain=chain, seq=seq, kind=kind, actor=str(actor), at=at)
    envelope = {"format": FORMAT, **_columns(event), "previous": previous, "data": data}
    event.body = jsontext.canonical(envelope)
    event.hash = hash_of(event.body)
    event.tag = keys.tag_of(event.hash)
    return event


def is_genuine(event: Event) -> bool:
    """Whether Toolhub wrote this body. It says nothing of the other columns."""
    return event.tag == keys.tag_of(hash_of(event.body))


def append(
    chain: str, seq: int, previous: str, kind: str, *, actor: Actor, data: dict[str, Any]
) -> Event:
    """Write the event that follows the hash `previous`. The caller holds the chain's lock."""
    if not transaction.get_connection().in_atomic_block:
        raise RuntimeError("An event must be written in the transaction of its change.")
    event = build(chain, seq, previous, kind, actor=actor, data=data, at=timezone.now())
    statements.insert(event)
    return event


def log(chain: str, kind: str, /, *, actor: Actor, **data: Any) -> Event:
    """Record something that is not about one call, in the transaction that changes it."""
    end, _ = Chain.objects.select_for_update().get_or_create(name=chain)
    event = append(chain, end.length + 1, end.head, kind, actor=actor, data=data)
    Chain.objects.filter(name=chain).update(length=event.seq, head=event.hash)
    return event


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _columns(event: Event) -> dict[str, Any]:
    return {
        "chain": event.chain,
        "seq": event.seq,
        "kind": event.kind,
        "actor": event.actor,
        "at": timestamp(event.at),
    }
