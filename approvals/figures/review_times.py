"""Note when a reviewer first opened a call, and when they decided it. This writes no event."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from agents.models import Person
from approvals.models import Opening
from toolhub.calls.models import Call


def note_opening(call: Call, reviewer: Person) -> None:
    """Note that the reviewer has opened the call. Only the first time counts."""
    Opening.objects.get_or_create(
        call=call, reviewer=reviewer, defaults={"opened_at": timezone.now()}
    )


@contextmanager
def deciding(call: Call, reviewer: Person) -> Iterator[None]:
    """Stop the reviewer's clock, unless what they do inside is refused.

    It stops first, because the call may be summed as soon as the decision commits.
    """
    opening = Opening.objects.filter(call=call, reviewer=reviewer)
    has_stopped = opening.filter(decided_at=None).update(decided_at=timezone.now())
    try:
        yield
    except Exception:
        if has_stopped:
            opening.update(decided_at=None)
        raise
