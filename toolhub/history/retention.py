"""Erase old calls, on command or in the background if `TOOLHUB_RETENTION_DAYS` is set."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from toolhub.audit.actors import SWEEP, Actor
from toolhub.calls import hooks
from toolhub.calls.actions import batch_events, manual_retries
from toolhub.calls.models import Call
from toolhub.calls.status import UNFINISHED, Status
from toolhub.history import erasure

CALLS_A_TRANSACTION = 20
ROUND_SECONDS = 3600


def cutoff(days: float) -> datetime:
    return timezone.now() - timedelta(days=days)


def ended_before(moment: datetime) -> QuerySet[Call]:
    """Return the calls left to erase. An unknown outcome is kept until settled or repeated."""
    old = Call.objects.filter(erased_at=None, finished_at__lt=moment)
    is_dealt_with = (
        ~Q(status=Status.UNKNOWN) | Q(id__in=manual_retries.repeated()) | Q(outcome_optional=True)
    )
    return old.filter(is_dealt_with).exclude(status__in=UNFINISHED)


def erase_before(moment: datetime, *, actor: Actor) -> Iterator[int]:
    """Erase in short transactions, so that calls go on meanwhile. Yields how many each erased."""
    last = UUID(int=0)
    left = ended_before(moment).order_by("id")
    while ids := list(left.filter(id__gt=last).values_list("id", flat=True)[:CALLS_A_TRANSACTION]):
        with transaction.atomic():
            calls = list(left.filter(id__in=ids).select_for_update(no_key=True))
            # Rejected calls come last, as each erases its repeats, which may be among these.
            for call in sorted(calls, key=lambda call: call.status == Status.REJECTED):
                erasure.erase(call, "retention", actor=actor)
        last = ids[-1]
        yield len(calls)
    invalid = batch_events.unerased_problems().filter(batch__created_at__lt=moment)
    batches = set(invalid.values_list("batch", flat=True))
    for batch_id in batches:
        batch_events.erase_problems(batch_id, actor=actor)
    others = len(batches) + sum(erase(moment, actor) for erase in hooks.erase_older_than)
    if _erase_leftovers(actor) or last.int or others:
        erasure.overwrite_files()


def _erase_leftovers(actor: Actor) -> int:
    return sum(erasure.erase_repeats(call, actor=actor) for call in erasure.erased_with_repeats())


class Retention:
    """The job that erases by age. It sleeps as long as it works, so that calls are not slowed."""

    def __init__(self) -> None:
        self._next_round = 0.0
        self._has_tidied = False

    def __call__(self) -> None:
        if not self._has_tidied and _erase_leftovers(SWEEP):
            erasure.overwrite_files()
        self._has_tidied = True
        if not settings.RETENTION_DAYS or time.monotonic() < self._next_round:
            return
        began = time.monotonic()
        for _ in erase_before(cutoff(settings.RETENTION_DAYS), actor=SWEEP):
            time.sleep(min(time.monotonic() - began, 1))
            began = time.monotonic()
        self._next_round = time.monotonic() + ROUND_SECONDS
