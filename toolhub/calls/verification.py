"""Checking the record, and that each call still says what its events say."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from toolhub.audit.events import check_chain
from toolhub.audit.models import Chain, Event
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.crypto import salted_hash
from toolhub.calls.models import Call, Decision

_CALLS_AT_ONCE = 200


def verify() -> Iterator[int]:
    """Check everything, yielding counts of events as it goes. Raises `BrokenRecord`."""
    for chain in Chain.objects.all():
        events = Event.objects.filter(chain=chain.name, seq__lte=chain.length).order_by("seq")
        check_chain(chain.name, events.iterator(), chain.length, chain.head)
        yield chain.length
    calls = Call.objects.select_related("agent").order_by("id").iterator()
    while some := list(islice(calls, _CALLS_AT_ONCE)):
        by_chain = defaultdict(list)
        for event in Event.objects.filter(chain__in=[call.chain for call in some]).order_by("seq"):
            by_chain[event.chain].append(event)
        for call in some:
            _check_call(call, [one for one in by_chain[call.chain] if one.seq <= call.revision])
        yield sum(call.revision for call in some)


def _check_call(call: Call, events: list[Event]) -> None:
    check_chain(call.chain, events, call.revision, call.head)
    said = {"agent": events[0].actor, **{k: v for event in events for k, v in event.data.items()}}
    stored = {
        "agent": str(call.agent.actor),
        "tool": call.tool,
        "version": call.version_id,
        "status": call.status,
        "digest": call.digest,
        "attempt": call.attempt,
        "requirements": call.requirements,
        "grant": call.grant_id,
    }
    for name, value in stored.items():
        if said[name] != value:
            raise BrokenRecord(f"{call.chain}: its {name} is not what its events say")
    digests = {
        (event.seq, kind): digest
        for event in events
        for kind, digest in event.data["payloads"].items()
    }
    found = {(one.seq, one.kind): salted_hash(call.salt, one.kind, one.text) for one in call.stored}
    if differing := sorted(key for key, _ in digests.items() ^ found.items()):
        seq, kind = differing[0]
        raise BrokenRecord(f"{call.chain}: its {kind} does not match event {seq}")
    _check_decisions(call, events)


def _check_decisions(call: Call, events: list[Event]) -> None:
    said = [
        (event.seq, event.actor, event.data["decision"], event.data["digest"], event.data["groups"])
        for event in events
        if "decision" in event.data
    ]
    decisions = Decision.objects.filter(call=call, seq__lte=call.revision).order_by("seq")
    stored = [
        (one.seq, str(one.reviewer.actor), one.decision, one.digest, one.groups)
        for one in decisions.select_related("reviewer")
    ]
    if said != stored:
        raise BrokenRecord(f"{call.chain}: its decisions are not what its events say")
