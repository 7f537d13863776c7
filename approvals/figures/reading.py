"""Reading the sums."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from approvals.figures import blocks
from approvals.figures.counts import Counts
from approvals.models import Dimension, Sum


def between(dimension: Dimension, since: datetime, until: datetime) -> dict[str, Counts]:
    """By name, the counts of the finished calls submitted from one quarter-hour to another."""
    sums = Sum.objects.filter(dimension=dimension).values_list("name", "counts")
    # A union, because with OR a planner may use only the start of the index.
    runs = [
        sums.filter(span=run.step, start__gte=run.start, start__lt=run.stop)
        for run in blocks.covering(int(since.timestamp()), int(until.timestamp()))
    ]
    return _by_name(sums.none().union(*runs, all=True))


def ever(dimension: Dimension) -> dict[str, Counts]:
    sums = Sum.objects.filter(dimension=dimension, span=blocks.ALL_TIME)
    return _by_name(sums.values_list("name", "counts"))


def _by_name(sums: Iterable[tuple[str, dict[str, int]]]) -> dict[str, Counts]:
    found: dict[str, Counts] = defaultdict(Counter)
    for name, counts in sums:
        found[name].update(counts)
    return found
