"""Format amounts, and lay out charts in percentages so that an SVG fits any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from approvals.dashboard.overview.periods import Stretch

_MOST_LINES = 4
_MOST_TICKS = 8
_THINNEST = 1.2  # One failure among thousands of calls must still show.

_DURATION_UNITS = [
    (2 * 86_400, 86_400, "days"),
    (5400, 3600, "h"),
    (90, 60, "min"),
    (0.9995, 1, "s"),
]
_NOTHING = "\N{EN DASH}"


@dataclass(frozen=True)
class Part:
    """A part is an amount, with the class that colours it, its text, and a link to its calls."""

    tone: str
    label: str
    amount: float
    text: str
    url: str


@dataclass(frozen=True)
class Piece:
    """A piece is a part as it is drawn, in percent of its column or bar."""

    part: Part
    start: float
    size: float

    @property
    def top(self) -> float:
        return round(100 - self.start - self.size, 2)


@dataclass(frozen=True)
class Entry:
    """An entry is the data of one column of a chart."""

    step: Stretch
    summary: str
    url: str
    parts: list[Part]


@dataclass(frozen=True)
class Column:
    entry: Entry
    pieces: list[Piece]
    left: float
    width: float
    tick: str
    """The label is always written if this is "major", and where there is room if "minor"."""

    @property
    def middle(self) -> float:
        return round(self.left + self.width / 2, 2)

    @property
    def bar_width(self) -> float:
        return round(min(self.width * 0.72, 7), 2)

    @property
    def bar_left(self) -> float:
        return round(self.middle - self.bar_width / 2, 2)


@dataclass(frozen=True)
class Chart:
    columns: list[Column]
    lines: list[tuple[float, str]]


def stacked(parts: Sequence[Part], whole: float) -> list[Piece]:
    """Stack the parts. The largest shrinks to make room for those too thin to see."""
    shown = [part for part in parts if part.amount]
    true = [100 * part.amount / whole for part in shown]
    sizes = [max(size, _THINNEST) for size in true]
    if shown:
        largest = true.index(max(true))
        sizes[largest] = max(sizes[largest] - sum(sizes) + sum(true), _THINNEST)
    return [
        Piece(part, round(sum(sizes[:index]), 2), round(sizes[index], 2))
        for index, part in enumerate(shown)
    ]


def of_counts(entries: Sequence[Entry]) -> Chart:
    """Return a chart whose columns stack their parts."""
    highest = max(sum(part.amount for part in entry.parts) for entry in entries)
    units = [(1_000_000, "M"), (1000, "k")]
    scale = _scale(highest)
    unit, name = next((one for one in units if scale[-1] >= one[0]), (1, ""))
    return _chart(entries, scale, stacked, lambda value: f"{value / unit:g}{name}")


def of_durations(entries: Sequence[Entry]) -> Chart:
    """Return a chart whose columns overlay their parts, with the last in front."""
    highest = max(part.amount for entry in entries for part in entry.parts)
    units = [(86_400, "d"), (3600, "h"), (60, "min")]
    unit, name = next((one for one in units if highest >= 3 * one[0]), (1, "s"))

    def overlaid(parts: Sequence[Part], top: float) -> list[Piece]:
        return [piece for part in parts for piece in stacked([part], top * unit)]

    return _chart(entries, _scale(highest / unit), overlaid, lambda value: f"{value} {name}")


def _scale(highest: float) -> range:
    """Return round values from 0 to at least `highest`."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if step * _MOST_LINES >= highest)
    return range(0, step * max(1, math.ceil(highest / step)) + 1, step)


def _chart(
    entries: Sequence[Entry],
    scale: range,
    lay_out: Callable[[Sequence[Part], float], list[Piece]],
    write: Callable[[int], str],
) -> Chart:
    top, width, every = scale[-1], 100 / len(entries), math.ceil(len(entries) / _MOST_TICKS)
    ticks = {0: "major", every: "minor"}
    columns = [
        Column(
            entry,
            lay_out(entry.parts, top),
            round(index * width, 2),
            round(width, 2),
            ticks.get((len(entries) - 1 - index) % (2 * every), ""),
        )
        for index, entry in enumerate(entries)
    ]
    lines = [(round(100 - 100 * value / top, 2), write(value) if value else "0") for value in scale]
    return Chart(columns, lines)


def duration(seconds: float | None) -> str:
    """Format a duration with few enough digits to read at a glance."""
    if seconds is None:
        return _NOTHING
    size, name = next((unit[1:] for unit in _DURATION_UNITS if seconds >= unit[0]), (0.001, "ms"))
    value = seconds / size
    digits = f"{value:.1f}".removesuffix(".0") if value < 10 else f"{value:,.0f}"
    return f"{digits}\N{NO-BREAK SPACE}{name}"


def share(part: int, whole: int) -> str:
    """Format a percentage, without rounding a few down to none or most up to all."""
    if not whole:
        return _NOTHING
    percent = 100 * part / whole
    if 0 < percent < 0.1:
        return "<0.1%"
    if 99.9 < percent < 100:
        return ">99.9%"
    return f"{percent:.0f}%" if 10 <= percent <= 99 else f"{percent:.1f}".removesuffix(".0") + "%"
