"""Decide which calls, batches and agents a caller may see, and which calls they may cancel.

An agent sees its own. Auditors and admins see all. Anyone else sees the agents that have no team
or are of one of their groups, with all that those did, and any other call that asks one of their
groups. Every reader starts from `visible_calls`, or from the `scope` that it is made of.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

from django.db.models import QuerySet

from agents.models import Agent, Caller, Person, Role
from toolhub.calls.actions import cancellation
from toolhub.calls.models import Batch, Call
from toolhub.calls.refusals import Forbidden, NotFound
from toolhub.database.statements import Select
from toolhub.history.filter_conditions import Indexed, having
from toolhub.history.scopes import scope_of

NO_SUCH_CALL = "There is no call with this id."

_scopes: ContextVar[dict[Caller, Indexed | None]] = ContextVar("scopes")
call_with_id = Select(lambda call_id: Call.objects.select_related("agent").filter(id=call_id))


def may_audit(caller: Caller) -> bool:
    return not isinstance(caller, Agent) and (Role.AUDITOR in caller.roles or caller.is_admin)


def visible_agents(caller: Caller) -> QuerySet[Agent]:
    """Return the agents whose calls, batches and runs the caller sees without exception."""
    if isinstance(caller, Agent):
        return Agent.objects.filter(pk=caller.pk)
    agents = Agent.objects.all()
    return agents if may_audit(caller) else agents.filter(team__in=["", *caller.groups])


@contextmanager
def remembering_scopes() -> Iterator[None]:
    """Work out each `scope` only once, in a block that changes nothing, such as showing a page."""
    token = _scopes.set({})
    try:
        yield
    finally:
        _scopes.reset(token)


def scope(caller: Caller) -> Indexed | None:
    """Return the condition that a call must meet for the caller to see it, or None if all do."""
    known = _scopes.get({})
    if caller not in known:
        known[caller] = _scope(caller)
    return known[caller]


def _scope(caller: Caller) -> Indexed | None:
    if isinstance(caller, Agent):
        return having(agent=caller.pk)
    if may_audit(caller) or not Agent.objects.exclude(team__in=["", *caller.groups]).exists():
        return None
    return scope_of(visible_agents(caller), caller.groups)


def visible_calls(caller: Caller, *, latest: int | None = None) -> QuerySet[Call]:
    """Return the calls that the caller may see.

    A reader that wants only the newest gives `latest`. Older ones may then be left out, so that
    someone who sees few calls does not wait while all the others are tested.
    """
    calls = Call.objects.select_related("agent")
    if not (within := scope(caller)):
        return calls
    return calls.filter(id__in=within.newest(latest)) if latest else calls.filter(within.test)


def sees_agent(caller: Caller, agent: Agent) -> bool:
    """Return whether the agent is among `visible_agents`, without a query."""
    if isinstance(caller, Agent):
        return agent.pk == caller.pk
    return may_audit(caller) or agent.team in ("", *caller.groups)


def sees_call(caller: Caller, call: Call) -> bool:
    """Return whether the call is among `visible_calls`, without a query."""
    is_asked = isinstance(caller, Person) and not call.asked_groups.isdisjoint(caller.groups)
    return is_asked or sees_agent(caller, call.agent)


def find_call(caller: Caller, call_id: UUID | str) -> Call:
    """Return the call. One that the caller may not see raises `NotFound`, like any wrong id."""
    for call in call_with_id(call_id_in(call_id)):
        if sees_call(caller, call):
            return call
    raise NotFound(NO_SUCH_CALL)


def call_id_in(text: UUID | str) -> UUID:
    try:
        return UUID(str(text))
    except ValueError:
        raise NotFound(NO_SUCH_CALL) from None


def find_batch(caller: Caller, batch_id: UUID | str) -> Batch:
    try:
        return Batch.objects.get(id=UUID(str(batch_id)), agent__in=visible_agents(caller))
    except (Batch.DoesNotExist, ValueError):
        raise NotFound("There is no batch with this id.") from None


def cancel_call(caller: Caller, call_id: UUID | str) -> Call:
    call = find_call(caller, call_id)
    if not (isinstance(caller, Agent) or caller.is_admin):
        raise Forbidden("Only its agent or an admin can cancel a call.")
    return cancellation.cancel(call.id, actor=caller.actor)
