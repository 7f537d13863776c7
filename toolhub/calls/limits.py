"""The running totals behind rules' limits."""

import math
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal

from django.db.models import F, Sum
from django.utils import timezone

from toolhub.calls.models import Call, Tally
from toolhub.calls.status import UNFINISHED
from toolhub.policy.evaluation import Match

_LARGEST = Decimal(10) ** 100


def millionths(amount: Decimal | int) -> float:
    """Rounded up, so that no amount is too small to count."""
    return float(math.ceil(min(amount, _LARGEST) * 1_000_000))


def passes(match: Match, total: float) -> bool:
    """Whether this call would take a total, in millionths, above its rule's limit."""
    limit = match.rule.limit
    assert limit is not None and match.amount is not None
    most = limit.count if limit.over is None else limit.over
    return total + millionths(match.amount) > millionths(most or 0)


def is_over(call: Call, match: Match) -> bool:
    """Adds up the window's calls that were counted before this one, bar those that never ran."""
    limit = match.rule.limit
    assert limit is not None
    meter = Tally.objects.filter(meter=match.rule.meter)
    others = meter.filter(at__gt=timezone.now() - limit.window)
    if own := meter.filter(call=call.id).first():  # A sample call has none.
        others = others.filter(id__lt=own.id)
    if limit.per == "agent":
        others = others.filter(agent=call.agent_id)
    counted = others.filter(call__status__in=UNFINISHED) | others.filter(
        call__attempt__gt=F("call__returns")
    )
    return passes(match, counted.aggregate(total=Sum("millionths"))["total"] or 0)


def tallies(call: Call, matches: Iterable[Match], at: datetime) -> list[Tally]:
    amounts = {
        match.rule.meter: match.amount
        for match in matches
        if match.rule.limit and match.amount is not None
    }
    return [
        Tally(
            meter=meter,
            call_id=call.id,
            agent_id=call.agent_id,
            at=at,
            millionths=millionths(amount),
        )
        for meter, amount in amounts.items()
    ]
