"""Write one argument into a form control, and read it back."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from django.conf import settings

from approvals.dashboard.components.escaping import json_text
from approvals.invisible_characters import escaped_json
from toolhub.calls.review.edits import ABSENT
from toolhub.tools import jsontext
from toolhub.tools.errors import Path

Control = Literal["text", "number", "choice", "secret", "json", "group", "fixed"]
Entries = dict[str, str]

VALUE, NULL, LEFT_OUT = "value", "null", "out"
_LONGEST_LINE = 50
_INTEGER = re.compile(r"[+-]?[0-9]{1,1000}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")


@dataclass
class Field:
    """A field is named by position, as a browser would rewrite some characters of a key."""

    name: str
    path: Path
    original: Any
    control: Control
    entries: Entries
    title: str = ""
    description: str = ""
    is_nullable: bool = False
    is_optional: bool = False
    is_required: bool = False
    """Only a form that starts empty marks its fields as required."""
    holds_secret: bool = False
    """This is true if a secret can be typed into it, so that no draft may keep its text."""
    choices: list[Any] = field(default_factory=list)
    children: list["Field"] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        return str(self.path[-1]) if self.path else "arguments"

    @property
    def first_mode(self) -> str:
        if self.original is ABSENT:
            return LEFT_OUT
        return NULL if self.original is None and self.is_nullable else VALUE

    @property
    def first_text(self) -> str:
        if self.first_mode != VALUE or self.control in ("secret", "group", "fixed"):
            return ""
        if self.control == "choice":
            spelt = [jsontext.canonical(choice) for choice in self.choices]
            return str(spelt.index(jsontext.canonical(self.original)))
        return str(self.original) if self.control == "text" else spelt_out(self.original)

    @property
    def mode(self) -> str:
        """Return the mode. Typing in an empty field gives it a value, unless the mode changed."""
        chosen = self.entries.get(f"{self.name}-mode", self.first_mode)
        drawn = self.entries.get(f"{self.name}-drawn", self.first_mode)
        is_typed_in = self.entries.get(self.name, self.first_text) != self.first_text
        return VALUE if is_typed_in and chosen == drawn == self.first_mode else chosen

    @property
    def text(self) -> str:
        """Return what was typed, unless the field is set to have no value."""
        typed = self.entries.get(self.name, self.first_text)
        return typed if self.mode == VALUE else self.first_text

    @property
    def modes(self) -> list[tuple[str, str]]:
        others = [(NULL, "null")] * self.is_nullable + [(LEFT_OUT, "Left out")] * self.is_optional
        return [(VALUE, "This value"), *others] if others else []

    @property
    def options(self) -> list[tuple[str, str]]:
        blank = [("", "")] if self.first_mode != VALUE else []
        return blank + [(str(at), spelt_out(one)) for at, one in enumerate(self.choices)]

    @property
    def rows(self) -> int:
        """Return how many lines a text area needs, or 0 if a one-line control shows it all."""
        lines = sum(len(line) // _LONGEST_LINE + 1 for line in self.text.split("\n"))
        return min(lines + 1, 20) if lines > 1 or self.control == "json" else 0

    @property
    def is_touched(self) -> bool:
        return (self.mode, self.text) != (self.first_mode, self.first_text)

    def read(self) -> Any:
        """Return the value to send. An unreadable one adds to `errors`, and stays as it was."""
        if self.mode in (NULL, LEFT_OUT):
            return None if self.mode == NULL else ABSENT
        if self.control == "group":
            pairs = [(child.key, child.read()) for child in self.children]
            return {key: value for key, value in pairs if value is not ABSENT}
        if not self.is_touched or self.control == "fixed":
            return self.original
        try:
            return self._parsed()
        except ValueError as error:
            self.errors.append(str(error))
            return self.original

    def _parsed(self) -> Any:
        if self.control == "number":
            return _number(self.text.strip())
        if self.control == "json":
            return _json(self.text)
        if self.control != "choice":
            return self.text
        by_place = {str(at): choice for at, choice in enumerate(self.choices)}
        if self.text not in by_place:
            raise ValueError("Choose one of the values.")
        return by_place[self.text]


def spelt_out(value: Any) -> str:
    """Return JSON with no invisible character, which passes through a browser unchanged."""
    return escaped_json(json_text(value))


def _number(text: str) -> int | float:
    if _INTEGER.fullmatch(text):
        return int(text)
    if not _NUMBER.fullmatch(text):
        raise ValueError("Write a number, such as 1200 or 12.5, with no commas or units.")
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError("This number cannot be kept exactly. Use fewer digits.")
    return float(text)


def _json(text: str) -> Any:
    try:
        value = jsontext.loads(text)
    except jsontext.MalformedJSON as error:
        raise ValueError(f"This is not JSON: {error}.") from None
    if fault := next(jsontext.faults(value, settings.MAX_NESTING), None):
        raise ValueError(str(fault))
    json.loads(text, parse_float=_number)
    return value
