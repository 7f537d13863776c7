"""What goes wrong with a policy, when it is read and when it is applied."""

from collections.abc import Collection
from difflib import get_close_matches


class PolicyError(Exception):
    """A policy file that is refused."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line

    def __str__(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"


class EvaluationError(Exception):
    """An expression has no value for a call. The text never quotes the call's arguments."""


def shown(text: str) -> str:
    """Text from the file, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def suggest(word: str, known: Collection[str]) -> str:
    """A bracketed question that names the nearest known word, if one is near."""
    spellings = {one.lower(): one for one in sorted(known)}
    near = get_close_matches(word[:200].lower(), spellings, n=1)
    return f" (did you mean {spellings[near[0]]}?)" if near else ""
