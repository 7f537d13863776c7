"""Name the account that a wrong password counts against, and find who is locked out."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from axes.models import AccessAttempt
from axes.utils import reset
from django.conf import settings
from django.db.models import Max, Sum
from django.http import HttpRequest
from django.utils import timezone

from agents.models import Person
from toolhub.calls.crypto import keyed_hash


def lockout_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    return _counted_as((credentials or {}).get("username") or request.POST.get("username", ""))


def _counted_as(name: object) -> str:
    """Hash a name however it is typed, since people sometimes type a password in its place."""
    return keyed_hash("lock-out", str(name).strip().lower())


def end_lockout(person: Person) -> None:
    reset(username=_counted_as(person.name))


def lockouts(people: Iterable[Person]) -> dict[Person, dict[str, datetime]]:
    """Return who is locked out now, from which addresses, and until when at the latest."""
    named, span = {_counted_as(one.name): one for one in people}, settings.AXES_COOLOFF_TIME
    counts = (
        AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - span)
        .values_list("username", "ip_address")
        .annotate(last=Max("attempt_time"), failures=Sum("failures_since_start"))
        .filter(failures__gte=settings.AXES_FAILURE_LIMIT)
    )
    found: dict[Person, dict[str, datetime]] = defaultdict(dict)
    for name, address, last, _ in counts.order_by("ip_address"):
        if name in named:
            found[named[name]][address or "an unknown address"] = last + span
    return dict(found)
