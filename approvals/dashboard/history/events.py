"""List sign-ins, exports, erasures and changes to the configuration, newest first."""

import re
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agents.models import Person
from approvals.dashboard.access import check_auditor, signed_in
from approvals.dashboard.components.time_zone import zone_of
from approvals.dashboard.history.filtering import render_filtered
from toolhub.audit.models import Event
from toolhub.audit.receipts import ERASED
from toolhub.history import event_search
from toolhub.history.filters import EventsForm
from toolhub.history.search import PAGE_SIZE

_DIGEST = re.compile("[0-9a-f]{64}")
_WARNINGS = ("failed", "locked_out", "loss_accepted")


@dataclass(frozen=True)
class Row:
    event: Event

    @property
    def title(self) -> str:
        return self.event.kind.replace("_", " ").capitalize()

    @property
    def is_warning(self) -> bool:
        return self.event.kind.endswith(_WARNINGS)

    @property
    def actor(self) -> list[str]:
        """Return the actor's kind and name."""
        return self.event.actor.split(":", 1)

    @property
    def details(self) -> list[tuple[str, str]]:
        data = self.event.data
        if self.event.kind == ERASED:  # The rest of its data is the state of what was erased.
            subject, _, its_id = self.event.chain.partition(":")
            data = {subject: its_id, "cause": data.get("cause"), "with_call": data.get("with_call")}
        data = {**data, "created_at": None}  # The row already shows the time, in the reader's zone.
        told = ((name, value) for name, value in data.items() if value not in (None, ""))
        return [(name.replace("_", " "), _in_words(value)) for name, value in told]


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name}: {_in_words(one)}" for name, one in value.items()]
    if isinstance(value, list):
        return ", ".join(map(_in_words, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value[:12]}…" if _DIGEST.fullmatch(str(value)) else str(value)


@require_safe
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    check_auditor(person, "read these events")
    form, found = EventsForm(request.GET, zone_of(request)), []
    if not form.faults:
        cursor = form.cleaned_data["cursor"] or None
        found = event_search.administrative(form.filters, "-id", cursor, PAGE_SIZE + 1)
    context = {
        "rows": [Row(event) for event in found[:PAGE_SIZE]],
        "shown": len(found[:PAGE_SIZE]),
        "is_older": bool(request.GET.get("cursor")),
        "cursor": found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None,
    }
    return render_filtered(request, person, form, "dashboard/history/events.html", context)
