"""Flatten calls and events into rows, for exports and for programs that follow the record."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from toolhub.audit.events import timestamp
from toolhub.audit.models import Event
from toolhub.calls import damaged_payloads, preloading
from toolhub.calls.damaged_payloads import Piece
from toolhub.calls.models import Call, Decision, Kind
from toolhub.history.event_search import call_id_of
from toolhub.history.reviews import editors_of

Record = dict[str, Any]

_CALL_CONTENT = (Kind.ARGUMENTS, Kind.REASON, Kind.CONTEXT, Kind.RESULT, Kind.ERROR)
_SHOWN = set(Kind) - {Kind.ENCRYPTED, Kind.TRACEBACK}

CALL_FIELDS = (
    *("id", "created_at", "agent", "tool", "status", "rules", "decisions"),
    *map(str, _CALL_CONTENT),
    *("result_truncated", "digest", "tool_version", "batch", "retry_of"),
    *("started_at", "finished_at", "erased_at"),
    *("reviewers", "approved_by", "rejected_by", "edited_by", "damaged", "run_by"),
)
EVENT_FIELDS = (
    *("position", "at", "kind", "actor", "call", "agent", "tool", "status"),
    *("content", "data", "chain", "seq", "previous", "hash", "damaged"),
)


def _whole(call: Call, pieces: list[Piece]) -> list[Piece]:
    """Return the payloads in full. Large ones are read one call at a time, to bound memory."""
    if all(one.size <= damaged_payloads.SMALL for one in pieces):
        return pieces
    places = {(one.seq, one.kind) for one in pieces}
    again = damaged_payloads.check([call], largest=None)[call.id]
    return [one for one in again if (one.seq, one.kind) in places]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def of_calls(calls: Sequence[Call]) -> Iterator[Record]:
    preloading.preload(calls, kinds=[])
    pieces, editors = (
        damaged_payloads.check(calls),
        editors_of(call.id for call in calls if call.edited),
    )
    for call in calls:
        own = _whole(call, [one for one in pieces[call.id] if one.kind in _SHOWN])
        latest = {one.kind: one for one in own}
        comments = {one.seq: one for one in own if one.kind == Kind.COMMENT}
        decisions = [
            {
                "decision": vote.decision,
                "reviewer": vote.reviewer.name,
                "groups": vote.groups,
                "comment": json.loads(comments[vote.seq].text) if vote.seq in comments else None,
                "digest": vote.digest,
                "lapsed": vote.lapsed,
                "created_at": timestamp(vote.created_at),
            }
            for vote in call.votes
        ]
        standing = [(vote.decision, vote.reviewer.name) for vote in call.votes if not vote.lapsed]
        values: Record = {
            **{
                kind.value: json.loads(latest[kind].text) if kind in latest else None
                for kind in _CALL_CONTENT
            },
            "agent": call.agent.name,
            "decisions": decisions,
            "tool_version": call.version_id,
            "batch": call.batch_id,
            "retry_of": call.retry_of_id,
            "reviewers": _listed([*(vote.reviewer.name for vote in call.votes), *editors[call.id]]),
            "approved_by": _listed(name for said, name in standing if said == Decision.APPROVE),
            "rejected_by": _listed(name for said, name in standing if said == Decision.REJECT),
            "edited_by": _listed(editors[call.id]),
            "damaged": _listed(call.damaged),
        }
        yield {
            name: _plain(values[name] if name in values else getattr(call, name))
            for name in CALL_FIELDS
        }


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return timestamp(value)
    return str(value) if isinstance(value, UUID) else value


def of_events(events: Sequence[Event], *, largest: float = float("inf")) -> Iterator[Record]:
    """Yield a row for each event, leaving out content of more than `largest` characters."""
    call_ids = {one for event in events if (one := call_id_of(event.chain))}
    calls = Call.objects.select_related("agent").in_bulk(call_ids)
    pieces = damaged_payloads.check(list(calls.values()))
    for event in events:
        call_id, body = call_id_of(event.chain), json.loads(event.body)
        data = body["data"]
        agent, tool, own, damaged = data.get("agent"), data.get("tool"), [], list[str]()
        if call := call_id and calls.get(call_id):
            shown = (one for one in pieces[call.id] if one.kind in _SHOWN and one.size <= largest)
            own = _whole(call, [one for one in shown if one.seq == event.seq])
            agent, tool, damaged = call.agent.name, call.tool, list(call.damaged)
        yield {
            "position": event.position,
            "at": timestamp(event.at),
            "kind": event.kind,
            "actor": event.actor,
            "call": _plain(call_id),
            "agent": agent,
            "tool": tool,
            "status": data.get("status") if call_id else None,
            "content": {one.kind: json.loads(one.text) for one in own},
            "data": data,
            "chain": event.chain,
            "seq": event.seq,
            "previous": body["previous"],
            "hash": event.hash,
            "damaged": _listed(kind for kind in damaged if kind in data.get("payloads", {})),
        }
