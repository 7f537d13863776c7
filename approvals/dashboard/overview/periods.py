"""Cut the period that a viewer chooses into the hours, days or months of their zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise
from urllib.parse import urlencode

from dateutil.relativedelta import relativedelta
from django.urls import reverse
from django.utils.dateformat import format as written

from toolhub.calls.refusals import Refusal


@dataclass(frozen=True)
class _Shape:
    label: str
    unit: str
    count: int


SHAPES = {
    "24h": _Shape("24 hours", "hour", 24),
    "7d": _Shape("7 days", "day", 7),
    "30d": _Shape("30 days", "day", 30),
    "90d": _Shape("90 days", "week", 13),
    "12m": _Shape("12 months", "month", 12),
}

# Each step has a short format for under its column, and a full one.
_FORMATS = {
    "hour": ("H:i", "D j M, H:i"),
    "day": ("j M", "D j M"),
    "week": ("j M", r"\W\e\e\k \o\f j M"),
    "month": ("M", "F Y"),
}


@dataclass(frozen=True)
class Stretch:
    """A stretch is a span of time: one column of a chart, or a whole period."""

    since: datetime
    until: datetime
    unit: str

    @property
    def tick(self) -> str:
        return written(self.since, _FORMATS[self.unit][0])

    @property
    def name(self) -> str:
        return written(self.since, _FORMATS[self.unit][1])

    def calls(self, **filters: str) -> str:
        """Return the address of the calls that were submitted in this stretch."""
        times = {"since": self.since.isoformat(), "until": self.until.isoformat()}
        return f"{reverse('history')}?{urlencode({**times, **filters}, safe=':,')}"


@dataclass(frozen=True)
class Period:
    key: str
    steps: list[Stretch]

    @property
    def whole(self) -> Stretch:
        return Stretch(self.steps[0].since, self.steps[-1].until, self.steps[0].unit)


def period(key: str, now: datetime, zone: tzinfo) -> Period:
    """Return the period named `key`, whose last step contains `now`."""
    key = key.strip().lower()
    if key not in SHAPES:
        raise Refusal(f"The period must be one of {', '.join(SHAPES)}.")
    shape = SHAPES[key]
    edges = [_edge(now.astimezone(zone), shape.unit, n) for n in range(1 - shape.count, 2)]
    return Period(key, [Stretch(since, until, shape.unit) for since, until in pairwise(edges)])


def _edge(now: datetime, unit: str, offset: int) -> datetime:
    """Return the start of the unit that is `offset` units from this one."""
    minute = now.replace(second=0, microsecond=0)
    if unit == "hour":  # In UTC, where no hour is skipped or repeated.
        shift = timedelta(hours=offset, minutes=-minute.minute)
        return (minute.astimezone(UTC) + shift).astimezone(now.tzinfo)
    day = minute.replace(hour=0, minute=0, fold=0)
    if unit == "month":
        day = day.replace(day=1) + relativedelta(months=offset)
    elif unit == "week":
        day += timedelta(days=-day.weekday(), weeks=offset)
    else:
        day += timedelta(days=offset)
    return day.astimezone(UTC).astimezone(now.tzinfo)  # Some days have no midnight.
