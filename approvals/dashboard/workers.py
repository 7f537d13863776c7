"""Show the live workers, and the tools that each has loaded."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agents.models import Person
from approvals.dashboard.access import check_admin, signed_in
from toolhub.calls.deployment.workers import Registry


@require_safe
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    check_admin(person, "see the workers")
    context = {"registry": Registry(), "is_embedded": not settings.REDIS_URL}
    return render(request, "dashboard/workers.html", context)
