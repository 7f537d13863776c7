"""Follow the link from a call of unknown outcome to the retry that a person submitted for it."""

from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls.models import Call
from toolhub.calls.status import UNFINISHED, WAITING, Status
from toolhub.calls.transitions import locked, transition

STANDS = Q(status__in=UNFINISHED) | Q(attempt__gt=F("returns"))
"""This matches a retry that has run, or still may."""


def standing_retry(call: Call) -> Call | None:
    """Return the call's retry that has run or still may, if it has one."""
    return call.retries.filter(STANDS).first()


def latest(call: Call) -> Call:
    """Return this call or, while its outcome is unknown, the retry that replaces it."""
    while call.status == Status.UNKNOWN and (retry := standing_retry(call)):
        call = retry
    return call


def repeated() -> QuerySet[Call, UUID]:
    """Return the ids of the calls whose retry has run and ended. Nobody need settle them."""
    ended = Call.objects.filter(STANDS, retry_of__isnull=False).exclude(status__in=UNFINISHED)
    return ended.values_list("retry_of", flat=True)


def cancel_waiting_retries(call: Call, *, actor: Actor) -> None:
    """Cancel the waiting retries of a `locked` call that turns out to have taken effect."""
    for retry_id in call.retries.values_list("id", flat=True):
        with locked(retry_id) as retry:
            if retry.status in WAITING:
                transition(
                    retry,
                    to=Status.CANCELLED,
                    actor=actor,
                    data={"cause": "the first call took effect"},
                    cancel_requested_at=timezone.now(),
                )
            cancel_waiting_retries(retry, actor=actor)  # It may have been lost and repeated too.
