"""Keep a form that was opened earlier from undoing what someone else has saved since.

A form that edits stored values carries them, as it found them, in its field `seen`.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.calls.refusals import Conflict


@dataclass(frozen=True)
class Change:
    """Someone else has changed this field. `is_contested` says that this person did too."""

    label: str
    before: str
    now: str
    is_contested: bool


class EditConflict(Conflict):
    def __init__(self, changes: list[Change]) -> None:
        super().__init__(
            "Someone else saved a change after you opened this page. "
            "The form now has their change and what you typed. Check it, and save again."
        )
        self.changes = changes


class Stored:
    """This maps each field's name to its label and its stored text or ticked values."""

    def __init__(self, fields: Mapping[str, tuple[str, str | list[str]]]) -> None:
        self._labels = {name: label for name, (label, _) in fields.items()}
        self.values = {name: value for name, (_, value) in fields.items()}

    @property
    def seen(self) -> str:
        return json.dumps({name: _as_sent(value) for name, value in self.values.items()})

    @property
    def hidden_field(self) -> SafeString:
        """Return the field `seen`. With `data-basis`, a draft keeps the values it began from."""
        return format_html('<input type="hidden" name="seen" data-basis value="{}">', self.seen)

    def check(self, request: HttpRequest) -> None:
        """Raise `EditConflict` if the posted form is out of date.

        `request.POST` then has the stored value of each field that the person left alone.
        """
        current = json.loads(self.seen)
        try:
            seen = {**current, **json.loads(request.POST.get("seen", "{}"))}
            changed = {
                name: _as_sent(seen[name]) for name in current if seen[name] != current[name]
            }
        except (ValueError, TypeError, AttributeError):
            raise BadRequest from None
        merged, changes = request.POST.copy(), []
        for name, before in changed.items():
            typed = _as_sent(request.POST.getlist(name))
            if typed == before:
                merged.setlist(name, current[name])
            if typed != current[name]:
                now = ", ".join(current[name])
                changes.append(Change(self._labels[name], ", ".join(before), now, typed != before))
        if changes:
            request.POST = merged  # type: ignore[assignment]
            raise EditConflict(changes)


def _as_sent(value: str | list[str]) -> list[str]:
    """Normalise a field's values, so that a browser's and the database's can be compared."""
    values = [value] if isinstance(value, str) else value
    return sorted(filter(None, (one.replace("\r\n", "\n").strip() for one in values)))
