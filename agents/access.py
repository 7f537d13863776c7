"""What each caller may see of, and do to, a call."""

from uuid import UUID

from django.db.models import QuerySet

from agents.models import Agent, Caller, Role
from toolhub.calls import cancelling
from toolhub.calls.models import Batch, Call
from toolhub.calls.refusals import Forbidden, NotFound
from toolhub.database.statements import Select

NO_SUCH_CALL = "There is no call with this id."

_with_id = Select(lambda call_id: Call.objects.select_related("agent").filter(id=call_id))


def may_audit(caller: Caller) -> bool:
    return not isinstance(caller, Agent) and (Role.AUDITOR in caller.roles or caller.is_admin)


def visible_calls(caller: Caller) -> QuerySet[Call]:
    calls = Call.objects.select_related("agent")
    return calls.filter(agent=caller) if isinstance(caller, Agent) else calls


def find_call(caller: Caller, call_id: UUID | str) -> Call:
    """Another agent's call is as absent as one that never was."""
    for call in _with_id(call_id_in(call_id)):
        if not isinstance(caller, Agent) or call.agent_id == caller.pk:
            return call
    raise NotFound(NO_SUCH_CALL)


def call_id_in(text: UUID | str) -> UUID:
    try:
        return UUID(str(text))
    except ValueError:
        raise NotFound(NO_SUCH_CALL) from None


def find_batch(caller: Caller, batch_id: UUID | str) -> Batch:
    batches = Batch.objects.filter(agent=caller) if isinstance(caller, Agent) else Batch.objects
    try:
        return batches.get(id=UUID(str(batch_id)))
    except (Batch.DoesNotExist, ValueError):
        raise NotFound("There is no batch with this id.") from None


def cancel_call(caller: Caller, call_id: UUID | str) -> Call:
    call = find_call(caller, call_id)
    if not (isinstance(caller, Agent) or caller.is_admin):
        raise Forbidden("Only its agent or an admin can cancel a call.")
    return cancelling.cancel(call.id, actor=caller.actor)
