"""How the record stands. Nothing here is taken on the database's word alone."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from toolhub.audit import events, sealing
from toolhub.audit.models import Event, Verification
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls import verifier

SHOWN = 10
_LATE_SECONDS = 30


@dataclass(frozen=True)
class Entry:
    kind: str
    at: datetime
    by: str
    data: dict[str, Any]


def seal() -> dict[str, Any]:
    is_late = sealing.lag_seconds() > _LATE_SECONDS
    facts: dict[str, Any] = {"waiting": sealing.unsealed().count(), "is_late": is_late}
    try:
        head = sealing.checked_head()
    except BrokenRecord as error:
        return {**facts, "obstacle": str(error)}
    facts["key"] = head.signer.public_key
    if head.checkpoint:
        says = head.checkpoint.says
        at = datetime.fromisoformat(says["at"])
        facts |= {"at": at, "number": says["number"], "size": says["size"]}
    return facts


def under_way() -> dict[str, Any]:
    asked = Verification.objects.first()
    if asked and verifier.was_interrupted(asked):
        return {"interrupted": asked}
    return {"running": asked}


def verifications() -> list[Entry]:
    return _latest(events.VERIFICATIONS)


def custody() -> list[Entry]:
    """Changes of key, and losses that an operator accepted."""
    return _latest(events.CONFIGURATION, kind__in=["signing_key_rotated", "loss_accepted"])


def _latest(chain: str, **fitting: Any) -> list[Entry]:
    rows = Event.objects.filter(chain=chain, **fitting).order_by("-seq")[:SHOWN]
    bodies = [json.loads(one.body) for one in rows if events.is_genuine(one)]
    return [
        Entry(
            one["kind"],
            datetime.fromisoformat(one["at"]),
            one["actor"].partition(":")[2],
            one["data"],
        )
        for one in sorted(bodies, key=lambda one: -one["seq"])
        if one["chain"] == chain
    ]
