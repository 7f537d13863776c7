"""Adding and changing agents. Each action is on the record."""

import re
from collections.abc import Iterable

from django.db import transaction

from agents import keys
from agents.models import Agent, Person
from agents.names import checked_name, listed
from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls.refusals import Conflict, NotFound, Refusal

_PATTERN = re.compile(r"[A-Za-z0-9_*?!\[\]-]{1,128}")


def find_agent(name: str) -> Agent:
    if agent := Agent.objects.filter(name__iexact=name.strip()).first():
        return agent
    raise NotFound(f"There is no agent named {name!r}. `toolhub agent list` shows them.")


@transaction.atomic
def add_agent(
    name: str, allow: Iterable[str], *, owner: Person | None = None, actor: Actor
) -> tuple[Agent, str]:
    """Gives the agent and its key."""
    name = checked_name("an agent", name)
    if Agent.objects.filter(name__iexact=name).exists():
        raise Conflict(f"There is already an agent named {name}. `rotate` gives it a new key.")
    agent = Agent.objects.create(name=name, allow=_patterns(allow))
    secret, key = keys.issue(agent)
    log(CONFIGURATION, "agent_added", actor=actor, agent=name, allow=agent.allow, key=key.hint)
    if owner:
        set_owner(agent, owner, actor=actor)
    return agent, secret


@transaction.atomic
def rotate_key(agent: Agent, *, actor: Actor) -> str:
    """End the agent's keys, and give a new one."""
    revoked = keys.revoke_all(agent)
    secret, key = keys.issue(agent)
    log(CONFIGURATION, "key_rotated", actor=actor, agent=agent.name, key=key.hint, revoked=revoked)
    return secret


@transaction.atomic
def set_allowed(agent: Agent, allow: Iterable[str], *, actor: Actor) -> None:
    agent.allow = _patterns(allow)
    agent.save(update_fields=["allow"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, allow=agent.allow)


@transaction.atomic
def set_owner(agent: Agent, owner: Person | None, *, actor: Actor) -> None:
    """An owner cannot approve their agent's calls, unless a rule allows it."""
    agent.owner = owner
    agent.save(update_fields=["owner"])
    log(CONFIGURATION, "agent_changed", actor=actor, agent=agent.name, owner=owner and owner.name)


@transaction.atomic
def set_active(agent: Agent, is_active: bool, *, actor: Actor) -> None:
    """A disabled agent's key is refused, and its calls are denied instead of started."""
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
                "and put a * in quotes so that the shell leaves it alone."
            )
    return patterns
