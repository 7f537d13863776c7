"""Every call, newest first."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agents.access import visible_calls
from agents.models import Agent, Person
from approvals.dashboard.access import signed_in
from approvals.dashboard.listing import Queue, rows_of
from toolhub.calls import reading, search
from toolhub.calls.models import Registration
from toolhub.calls.status import Status

_MOST_SUGGESTIONS = 200


@require_safe
@signed_in
def history(request: HttpRequest, person: Person) -> HttpResponse:
    found = search.CallFilter(request.GET, visible_calls(person))
    page = search.Page([], None) if found.errors else search.newest_first(found.qs)
    reading.preload(page.calls, kinds=[])
    context = {
        "rows": rows_of(page.calls),
        "cursor": page.cursor,
        "errors": found.errors,
        "is_filtered": any(request.GET.get(name) for name in found.filters),
        "statuses": _statuses(request.GET.get("status", "")),
        "tools": Registration.objects.order_by("name")[:_MOST_SUGGESTIONS],
        "agents": Agent.objects.order_by("name")[:_MOST_SUGGESTIONS],
        "total": Queue(person).total,
    }
    return render(request, "dashboard/history.html", context, status=400 if found.errors else 200)


def _statuses(chosen: str) -> list[tuple[str, object]]:
    """The choices, including one that was written into the address, such as `failed,unknown`."""
    choices: list[tuple[str, object]] = [("", "Any"), *Status.choices]
    return choices if chosen in dict(choices) else [*choices, (chosen, chosen)]
