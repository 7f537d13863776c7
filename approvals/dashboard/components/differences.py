"""Compare two JSON values, or two texts line by line. Nothing that differs is shortened."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from django.utils.safestring import SafeString

from approvals.dashboard.components.escaping import visible
from approvals.dashboard.components.values import MOST_FIELDS, as_fields, as_json
from toolhub.calls.review.edits import ABSENT, is_same, places
from toolhub.tools.errors import Path

# Matching lines takes quadratic time, so longer texts are shown whole, one beside the other.
MOST_LINES = 500

DiffLine = tuple[str, str]

_AROUND = 3


@dataclass(frozen=True)
class Change:
    """This is one place in both values. A side is None where its value has no such place."""

    path: str
    before: SafeString | None = None
    after: SafeString | None = None
    is_same: bool = False
    lines: list[tuple[str, SafeString]] | None = None
    """For a text of several lines, this marks each as `same`, `removed` or `added`."""


def changes(before: Any, after: Any, *, with_same: bool = False) -> list[Change]:
    found = list(places(before, after, with_same=with_same))
    if len(found) > MOST_FIELDS:
        return [Change("", as_json(before), as_json(after))]
    return [_change(*place) for place in found]


def _change(path: Path, before: Any, after: Any) -> Change:
    name, is_unchanged = " \u203a ".join(map(str, path)), is_same(before, after)
    if not is_unchanged and _has_lines(before, after):
        lines = diff_lines(before, after)
        return Change(name, lines=[(kind, visible(line)) for kind, line in lines])
    old, new = (None if one is ABSENT else as_fields(one) for one in (before, after))
    return Change(name, old, new, is_unchanged)


def _has_lines(*texts: Any) -> bool:
    if not all(isinstance(text, str) for text in texts):
        return False
    return bool(0 < max(text.count("\n") for text in texts) < MOST_LINES)


def diff_lines(before: str, after: str) -> list[DiffLine]:
    """Return every line of both texts, each marked as `same`, `removed` or `added`."""
    old, new = (text.split("\n") if text else [] for text in (before, after))
    if max(len(old), len(new)) > MOST_LINES:
        return [("removed", line) for line in old] + [("added", line) for line in new]
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [("same" if kind == "equal" else "removed", line) for line in old[start:end]]
        if kind != "equal":
            lines += [("added", line) for line in new[new_start:new_end]]
    return lines


@dataclass(frozen=True)
class Line:
    """This is a numbered line of a text, as `components/lines.html` shows it."""

    number: int
    text: str
    kind: str = ""
    """This is "added", "removed", "faulty" or empty."""


def numbered(text: str) -> list[Line]:
    lines = text.removesuffix("\n").split("\n") if text else []
    return [Line(number, line) for number, line in enumerate(lines, 1)]


def around(text: str, number: int) -> list[Line]:
    return [
        Line(line.number, line.text, "faulty" if line.number == number else "")
        for line in numbered(text)
        if abs(line.number - number) <= _AROUND
    ]


def hunks(before: str, after: str) -> list[list[Line]]:
    """Return each run of changes with the lines around it. A removed line keeps its old number."""
    old, new = numbered(before), numbered(after)
    matcher = SequenceMatcher(None, [one.text for one in old], [one.text for one in new])
    found = []
    for group in matcher.get_grouped_opcodes(_AROUND):
        hunk = []
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                hunk += new[new_start:new_end]
            else:
                hunk += [Line(one.number, one.text, "removed") for one in old[old_start:old_end]]
                hunk += [Line(one.number, one.text, "added") for one in new[new_start:new_end]]
        found.append(hunk)
    return found
