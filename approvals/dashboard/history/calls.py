"""List every call, newest first. A slow search shows what it has, and asks for the rest."""

from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from cryptography.exceptions import InvalidTag
from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agents.identity.access import scope
from agents.models import Person
from approvals.dashboard.access import signed_in
from approvals.dashboard.components.time_zone import zone_of
from approvals.dashboard.history.filtering import render_filtered
from approvals.dashboard.queue.rows import rows_of
from toolhub.calls import crypto, policies, preloading
from toolhub.calls.models.calls import time_of
from toolhub.calls.status import Status
from toolhub.history.filters import FilterForm
from toolhub.history.reviews import editors_of
from toolhub.history.search import Page, Search

FIRST_SECONDS, LATER_SECONDS = 0.08, 0.5
"""How long to search before the page is first shown, and then before each addition to it."""


@dataclass(frozen=True)
class _Place:
    """Where a page starts and, if it is unfinished, how far it has got."""

    start: UUID | None = None
    reached: UUID | None = None
    shown: int = 0

    def as_cursor(self) -> str:
        """Encrypt the place, as `reached` may name a call that the reader must not learn of."""
        ids = [one and one.hex for one in (self.start, self.reached)]
        return crypto.encrypt([*ids, self.shown], owner="history")


class _Form(FilterForm):
    cursor = forms.CharField(required=False)

    def clean_cursor(self) -> _Place:
        text = self.cleaned_data["cursor"]
        with suppress(ValueError):
            return _Place(UUID(text) if text else None)
        with suppress(ValueError, InvalidTag):
            start, reached, shown = crypto.decrypt(text, owner="history")
            return _Place(start and UUID(start), UUID(reached), shown)
        raise forms.ValidationError("it is not an id")


@require_safe
@signed_in
def history(request: HttpRequest, person: Person) -> HttpResponse:
    form = _Form(request.GET, zone_of(request))
    page, total, place = Page([], None), None, _Place()
    if not form.faults:
        place = form.cleaned_data["cursor"]
        seconds = LATER_SECONDS if place.reached else FIRST_SECONDS
        if place.reached and "HX-Request" not in request.headers:
            place = _Place(start=place.reached)  # There is no page to add to.
        page, total = Search(form.filters, within=scope(person)).counted_page(
            place.start, seconds=seconds, reached=place.reached, shown=place.shown
        )
    preloading.preload(page.calls, kinds=[])
    editors = editors_of(call.id for call in page.calls if call.edited)
    shown = place.shown + len(page.calls)
    context: dict[str, object] = {
        "rows": [(row, editors[row.call.id]) for row in rows_of(page.calls)],
        "total": total,
        "shown": shown,
        "is_older": bool(place.start),
        "cursor": page.cursor,
        "statuses": _statuses(form.data["status"]),
        "rules": [rule.name for rule in policies.in_force().policy.enforced],
    }
    if page.reached:
        context["rest"] = _Place(place.start, page.reached, shown).as_cursor()
        context["day_reached"] = time_of(page.reached).astimezone(zone_of(request)).date()
    return render_filtered(request, person, form, "dashboard/history/calls.html", context)


def _statuses(chosen: str) -> list[tuple[str, object]]:
    """Return the choices, with any that was typed into the address, such as `failed,unknown`."""
    choices: list[tuple[str, object]] = [("", "Any"), *Status.choices]
    said = chosen.replace("_", " ").replace(",", ", ").capitalize()
    return choices if chosen in dict(choices) else [*choices, (chosen, said)]
