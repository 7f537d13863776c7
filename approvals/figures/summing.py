"""The job that adds finished calls to the sums, outside the calls' own transactions.

`Call.summed_as` changes in the transaction that changes the sums, so each call counts exactly
once, however late it finishes and however many servers run this.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from approvals.figures import blocks
from approvals.figures.contributions import Finished, contributions
from approvals.figures.counts import Counts
from approvals.models import Dimension, Sum
from toolhub.calls.models import Call

BATCH = 1000

_Place = tuple[str, int, int, str]
_PLACE = ("dimension", "span", "start", "name")


def unsummed() -> QuerySet[Call]:
    """Keep the order: without it PostgreSQL scans the table, instead of `call_unsummed`."""
    finished = Call.objects.filter(finished_at__isnull=False)
    return finished.exclude(summed_as=F("status")).order_by("finished_at")


def lag_seconds() -> float:
    """How long the oldest finished call that is not in the sums has been finished."""
    oldest = unsummed().values_list("finished_at", flat=True).first()
    return max(0, (timezone.now() - oldest).total_seconds()) if oldest else 0


def sum_up(batch: int = BATCH) -> int:
    """Do one bounded round. Gives how many calls it found to add."""
    rows = unsummed().annotate(agent_name=F("agent__name")).values_list(*Finished._fields)
    calls = [Finished(*row) for row in rows[:batch]]
    if not calls:
        return 0
    additions = _additions(calls)  # Before the transaction, which on SQLite holds up every writer.
    with transaction.atomic():
        _take_turns()
        if _mark(calls):
            _add(additions)
        else:
            transaction.set_rollback(True)
    return len(calls)


def catch_up() -> None:
    """Add every finished call now, as after loading history in bulk."""
    while sum_up(10 * BATCH):
        pass


def _additions(calls: Sequence[Finished]) -> dict[_Place, Counts]:
    quarters: dict[tuple[str, str, int], Counts] = defaultdict(Counter)
    for call, parts in contributions(calls):
        quarter = int(call.created_at.timestamp()) // blocks.QUARTER * blocks.QUARTER
        for dimension, name, counts in parts:
            quarters[dimension.value, name, quarter].update(counts)
    additions: dict[_Place, Counts] = defaultdict(Counter)
    for (kind, name, quarter), counts in quarters.items():
        is_by_period = kind != Dimension.WAITS
        for span, start in blocks.containing(quarter) if is_by_period else [(blocks.ALL_TIME, 0)]:
            additions[kind, span, start, name].update(counts)
    return additions


def _take_turns() -> None:
    """The sum of everything is the lock on all sums."""
    sums = Sum.objects.select_for_update()
    sums.get_or_create(dimension=Dimension.ALL, span=blocks.ALL_TIME, start=0, name="")


def _mark(calls: Sequence[Finished]) -> bool:
    """False if one is locked, or another server has added it. One settled since stays owed."""
    moves: dict[tuple[str, str], list[UUID]] = defaultdict(list)
    for call in calls:
        moves[call.summed_as, call.status].append(call.id)
    # It waits for no call: retention also holds many at once, and the two could deadlock.
    free = Call.objects.select_for_update(no_key=True, skip_locked=True).values("id")
    return all(
        Call.objects.filter(id__in=free.filter(id__in=ids, summed_as=before)).update(summed_as=to)
        == len(ids)
        for (before, to), ids in moves.items()
    )


def _add(additions: dict[_Place, Counts]) -> None:
    starts = defaultdict(set)
    for dimension, span, start, _ in additions:
        starts[dimension, span].add(start)
    for (dimension, span), some in starts.items():
        stored = Sum.objects.filter(dimension=dimension, span=span, start__in=some)
        for start, name, counts in stored.values_list("start", "name", "counts"):
            if (place := (dimension, span, start, name)) in additions:
                additions[place].update(counts)
    rows = [
        Sum(**dict(zip(_PLACE, place, strict=True)), counts=dict(+counts))
        for place, counts in additions.items()
    ]
    Sum.objects.bulk_create(
        rows, BATCH, update_conflicts=True, unique_fields=_PLACE, update_fields=["counts"]
    )
