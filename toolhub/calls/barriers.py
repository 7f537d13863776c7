"""The order in which a batch's calls start."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Min

from toolhub.calls import hints
from toolhub.calls.models import Batch, BatchEntry, Call
from toolhub.calls.status import UNFINISHED, Status


def is_behind_one(call: Call) -> bool:
    """Whether an earlier stage of the call's batch has yet to end."""
    return bool(call.batch_id and call.stage and _current_stage(call.batch_id) < call.stage)


def take_turn(call: Call) -> bool:
    """Whether a `locked`, queued call may start, as far as its batch goes."""
    if call.batch_id is None:
        return True
    if is_behind_one(call):
        return False
    # Claims within one batch take turns, so that the count below stays true until the commit.
    Batch.objects.select_for_update(no_key=True).get(id=call.batch_id)
    running = Call.objects.filter(batch=call.batch_id, status=Status.RUNNING).count()
    return bool(running < settings.BATCH_CONCURRENCY)


def advance_after_commit(batch_id: UUID) -> None:
    """Tell the workers of the calls whose turn may have come.

    After the commit, because two calls that end together would each see the other still running.
    """

    def advance() -> None:
        due = Call.objects.filter(
            batch=batch_id, status=Status.QUEUED, stage=_current_stage(batch_id)
        )
        for call in due.order_by("id")[: settings.BATCH_CONCURRENCY]:
            hints.dispatch(call)

    transaction.on_commit(advance, robust=True)


def _current_stage(batch_id: UUID) -> int:
    unfinished = BatchEntry.objects.filter(batch=batch_id, call__status__in=UNFINISHED)
    return unfinished.aggregate(stage=Min("stage"))["stage"] or 0
