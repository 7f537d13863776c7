"""Gather the figures that the overview shows for one period."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from django.db.models import Case, Count, When
from django.utils.functional import cached_property

from agents.identity.access import visible_calls
from agents.models import Person
from approvals.dashboard.overview import charts
from approvals.dashboard.overview.charts import Entry, Part
from approvals.dashboard.overview.periods import Period, Stretch
from approvals.figures import reading
from approvals.figures.counts import Counts, Histogram, Timing, total
from approvals.models import Dimension
from toolhub.calls.status import UNFINISHED, Status
from toolhub.display import counted
from toolhub.history.reviews import DECIDED

# These run from the foot of a column to its top. Every status is in one.
OUTCOMES: dict[str, tuple[str, tuple[Status, ...]]] = {
    "done": ("Succeeded", (Status.SUCCEEDED,)),
    "refused": ("Rejected or denied", (Status.REJECTED, Status.DENIED)),
    "dropped": ("Expired or cancelled", (Status.EXPIRED, Status.CANCELLED)),
    "broken": ("Failed or timed out", (Status.FAILED, Status.TIMED_OUT)),
    "doubtful": ("Unknown", (Status.UNKNOWN,)),
    "open": ("Unfinished", UNFINISHED),
}


@dataclass(frozen=True)
class Calls:
    """This counts the calls of one stretch of time, and perhaps of one tool or agent."""

    counts: Counts
    stretch: Stretch
    filters: dict[str, str]

    @property
    def name(self) -> str:
        return "".join(self.filters.values())

    @cached_property
    def number(self) -> int:
        return total(self.counts, Status.values)

    @property
    def url(self) -> str:
        return self.stretch.calls(**self.filters)

    @cached_property
    def outcomes(self) -> dict[str, Part]:
        parts = {}
        for tone, (label, statuses) in OUTCOMES.items():
            number = total(self.counts, statuses)
            url = self.stretch.calls(**self.filters, status=",".join(statuses))
            parts[tone] = Part(tone, label, number, f"{number:,}", url)
        return parts

    @property
    def failures(self) -> int:
        return total(self.counts, OUTCOMES["broken"][1])

    @property
    def failure_rate(self) -> str:
        """Return the share of failures among the calls that ran to a known end."""
        return charts.share(self.failures, self.failures + self.counts[Status.SUCCEEDED])

    @cached_property
    def ran(self) -> Histogram:
        return Histogram(self.counts, Timing.RAN)

    @cached_property
    def waited(self) -> Histogram:
        return Histogram(self.counts, Timing.WAITED)


class Activity:
    def __init__(self, period: Period, viewer: Person) -> None:
        whole, between = period.whole, partial(reading.between, sums=reading.visible_sums(viewer))
        steps = [between(Dimension.ALL, one.since, one.until)[""] for one in period.steps]
        tools = between(Dimension.TOOL, whole.since, whole.until)
        agents = between(Dimension.AGENT, whole.since, whole.until)
        for step, tool, agent, status, number in _unfinished(period, viewer):
            for counts in steps[step], tools[tool], agents[agent]:
                counts[status] += number
        self.steps = [Calls(*pair, {}) for pair in zip(steps, period.steps, strict=True)]
        self.all = Calls(sum(steps, Counter()), whole, {})
        self.tools = sorted(
            (Calls(counts, whole, {"tool": name}) for name, counts in tools.items()),
            key=lambda one: (-one.failures - one.counts[Status.UNKNOWN], -one.number, one.name),
        )
        self.agents = sorted(
            (Calls(counts, whole, {"agent": name}) for name, counts in agents.items()),
            key=lambda one: (-one.number, one.name),
        )

    @property
    def most_by_a_tool(self) -> int:
        return max(tool.number for tool in self.tools)

    @property
    def volume(self) -> charts.Chart:
        return charts.of_counts([_volume(step) for step in self.steps])

    @property
    def waiting(self) -> charts.Chart:
        return charts.of_durations([_waiting(step) for step in self.steps])


def _unfinished(period: Period, viewer: Person) -> Iterable[tuple[int, str, str, str, int]]:
    """Count the period's unfinished calls, which the sums leave out."""
    whole = period.whole
    steps = [When(created_at__lt=one.until, then=index) for index, one in enumerate(period.steps)]
    calls = visible_calls(viewer).filter(
        status__in=UNFINISHED, created_at__gte=whole.since, created_at__lt=whole.until
    )
    groups = calls.annotate(step=Case(*steps)).values_list("step", "tool", "agent__name", "status")
    return groups.annotate(number=Count("id"))


def _volume(calls: Calls) -> Entry:
    parts = list(calls.outcomes.values())
    details = [f"{part.text} {part.label.lower()}" for part in parts if part.amount]
    summary = ", ".join([counted(calls.number, "call"), *details])
    return Entry(calls.stretch, summary, calls.url, parts)


def _waiting(calls: Calls) -> Entry:
    waited, url = calls.waited, calls.stretch.calls(review=DECIDED)
    median, p95 = charts.duration(waited.median), charts.duration(waited.p95)
    summary = f"{counted(waited.count, 'call')} decided"
    parts = [
        Part("slowest", "95th percentile", waited.p95 or 0, p95, url),
        Part("median", "Median", waited.median or 0, median, url),
    ]
    details = f", median {median}, 95th percentile {p95}" if waited.count else ""
    return Entry(calls.stretch, summary + details, url, parts)
