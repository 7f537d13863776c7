"""Reading the sums."""

from collections import Counter, defaultdict
from datetime import datetime

from django.db.models import Q, QuerySet

from approvals.figures import blocks
from approvals.figures.counts import Counts
from approvals.models import Dimension, Sum


def between(dimension: Dimension, since: datetime, until: datetime) -> dict[str, Counts]:
    """By name, the counts of the finished calls submitted from one quarter-hour to another."""
    wanted = Q(pk__in=[])
    for run in blocks.covering(int(since.timestamp()), int(until.timestamp())):
        wanted |= Q(dimension=dimension, span=run.step, start__gte=run.start, start__lt=run.stop)
    return _by_name(Sum.objects.filter(wanted))


def ever(dimension: Dimension) -> dict[str, Counts]:
    return _by_name(Sum.objects.filter(dimension=dimension, span=blocks.ALL_TIME))


def _by_name(sums: QuerySet[Sum]) -> dict[str, Counts]:
    found: dict[str, Counts] = defaultdict(Counter)
    for name, counts in sums.values_list("name", "counts"):
        found[name].update(counts)
    return found
