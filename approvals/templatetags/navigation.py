from django import template

from agents.models import Person
from approvals.dashboard.listing import Queue
from approvals.dashboard.navigation import Navigation

register = template.Library()


@register.simple_tag
def navigation(person: Person, path: str) -> Navigation:
    return Navigation(person, path)


@register.simple_tag(takes_context=True)
def pending_for(context: template.Context, person: Person) -> int:
    """How many calls wait. The title and the bar both show it, from one count."""
    if "pending" not in context.render_context:
        context.render_context["pending"] = Queue(person).total
    return int(context.render_context["pending"])
