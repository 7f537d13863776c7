"""Keep the running totals that rules' limits are compared with."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from django.db.models import Exists, F, OuterRef, Q, Sum
from django.utils import timezone

from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Call, Tally
from toolhub.calls.status import UNFINISHED
from toolhub.policy.evaluation import Match, millionths

RULE_DIGITS = 32
"""This many digits at the start of a meter tell its rule."""


def meter_of(match: Match) -> str:
    """Return the meter that a call adds to. Each `per` value has its own, under a keyed hash."""
    meter = match.rule.meter
    if not match.per:
        return meter
    return meter[:RULE_DIGITS] + keyed_hash("limit", [meter, match.per])[RULE_DIGITS:]


def exceeded_by(call: Call, matches: Iterable[Match]) -> Callable[[Match], bool]:
    """Return a function that says, for each of these matches, whether the call exceeds its limit.

    It takes one query for each kind of window, however many rules there are.
    """
    meters = defaultdict(set)
    for match in matches:
        if limit := match.rule.limit:
            meters[limit.window, limit.per].add(meter_of(match))
    totals = {kind: _totals(call, *kind, some) for kind, some in meters.items()}

    def is_over(match: Match) -> bool:
        limit = match.rule.limit
        assert limit is not None
        return match.exceeds_limit(totals[limit.window, limit.per].get(meter_of(match), 0))

    return is_over


def _totals(call: Call, window: timedelta, per: str, meters: set[str]) -> dict[str, float]:
    """Add up the window's calls that were counted before this one, except those that never ran."""
    own = Tally.objects.filter(call=call.id, meter=OuterRef("meter"), id__lte=OuterRef("id"))
    others = Tally.objects.filter(~Exists(own), meter__in=meters, at__gt=timezone.now() - window)
    if per == "agent":
        others = others.filter(agent=call.agent_id)
    counted = others.filter(
        Q(call__status__in=UNFINISHED) | Q(call__attempt__gt=F("call__returns"))
    )
    return dict(counted.values_list("meter").annotate(Sum("millionths")))


def tallies(call: Call, matches: Iterable[Match], at: datetime) -> list[Tally]:
    amounts = {
        meter_of(match): match.amount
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
