"""Recognise a request that has been made before."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from toolhub.calls.actions.manual_retries import latest, standing_retry
from toolhub.calls.messages import INVALID_RESULT
from toolhub.calls.models import Call, Kind, RequestKey
from toolhub.calls.refusals import Conflict
from toolhub.calls.status import WAITING, Status
from toolhub.calls.transitions import locked
from toolhub.database import statements
from toolhub.database.statements import Select
from toolhub.tools import jsontext
from toolhub.tools.tool import Tool

if TYPE_CHECKING:
    from agents.models import Agent

TOOL_KEY_LIFETIME = timedelta(hours=24)
REJECTION_MEMORY = timedelta(minutes=10)

_used_keys = Select(lambda agent, key: RequestKey.objects.filter(agent=agent, key=key))


def as_sent(arguments: Any) -> Any:
    """Return arguments for comparing, the same whether or not they came wrapped in a string."""
    if isinstance(arguments, str) and arguments.strip():
        try:
            return jsontext.loads(arguments)
        except jsontext.MalformedJSON:
            return arguments
    return {} if arguments is None or isinstance(arguments, str) else arguments


def earlier_request(agent: "Agent", key: str | None, fingerprint: str) -> UUID | None:
    """Return the id of what the first request with this `Idempotency-Key` made, if any."""
    used = next(iter(_used_keys(agent.pk, key)), None) if key else None
    if used and used.fingerprint != fingerprint:
        raise Conflict(
            f"The Idempotency-Key {key!r} was already used for a different request. "
            "Resend that request unchanged, or use a new key."
        )
    return used.target if used else None


def remember_request(agent: "Agent", key: str | None, fingerprint: str, target: UUID) -> None:
    """Take the key. Of requests that race for it, all but one get an `IntegrityError`."""
    if key:
        used = RequestKey(agent=agent, key=key, fingerprint=fingerprint, target=target)
        statements.write(statements.insertion(used))


def holder_of_key(tool: Tool, new: Call) -> Call | None:
    """Return the earlier call that `new` should join, by its tool's key or through `rejoin`."""
    if not new.tool_key:
        return None
    # The second filter lets the databases use the partial index.
    found = Call.objects.filter(tool_key=new.tool_key, tool_key__gt="").values_list("id").first()
    if found is None:
        return None
    with locked(found[0]) as holder:
        if not _still_holds_key(latest(holder), tool):
            Call.objects.filter(pk=holder.pk).update(tool_key="")
            return None
    if holder.fingerprint != new.fingerprint:
        raise Conflict(
            f"Call {holder.id} ({holder.status}) has the same idempotency key under {tool.name}, "
            "but other arguments. Nothing new was submitted."
        )
    return latest(holder) if holder.is_caller_run else holder


def _still_holds_key(call: Call, tool: Tool) -> bool:
    if call.is_caller_run:
        return call.status in WAITING and not call.is_overdue
    if not call.finished or call.status == Status.UNKNOWN:
        return True
    if not tool.options.replay or call.created_at < timezone.now() - TOOL_KEY_LIFETIME:
        return False
    if call.settled:
        return call.status == Status.SUCCEEDED or call.contradicted or bool(standing_retry(call))
    if call.status == Status.FAILED and not call.erased_at:
        return bool(call.read(Kind.ERROR, {}).get("type") == INVALID_RESULT)
    return call.has_started


def rejected_since(fingerprint: str, since: datetime) -> QuerySet[Call]:
    """Return the identical calls that reviewers have rejected since then, newest first."""
    same = Call.objects.filter(fingerprint=fingerprint, status=Status.REJECTED)
    return same.filter(finished_at__gte=since).order_by("-finished_at")
