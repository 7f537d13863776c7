"""Write the metrics in Prometheus's text format. docs/reference/monitoring.md lists them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Min, Q
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from approvals.figures import reading, summing
from approvals.figures.counts import SETTLED, Counts, Histogram, Timing
from approvals.models import Dimension
from toolhub.audit import sealing
from toolhub.calls import policies
from toolhub.calls.actions import unknown_outcomes
from toolhub.calls.deployment.workers import live_workers
from toolhub.calls.models import Call, Registration, RunBy
from toolhub.calls.status import UNFINISHED, Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each is also a bound of the stored buckets, so the counts are exact.
QUICK = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
SLOW = (5, 15, 30, 60, 120, 300, 900, 1800, 3600, 4 * 3600, 10 * 3600, 25 * 3600)

_HISTOGRAMS = [
    ("review_wait", Timing.WAITED, SLOW, "From submission to the deciding review."),
    ("start_wait", Timing.QUEUED, QUICK, "From being allowed to run to starting."),
    ("run", Timing.RAN, QUICK, "From starting to an outcome."),
]

# Each column tells since when a call has had that status.
_SINCE = {
    Status.PENDING: "held_at",
    Status.QUEUED: "expires_at",
    Status.RUNNING: "started_at",
    Status.UNKNOWN: "finished_at",
}


def text() -> bytes:
    return generate_latest(_Database())


class _Database(Collector):
    def collect(self) -> Iterator[Metric]:
        sums, waits = reading.ever(Dimension.TOOL), reading.ever(Dimension.WAITS)
        # A counter must be seen at 0, or Prometheus misses its first rise.
        names = {*sums, *Registration.objects.values_list("name", flat=True)}
        tools = {name: sums[name] + waits[name] for name in sorted(names)}
        yield from _open_calls()
        yield _outcomes(tools)
        yield from _durations(tools)
        yield from _installation()


def _open_calls() -> Iterator[Metric]:
    depth = GaugeMetricFamily("toolhub_calls", "Calls that have a status now.", labels=["status"])
    age = GaugeMetricFamily(
        "toolhub_oldest_call_seconds", "The longest that one has had it.", labels=["status"]
    )
    for status, column in _SINCE.items():
        is_unknown = status == Status.UNKNOWN
        calls = unknown_outcomes.unsettled() if is_unknown else Call.objects.filter(status=status)
        # It is no fault of Toolhub's if a caller never comes back to claim its call.
        timed = Q(run_by=RunBy.TOOLHUB) if status == Status.QUEUED else None
        found = calls.aggregate(count=Count("*"), first=Min(column, filter=timed))
        depth.add_metric([status.value], found["count"])
        age.add_metric([status.value], _seconds_since(status, found["first"]))
    yield from (depth, age)


def _seconds_since(status: Status, first: datetime | None) -> float:
    if first is None:
        return 0
    if status == Status.QUEUED:  # Its time to expire began when it became ready to start.
        first -= timedelta(seconds=settings.EXPIRY_SECONDS)
    return max(0, (timezone.now() - first).total_seconds())


def _outcomes(tools: dict[str, Counts]) -> Metric:
    finished = CounterMetricFamily(
        "toolhub_calls_finished", "Calls that have reached an outcome.", labels=["tool", "status"]
    )
    outcomes = [status for status in Status.values if status not in UNFINISHED]
    for tool, counts in tools.items():
        for status in outcomes:
            # A settled call stays counted as unknown too, because a counter may never fall.
            settled = counts[SETTLED] if status == Status.UNKNOWN else 0
            finished.add_metric([tool, status], counts[status] + settled)
    return finished


def _durations(tools: dict[str, Counts]) -> Iterator[Metric]:
    for name, timing, bounds, meaning in _HISTOGRAMS:
        family = HistogramMetricFamily(f"toolhub_{name}_seconds", meaning, labels=["tool"])
        for tool, counts in tools.items():
            if (found := Histogram(counts, timing)).count:
                buckets = [(str(float(bound)), found.within(bound)) for bound in bounds]
                family.add_metric([tool], [*buckets, ("+Inf", found.count)], found.seconds)
        yield family


def _installation() -> Iterator[Metric]:
    sizes = list(live_workers().values_list("concurrency", flat=True))
    for name, meaning, value in [
        ("workers", "Workers that are alive.", len(sizes)),
        ("worker_processes", "How many calls they can run at once.", sum(sizes)),
        ("paused", "1 while no call may start.", policies.in_force().is_paused),
        ("sealing_lag_seconds", "The age of the oldest unsealed event.", sealing.lag_seconds()),
        ("summing_lag_seconds", "How far the counters are behind.", summing.lag_seconds()),
    ]:
        yield GaugeMetricFamily(f"toolhub_{name}", meaning, value)
