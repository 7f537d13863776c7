"""Serve the Overview and Review quality pages."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from agents.identity.access import visible_calls
from agents.models import Person
from approvals.dashboard.access import signed_in
from approvals.dashboard.components.time_zone import zone_of
from approvals.dashboard.overview import periods
from approvals.dashboard.overview.activity import Activity
from approvals.dashboard.overview.quality import ENOUGH, HASTY_SECONDS, Quality
from approvals.figures import summing
from toolhub.calls.models import Decision
from toolhub.calls.refusals import Refusal
from toolhub.calls.status import Status
from toolhub.history.suggestions.report import Suggestions

ROWS = 10
BEHIND_SECONDS = 30
SUGGEST_UNASKED = 1000
"""With more decisions than this, suggestions would slow the page, so the viewer asks for them."""


@require_safe
@signed_in
def overview(request: HttpRequest, person: Person) -> HttpResponse:
    context = _frame(request, default="7d")
    pending = visible_calls(person).filter(status=Status.PENDING)
    oldest = pending.order_by("id").first()
    context |= {
        "activity": Activity(context["period"], person),
        "pending": pending.count(),
        "oldest": oldest,
        "oldest_age": oldest and (timezone.now() - oldest.created_at).total_seconds(),
        "rows": "" if "all" in request.GET else ROWS,
        "has_calls": lambda: visible_calls(person, latest=1).exists(),
    }
    return _page(request, "overview", context)


@require_safe
@signed_in
def quality(request: HttpRequest, person: Person) -> HttpResponse:
    context = _frame(request, default="30d")
    context |= {
        "quality": Quality(context["period"].whole, person),
        "hasty_seconds": HASTY_SECONDS,
        "enough": ENOUGH,
    }
    if "suggest" in request.GET or not Decision.objects.all()[SUGGEST_UNASKED:].exists():
        context["suggestions"] = Suggestions(visible_calls(person))
    return _page(request, "quality", context)


def _frame(request: HttpRequest, default: str) -> dict[str, Any]:
    now, zone, refusal = timezone.now(), zone_of(request), None
    try:
        period = periods.period(request.GET.get("period") or default, now, zone)
    except Refusal as error:
        period, refusal = periods.period(default, now, zone), error
    return {
        "period": period,
        "shapes": periods.SHAPES,
        "zone": zone,
        "refusal": refusal,
        "is_behind": summing.lag_seconds() > BEHIND_SECONDS or summing.with_a_new_team().exists(),
    }


def _page(request: HttpRequest, name: str, context: dict[str, Any]) -> HttpResponse:
    status = 400 if context["refusal"] else 200
    with timezone.override(context["zone"]):
        return render(request, f"dashboard/overview/{name}.html", context, status=status)
