"""Provide what surrounds every page: the menu, the count of pending calls and the banners."""

from typing import Any

from django import template
from django.http import HttpRequest

from agents.identity.access import visible_calls
from agents.models import Person
from approvals import reviewer_shortages
from approvals.dashboard.navigation import Navigation
from approvals.dashboard.queue.rows import Queue
from toolhub.audit import witness
from toolhub.calls.actions import unknown_outcomes
from toolhub.calls.deployment import workers
from toolhub.calls.models import Installation
from toolhub.calls.status import Status
from toolhub.sources.models import Source

register = template.Library()


@register.simple_tag
def navigation(person: Person, path: str) -> Navigation:
    return Navigation(person, path)


@register.simple_tag(takes_context=True)
def pending_for(context: template.Context, person: Person) -> int:
    """Return how many calls are pending, counting once for both the title and the bar."""
    if "pending" not in context.render_context:
        context.render_context["pending"] = Queue(person).total
    return int(context.render_context["pending"])


@register.inclusion_tag("dashboard/components/banners.html")
def banners(request: HttpRequest, path: str) -> dict[str, Any]:
    """Show on every page whatever is keeping calls from running."""
    if not isinstance(person := request.user, Person):
        return {}
    is_admin = person.is_admin
    may_settle = (is_admin or person.may_decide) and path == "/"
    is_paused = Installation.objects.filter(is_paused=True).exists()
    return {
        "unknown": (visible_calls(person) & unknown_outcomes.unsettled()).count()
        if may_settle
        else 0,
        "is_paused": is_paused,
        "was_rolled_back": is_paused and witness.awaits_acceptance(),
        "is_admin": is_admin,
        "lacks_worker": workers.calls_lack_a_worker()
        and visible_calls(person).filter(status=Status.QUEUED).exists(),
        "drifted": Source.objects.filter(has_drifted=True).count() if is_admin else 0,
        "stuck": reviewer_shortages.count_stuck() if is_admin else 0,
        "contradicted": unknown_outcomes.contradicted().count() if is_admin else 0,
    }
