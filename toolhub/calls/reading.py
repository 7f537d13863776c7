"""Loading many calls at once, in a fixed number of queries and bounded memory."""

from collections.abc import Iterable, Sequence

from django.db.models import Q

from toolhub.calls.models import Batch, BatchEntry, Call, Decision, Kind, Payload

LARGEST_RESULT_IN_A_LIST = 64 * 1024


def preload(
    calls: Sequence[Call], *, kinds: Iterable[Kind] = Kind, large_results: bool = False
) -> None:
    """Fill in `stored` and `votes`, for showing. Large results are left out unless asked for."""
    by_id = {call.id: call for call in calls}
    for call in by_id.values():
        call.stored, call.votes = [], []
    shown = set(kinds) - {Kind.SEALED, Kind.TRACEBACK, Kind.LATE}
    payloads = Payload.objects.filter(call__in=list(by_id), kind__in=shown)
    if not large_results:
        payloads = payloads.exclude(Q(kind=Kind.RESULT, size__gt=LARGEST_RESULT_IN_A_LIST))
    for payload in payloads.order_by("seq"):
        if payload.seq <= by_id[payload.call_id].revision:
            by_id[payload.call_id].stored.append(payload)
    reviewed = [call.id for call in calls if call.reviewed]
    decisions = Decision.objects.filter(call__in=reviewed).select_related("reviewer")
    for decision in decisions.order_by("seq"):
        if decision.seq <= by_id[decision.call_id].revision:
            by_id[decision.call_id].votes.append(decision)


def entries_of(batch: Batch) -> list[BatchEntry]:
    """A batch's entries in order, with their calls loaded in full."""
    entries = list(batch.entries.select_related("call__agent"))
    calls = {entry.call.id: entry.call for entry in entries if entry.call}
    preload(list(calls.values()), large_results=True)
    for entry in entries:
        if entry.call_id:  # Two entries can share a call, through their tool's idempotency key.
            entry.call = calls[entry.call_id]
    return entries
