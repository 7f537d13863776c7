"""Checking every call against its events, a range of ids at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import F, QuerySet, TextField
from django.db.models.functions import Cast

from toolhub.audit import chains, cores, keys
from toolhub.audit.signatures import BrokenRecord, salted_hash
from toolhub.audit.snapshot import grouped_rows, plain_rows, snapshot, streamed_rows
from toolhub.calls.agreement import DECISION_COLUMNS, Digest, StoredCall, check_call
from toolhub.calls.models import Call, Decision, Payload

CALLS_AT_ONCE = 1000
PAYLOADS_AT_ONCE = 100  # Each may be megabytes.
WORTH_SPREADING = 20_000

_KEY, _CALL_KEY = Cast("id", TextField()), Cast("call", TextField())
_INCOMPLETE = "a call has no events, or no agent"


class Range(NamedTuple):
    """Some calls as the caller's snapshot has them."""

    after: str
    last: str
    calls: int
    events: int


def check_calls() -> Iterator[int]:
    """Yields counts of events that add up to what the calls say they have in this snapshot.

    Other processes may see a call later in its life. It then had those events, and more.
    """
    total, checked = Call.objects.count(), 0
    each = cores.spread if total >= WORTH_SPREADING else map
    for done in each(_check, _ranges()):
        checked += done.calls
        yield done.events
    if checked != total:
        raise BrokenRecord(_INCOMPLETE)


def _ranges() -> Iterator[Range]:
    after, ordered = str(UUID(int=0)), Call.objects.order_by("id").values_list(_KEY, "revision")
    while page := plain_rows(ordered.filter(id__gt=after)[:CALLS_AT_ONCE]):
        if (last := _id_of(page[-1][0])) <= after:
            raise BrokenRecord(f"call:{last}: it is there twice")
        yield Range(after, last, len(page), sum(revision for _, revision in page))
        after = last


def _check(some: Range) -> Range:
    named = Call.objects.annotate(key=_KEY, agent_name=F("agent__name")).order_by("id")
    own = named.filter(id__gt=some.after, id__lte=some.last).values_list(*StoredCall._fields)
    within = {"call__gt": some.after, "call__lte": some.last}
    votes = Decision.objects.filter(**within).order_by("call", "seq")
    with snapshot():
        calls = list(map(StoredCall._make, plain_rows(own)))
        names = [f"call:{_id_of(call.key)}" for call in calls]
        rows = chains.rows_of(names)
        decisions = grouped_rows(votes.values_list(_CALL_KEY, *DECISION_COLUMNS))
        payloads = _digests(Payload.objects.filter(**within), calls)
    before, tag_of = "", keys.tagger_for(settings.SECRET_KEY)
    for call, name in zip(calls, names, strict=True):
        if name <= before:
            raise BrokenRecord(f"{name}: it is there twice")
        before = name
        bodies = list(chains.walk(name, rows[name], call.revision, call.head, tag_of))
        check_call(call, bodies, payloads[call.key], decisions[call.key])
    if len(calls) < some.calls:
        raise BrokenRecord(_INCOMPLETE)
    return some


def _id_of(key: str) -> str:
    """SQLite keeps a UUID without its dashes."""
    if len(key) != 32:
        return key
    return f"{key[:8]}-{key[8:12]}-{key[12:16]}-{key[16:20]}-{key[20:]}"


def _digests(payloads: QuerySet[Payload], calls: list[StoredCall]) -> dict[str, list[Digest]]:
    salts = {call.key: call.salt for call in calls}
    found = defaultdict(list)
    rows = payloads.values_list(_CALL_KEY, "seq", "kind", "size", "text")
    with streamed_rows(rows, PAYLOADS_AT_ONCE) as stream:
        for key, seq, kind, size, text in stream:
            digest = salted_hash(salts.get(key, ""), kind, text) if size == len(text) else ""
            found[key].append((seq, kind, digest))
    return found
