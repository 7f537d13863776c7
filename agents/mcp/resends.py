"""Tell a resend from a new call. MCP clients retry under new request ids, and send no key."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from agents.mcp.models import Ticket
from agents.models import Agent
from toolhub.calls.actions import duplicates, manual_retries, submission
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Call, RequestKey
from toolhub.calls.status import Status


def submit(
    agent: Agent, request: submission.Request, *, arrived: datetime, key: str | None = None
) -> tuple[Call, bool]:
    """Submit a call, or join the one that this request repeats. Return it and whether it is new."""
    submission.check_readable(request.arguments)
    # The context is included, so that a call made on one person's behalf never answers another.
    sent = [agent.pk, request.tool, duplicates.as_sent(request.arguments), request.context]
    fingerprint = keyed_hash("resend", sent)
    tickets = Ticket.objects.filter(fingerprint=fingerprint)
    spent: Ticket | None = None

    def earlier() -> tuple[Call, bool] | None:
        nonlocal spent
        if target := duplicates.earlier_request(agent, key, fingerprint):
            return Call.objects.select_related("agent").get(pk=target), False
        ticket = tickets.select_related("call__agent").first()
        if ticket is None or not _is_open(ticket, arrived):
            spent = ticket
            return None
        if key:
            made = {"fingerprint": fingerprint, "target": ticket.call_id}
            RequestKey.objects.get_or_create(agent=agent, key=key, defaults=made)
        return ticket.call, False

    def store_once() -> tuple[Call, bool]:
        call, is_new = submission.store(draft)
        # Only the ticket seen as spent goes: a concurrent request's new one must fail the insert.
        if spent:
            tickets.filter(call=spent.call_id).delete()
        Ticket.objects.create(fingerprint=fingerprint, call=call)
        duplicates.remember_request(agent, key, fingerprint, call.id)
        return call, is_new

    if found := earlier():
        return found
    draft = submission.prepare(agent, request)
    return submission.despite_races(store_once, earlier, [draft])


def _is_open(ticket: Ticket, arrived: datetime) -> bool:
    call = manual_retries.latest(ticket.call)
    if _is_still_to_come(call):
        return True
    if ticket.collected_at:
        return arrived < ticket.collected_at  # It was sent before the outcome could be known.
    return bool(call.finished_at and arrived < call.finished_at + duplicates.TOOL_KEY_LIFETIME)


def _is_still_to_come(call: Call) -> bool:
    return not call.finished or (call.status == Status.UNKNOWN and not call.options.idempotent)


def collect(call: Call) -> datetime:
    """Note that a call's outcome is being sent, so that the same request now makes a new call."""
    now = timezone.now()
    if not _is_still_to_come(manual_retries.latest(call)):
        _answered_by(call).filter(collected_at=None).update(collected_at=now)
    return now


def put_back(call: Call, collected_at: datetime) -> None:
    """Undo `collect`, because the client left before the reply was written."""
    _answered_by(call).filter(collected_at=collected_at).update(collected_at=None)


def _answered_by(call: Call) -> QuerySet[Ticket]:
    """Return the tickets of this call and, if it has run, of the calls that it retries."""
    ids = [call.id]
    while call.has_started and call.retry_of:
        call = call.retry_of
        ids.append(call.id)
    return Ticket.objects.filter(call__in=ids)
