"""Finding the rules whose glob patterns fit a name, without trying each rule."""

import fnmatch
import re
from collections.abc import Iterable

_WILDCARD = re.compile(r"[*?\[]")


class PatternIndex:
    """Takes each rule's patterns, and answers with positions. No patterns means every name."""

    def __init__(self, patterns_by_rule: Iterable[Iterable[str]]) -> None:
        self._positions: dict[str, set[int]] = {}
        for position, patterns in enumerate(patterns_by_rule):
            for pattern in list(patterns) or ["*"]:
                self._positions.setdefault(pattern, set()).add(position)
        self._by_prefix: dict[str, list[tuple[re.Pattern[str], set[int]]]] = {}
        for pattern, positions in self._positions.items():
            if wildcard := _WILDCARD.search(pattern):
                globs = self._by_prefix.setdefault(pattern[: wildcard.start()], [])
                globs.append((re.compile(fnmatch.translate(pattern)), positions))
        self._lengths = {len(prefix) for prefix in self._by_prefix}

    def fitting(self, name: str) -> set[int]:
        found = set(self._positions.get(name, ()))
        for prefix in {name[:length] for length in self._lengths}:
            for glob, positions in self._by_prefix.get(prefix, ()):
                if glob.match(name):
                    found |= positions
        return found
