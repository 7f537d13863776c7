"""Add and change agents, and try a tool as one. Each action writes an event."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from agents.identity import keys
from agents.identity.names import checked_name, listed, optional_group
from agents.identity.person_actions import active_reviewers, recount
from agents.models import DASHBOARD, Agent, Person
from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log, timestamp
from toolhub.calls import policies, sweep
from toolhub.calls.actions import submission
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.calls.status import WAITING

LONGEST_HOLD_SECONDS = 300

_PATTERN = re.compile(r"[A-Za-z0-9_*?!\[\]-]{1,128}")


def find_agent(name: str) -> Agent:
    if agent := name.isprintable() and Agent.objects.filter(name__iexact=name.strip()).first():
        return agent
    raise NotFound(f"There is no agent named {name!r}. `toolhub agent list` shows them.")


@transaction.atomic
def add_agent(
    name: str,
    allow: Iterable[str],
    *,
    owner: Person | None = None,
    team: str = "",
    runs_tools: bool = False,
    lifetime: timedelta | None = None,
    actor: Actor,
) -> tuple[Agent, str]:
    """Add an agent, and return it with its key."""
    name = checked_name("an agent", name)
    if name.lower() == DASHBOARD:
        raise Conflict(f"The name {DASHBOARD} is kept for the calls that admins try. Take another.")
    policies.lock_installation()
    if Agent.objects.filter(name__iexact=name).exists():
        raise Conflict(f"There is already an agent named {name}. `rotate` gives it a new key.")
    agent = Agent.objects.create(name=name, allow=_patterns(allow))
    secret, key = keys.issue(agent, lifetime)
    log(
        CONFIGURATION,
        "agent_added",
        actor=actor,
        agent=name,
        allow=agent.allow,
        **keys.details(key),
    )
    if owner:
        _save_owner(agent, owner, actor)
    if team := optional_group(team):
        _save_team(agent, team, actor)
    if runs_tools:
        set_runs_tools(agent, True, actor=actor)
    return agent, secret


def try_tool(tool: str, arguments: Any, reason: str, *, key: str, by: Person) -> Call:
    """Submit a real call in the name of the agent `dashboard`, on an admin's behalf."""
    agent = _dashboard_agent(actor=by.actor)
    if not (agent.is_active and agent.may_call(tool)):
        raise Conflict(f"The agent {DASHBOARD} is disabled, or may not call {tool}.")
    request = submission.Request(tool, arguments, reason, {"on_behalf_of": by.name}, by=by.actor)
    return submission.submit(agent, request, key=key)[0]


@transaction.atomic
def _dashboard_agent(*, actor: Actor) -> Agent:
    """Return the agent in whose name admins try tools, adding it on first use."""
    agent, is_new = Agent.objects.get_or_create(name=DASHBOARD, defaults={"allow": ["*"]})
    if is_new:
        log(CONFIGURATION, "agent_added", actor=actor, agent=agent.name, allow=agent.allow)
    return agent


@transaction.atomic
def rotate_key(
    agent: Agent,
    *,
    overlap: timedelta | None = None,
    lifetime: timedelta | None = None,
    actor: Actor,
) -> str:
    """Return a new key. The agent's other keys end now, or within `overlap`."""
    if agent.is_dashboard:
        raise Conflict(f"The agent {DASHBOARD} is for the calls that admins try, and has no key.")
    policies.lock_installation()  # Else two rotations would each miss the other's key.
    ending = keys.end(agent.keys.all(), overlap)
    secret, key = keys.issue(agent, lifetime)
    log(CONFIGURATION, "key_rotated", actor=actor, agent=agent.name, **keys.details(key), **ending)
    return secret


@transaction.atomic
def expire_key(agent: Agent, hint: str, *, after: timedelta | None = None, actor: Actor) -> None:
    ending = keys.end_one(agent, hint, after)
    log(CONFIGURATION, "key_revoked", actor=actor, agent=agent.name, **ending)


def change_agent(
    agent: Agent,
    allow: list[str],
    owner: Person | None,
    hold_seconds: int,
    *,
    runs_tools: bool,
    team: str,
    actor: Actor,
) -> None:
    """Save the settings that differ, each with an event of its own."""
    team = optional_group(team)
    with transaction.atomic():
        if allow != agent.allow:
            set_allowed(agent, allow, actor=actor)
        if hold_seconds != agent.hold_seconds:
            set_hold(agent, hold_seconds, actor=actor)
        if runs_tools != agent.runs_tools:
            set_runs_tools(agent, runs_tools, actor=actor)
    if owner != agent.owner:
        set_owner(agent, owner, actor=actor)
    if team != agent.team:
        set_team(agent, team, actor=actor)


@transaction.atomic
def set_allowed(agent: Agent, allow: Iterable[str], *, actor: Actor) -> None:
    agent.allow = _patterns(allow)
    agent.save(update_fields=["allow"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, allow=agent.allow)


@transaction.atomic
def set_hold(agent: Agent, seconds: int, *, actor: Actor) -> None:
    """Set how long /mcp waits for a call to finish before it answers that it is under way."""
    if not 0 <= seconds <= LONGEST_HOLD_SECONDS:
        raise Refusal(f"The hold time is from 0 to {LONGEST_HOLD_SECONDS} seconds.")
    agent.hold_seconds = seconds
    agent.save(update_fields=["hold_seconds"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, hold_seconds=seconds)


@transaction.atomic
def set_runs_tools(agent: Agent, runs_tools: bool, *, actor: Actor) -> None:
    """Let an agent declare tools and run them itself, or deny those of its calls from now on."""
    agent.runs_tools = runs_tools
    agent.save(update_fields=["runs_tools"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, runs_tools=runs_tools)


def set_owner(agent: Agent, owner: Person | None, *, actor: Actor) -> None:
    """Set the owner, who cannot approve this agent's calls unless a rule allows it."""
    _save_owner(agent, owner, actor)
    recount(agent.calls.filter(status__in=WAITING, reviewed=True), "owner_changed", actor=actor)


@transaction.atomic
def _save_owner(agent: Agent, owner: Person | None, actor: Actor) -> None:
    agent.owner = owner
    agent.save(update_fields=["owner"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, owner=owner and owner.name)


def set_team(agent: Agent, team: str, *, actor: Actor) -> None:
    """Give the agent, with all of its calls so far, to a team or to none.

    Its waiting calls are judged again. If that is cut short, the sweep finishes it, and no call is
    decided or started before its turn has come.
    """
    _save_team(agent, optional_group(team), actor)
    while sweep.follow_policy(actor):
        pass


@transaction.atomic
def _save_team(agent: Agent, team: str, actor: Actor) -> None:
    """Save the team, and revoke the grants of those who could no longer have made them."""
    before = Agent.objects.select_for_update(no_key=True).get(pk=agent.pk).team
    agent.team, now = team, timezone.now()
    if team == before:
        return
    agent.save(update_fields=["team"])
    live = agent.grants.filter(revoked_at=None, expires_at__gt=now)
    lost = [
        grant.id
        for grant in live.select_related("origin", "granted_by").order_by("id")
        if not all(
            one.for_team(team).includes(grant.granted_by.groups) for one in grant.origin.required
        )
    ]
    live.filter(id__in=lost).update(revoked_at=now)
    said = {"team": team or None, "earlier_team": before or None}
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, **said)
    for grant in lost:
        log(CONFIGURATION, "grant_revoked", actor=actor, grant=grant, revoked_at=timestamp(now))


def team_names() -> list[str]:
    teams = Agent.objects.filter(is_active=True).exclude(team="").order_by("team")
    return list(teams.values_list("team", flat=True).distinct())


def team_warning(team: str) -> str:
    """Return a warning if the team has no reviewer, as happens when its name is mistyped."""
    if not team or any(team in person.groups for person in active_reviewers()):
        return ""
    return f"No reviewer is in the group {team}, so nobody can decide a call that asks this team."


@transaction.atomic
def set_active(agent: Agent, is_active: bool, *, actor: Actor) -> None:
    """Enable or disable an agent. While disabled, its key is refused and its calls denied."""
    agent.is_active = is_active
    agent.save(update_fields=["is_active"])
    kind = "agent_enabled" if is_active else "agent_disabled"
    log(CONFIGURATION, kind, actor=actor, agent=agent.name)


def _patterns(allow: Iterable[str]) -> list[str]:
    patterns = listed(allow)
    if not patterns:
        raise Refusal("Give at least one tool name or pattern, such as 'refund_*' or '*'.")
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise Refusal(
                f"{pattern!r} can match no tool's name. Use letters, digits, _, - and *, "
                "with commas between patterns. In a shell, put a * in quotes."
            )
    return patterns
