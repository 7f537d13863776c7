"""Define the errors of reading and of evaluating a policy."""

from collections.abc import Collection
from difflib import get_close_matches

WRONG_TYPE = "a value is null or of a type that does not fit the operation"
TOO_MANY_DIGITS = "a number has too many digits to be compared exactly"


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

    @classmethod
    def missing(cls, field: str) -> "EvaluationError":
        """Make the error for an absent field. Pass only a name that the expression spells out."""
        return cls(f"the call has no `{field}`")


class AwaitsSettling(EvaluationError):
    """No lookup can supply a fact until a person settles a call whose outcome is unknown."""


def shown(text: str) -> str:
    """Quote text from the file, shortened for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def suggest(word: str, known: Collection[str]) -> str:
    """Return " (did you mean ...?)" with the nearest known word, or "" if none is near."""
    spellings = {one.lower(): one for one in sorted(known)}
    near = get_close_matches(word[:200].lower(), spellings, n=1)
    return f" (did you mean {spellings[near[0]]}?)" if near else ""
