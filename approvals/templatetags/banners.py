from typing import Any

from django import template
from django.http import HttpRequest

from agents.models import Person
from approvals import staffing
from toolhub.calls import unknowns, workforce
from toolhub.calls.models import Installation
from toolhub.sources.models import Source

register = template.Library()


@register.inclusion_tag("dashboard/banners.html")
def banners(request: HttpRequest) -> dict[str, Any]:
    """What holds calls up, shown on every page."""
    is_admin = isinstance(request.user, Person) and request.user.is_admin
    may_settle = is_admin or (isinstance(request.user, Person) and request.user.may_decide)
    return {
        "unknown": unknowns.unsettled().count() if may_settle and request.path == "/" else 0,
        "is_paused": Installation.objects.filter(is_paused=True).exists(),
        "is_admin": is_admin,
        "lacks_worker": workforce.calls_lack_a_worker(),
        "drifted": Source.objects.filter(has_drifted=True).count() if is_admin else 0,
        "stuck": staffing.count_stuck() if is_admin else 0,
        "contradicted": unknowns.contradicted().count() if is_admin else 0,
    }
