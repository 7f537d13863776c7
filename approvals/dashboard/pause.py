"""Pause every call, disable a tool or an agent, and list the calls that nobody can approve."""

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from agents.identity import agent_actions
from agents.identity.access import visible_agents
from agents.models import Person
from approvals import reviewer_shortages
from approvals.dashboard.access import check_admin, signed_in
from approvals.dashboard.components.usage import waiting_by
from toolhub.calls import policies
from toolhub.calls.actions import pause
from toolhub.calls.deployment import declared_tools
from toolhub.calls.models import Call
from toolhub.calls.refusals import NotFound

CALLS_A_PAGE = 50


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def page(request: HttpRequest, person: Person) -> HttpResponse:
    if request.method == "POST":
        check_admin(person, "pause, resume, disable or enable")
        messages.success(request, _switch(request, person))
        return redirect("pause")
    by_tool, by_agent = waiting_by("tool", person), waiting_by("agent", person)
    agents = visible_agents(person).order_by("name")
    declared = declared_tools.versions().filter(declared_by__in=agents)
    known = set(declared.order_by().values_list("name", flat=True).distinct())
    tools = [one for one in pause.tool_switches() if one.version or one.name in known]
    context = {
        "is_paused": policies.in_force().is_paused,
        "tools": [(one.name, one.is_enabled, by_tool.get(one.name, 0)) for one in tools],
        "agents": [(one.name, one.is_active, by_agent.get(one.pk, 0)) for one in agents],
    }
    return render(request, "dashboard/pause/page.html", context)


def _switch(request: HttpRequest, person: Person) -> str:
    """Set the state that the form names, so that sending it twice does not undo it."""
    what, name, position = (request.POST.get(key, "") for key in ("what", "name", "to"))
    is_known = what in ("everything", "tool", "agent") and position in ("on", "off")
    if not is_known or not name.isprintable():
        raise BadRequest
    is_on = position == "on"
    if what == "everything":
        pause.set_paused(not is_on, actor=person.actor)
        return "Calls start again." if is_on else "Everything is paused."
    try:
        if what == "tool":
            pause.set_tool_enabled(name, is_on, actor=person.actor)
        else:
            agent_actions.set_active(agent_actions.find_agent(name), is_on, actor=person.actor)
    except NotFound:
        raise Http404 from None
    return f"The {what} {name} is {'enabled' if is_on else 'disabled'}."


@require_safe
@signed_in
def stuck(request: HttpRequest, person: Person) -> HttpResponse:
    check_admin(person, "see this list")
    ids = reviewer_shortages.stuck_ids()
    shown = Paginator(ids, CALLS_A_PAGE).get_page(request.GET.get("page"))
    calls = Call.objects.filter(id__in=list(shown)).select_related("agent").order_by("id")
    context = {
        "calls": shown,
        "shortfalls": reviewer_shortages.shortfalls(calls),
    }
    return render(request, "dashboard/pause/stuck.html", context)
