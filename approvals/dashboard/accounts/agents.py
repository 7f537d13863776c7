"""Show and change the list of agents, and one agent with its keys."""

from functools import partial
from typing import Any

from django.db.models import Count, Max, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from agents.identity import agent_actions as actions
from agents.identity import keys
from agents.identity.names import duration, listed
from agents.identity.person_actions import find_person, known_groups
from agents.models import Agent, Person
from approvals.dashboard.access import or_404, signed_in
from approvals.dashboard.accounts.forms import Done, answer, check_access, keys_of
from approvals.dashboard.components import usage
from approvals.dashboard.components.conflicts import Stored
from toolhub.calls.models import Registration
from toolhub.calls.refusals import Refusal


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def list_page(request: HttpRequest, person: Person) -> HttpResponse:
    check_access(request, person, "agents")
    context = partial(_list, person)
    return answer(request, "dashboard/accounts/agents.html", context, {"add": _add}, person)


@require_http_methods(["GET", "HEAD", "POST"])
@signed_in
def agent_page(request: HttpRequest, person: Person, name: str) -> HttpResponse:
    check_access(request, person, "agents")
    agent, context = or_404(actions.find_agent, name), partial(_details, name)
    return answer(request, "dashboard/accounts/agent.html", context, _FORMS, person, agent)


def _list(person: Person) -> dict[str, Any]:
    live = Q(keys__expires_at=None) | Q(keys__expires_at__gt=timezone.now())
    agents = Agent.objects.select_related("owner").annotate(
        live_keys=Count("keys", filter=live), last_used_at=Max("keys__last_used_at")
    )
    waiting = usage.waiting_by("agent", person)
    return {
        "agents": [(one, waiting.get(one.pk, 0)) for one in agents.order_by("-is_active", "name")],
        "owners": Person.objects.filter(is_active=True).order_by("name"),
        "groups": sorted(known_groups()),
    }


def _details(name: str) -> dict[str, Any]:
    agent = actions.find_agent(name)  # Afresh: a refused form may have changed the object.
    tools = list(
        Registration.objects.exclude(version=None).order_by("name").values_list("name", flat=True)
    )
    idle = [one for one in agent.allow if not any(map(Agent(allow=[one]).may_call, tools))]
    return {
        "agent": agent,
        "stored": (stored := _stored(agent)),
        "current": stored.values,
        "owners": Person.objects.filter(Q(is_active=True) | Q(pk=agent.owner_id)).order_by("name"),
        "groups": sorted(known_groups()),
        "team_warning": actions.team_warning(agent.team),
        "longest_hold": actions.LONGEST_HOLD_SECONDS,
        "tools": list(filter(agent.may_call, tools)),
        "idle_patterns": idle,
        "usage": usage.of(agent.calls.all(), "tool"),
        **keys_of(agent),
    }


def _stored(agent: Agent) -> Stored:
    return Stored(
        {
            "allow": ("Allowed tools", ", ".join(agent.allow)),
            "runs_tools": ("May run tools itself", "yes" if agent.runs_tools else ""),
            "owner": ("Owner", agent.owner.name if agent.owner else ""),
            "team": ("Team", agent.team),
            "hold_seconds": ("MCP hold time", str(agent.hold_seconds)),
        }
    )


def _add(request: HttpRequest, person: Person) -> Done:
    form = request.POST
    agent, key = actions.add_agent(
        form.get("name", ""),
        _patterns(form),
        owner=_owner(form),
        team=form.get("team", ""),
        runs_tools=bool(form.get("runs_tools")),
        lifetime=duration(form.get("expires_in")),
        actor=person.actor,
    )
    return Done(f"Added the agent {agent.name}.", key, reverse("agent", args=[agent.name]))


def _change(request: HttpRequest, person: Person, agent: Agent) -> Done:
    _stored(agent).check(request)
    form = request.POST
    allow, owner, hold = _patterns(form), _owner(form), form.get("hold_seconds", "").strip()
    if not (hold.isdecimal() and len(hold) < 10):
        raise Refusal("The hold time is a whole number of seconds.")
    actions.change_agent(
        agent,
        allow,
        owner,
        int(hold),
        runs_tools=bool(form.get("runs_tools")),
        team=form.get("team", agent.team),  # A form from before teams must not open its calls.
        actor=person.actor,
    )
    return Done("Saved.")


def _rotate(request: HttpRequest, person: Person, agent: Agent) -> Done:
    overlap, lifetime = (duration(request.POST.get(name)) for name in ("overlap", "expires_in"))
    key = actions.rotate_key(agent, overlap=overlap, lifetime=lifetime, actor=person.actor)
    return Done(f"{agent.name} has a new key. Any older one {keys.describe_end(overlap)}.", key)


def _expire(request: HttpRequest, person: Person, agent: Agent) -> Done:
    hint, after = request.POST.get("key", ""), duration(request.POST.get("after"))
    actions.expire_key(agent, hint, after=after, actor=person.actor)
    return Done(f"The key {keys.describe_end(after)}.")


def _switch(_request: HttpRequest, person: Person, agent: Agent, *, is_active: bool) -> Done:
    actions.set_active(agent, is_active, actor=person.actor)
    return Done(f"{'Enabled' if is_active else 'Disabled'} {agent.name}.")


def _patterns(form: QueryDict) -> list[str]:
    return listed(form.get("allow", "").split())


def _owner(form: QueryDict) -> Person | None:
    return find_person(name) if (name := form.get("owner")) else None


_FORMS: dict[str, Any] = {
    "change": _change,
    "rotate": _rotate,
    "expire": _expire,
    "enable": partial(_switch, is_active=True),
    "disable": partial(_switch, is_active=False),
}
