"""Turning a call's events into deliveries, in the transaction of each event."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import DatabaseError, InterfaceError, connection, transaction

from approvals.models import UNSENT_REMINDER, Delivery, Destination, State, Topic
from toolhub.audit.events import timestamp
from toolhub.audit.models import Event
from toolhub.calls.models import Call
from toolhub.calls.status import SUBMITTED, UNFINISHED, Status
from toolhub.database.statements import Select

logger = logging.getLogger(__name__)

GATHERING = timedelta(seconds=2)
LONGEST_WARNING = timedelta(hours=1)

_destinations = Select(lambda: Destination.objects.filter(is_removed=False).defer("sealed"))


def hear(call: Call, event: Event) -> None:
    """A fault here is logged and the call goes on, unless its transaction is lost anyway."""
    in_savepoint = False
    try:
        topics, asks_people = _webhook_topics(event), _asks_people(event)
        if not (topics or asks_people):
            return
        known = _destinations()
        webhooks = _webhooks(call, event, topics, known)
        routes = _routes(call, known) if asks_people else {}
        if webhooks or routes:
            with transaction.atomic():
                in_savepoint = True
                Delivery.objects.bulk_create([*webhooks, *_notices(call, event, routes)])
    except Exception as error:
        # PostgreSQL answers the commit of a broken transaction by silently rolling it back.
        is_unguarded = isinstance(error, DatabaseError | InterfaceError) and not in_savepoint
        if is_unguarded or connection.needs_rollback:
            raise
        logger.exception("Nobody will be notified of event %s of call %s.", event.seq, call.id)


def _webhook_topics(event: Event) -> list[Topic]:
    before, status = event.data.get("from"), event.data["status"]
    if before is None:
        return []
    happened = {
        Topic.PENDING: status == Status.PENDING,
        Topic.DECIDED: before == Status.PENDING and status in (Status.QUEUED, Status.REJECTED),
        Topic.FINISHED: status not in UNFINISHED,
    }
    return [topic for topic, has_happened in happened.items() if has_happened]


def _asks_people(event: Event) -> bool:
    """Whatever happens to a pending call, bar a preview, may change who is asked and until when."""
    return event.data["status"] == Status.PENDING and event.kind != "previewed"


def _webhooks(
    call: Call, event: Event, topics: list[Topic], known: list[Destination]
) -> list[Delivery]:
    return [
        Delivery(destination=hook, call=call, topic=topic, data=_facts(call, event, topic))
        for topic in topics
        for hook in known
        if topic in hook.topics and hook.agent_id in (None, call.agent_id)
    ]


def _facts(call: Call, event: Event, topic: Topic) -> dict[str, Any]:
    facts = {
        "at": timestamp(event.at),
        "id": str(call.id),
        "batch": str(call.batch_id) if call.batch_id else None,
        "tool": call.tool,
        "agent": call.agent.name,
        "status": call.status,
        "revision": event.seq,
    }
    return facts | {"decision": event.data.get("decision")} if topic == Topic.DECIDED else facts


def _routes(call: Call, known: list[Destination]) -> dict[Destination, set[str]]:
    """Each destination to tell, and for which groups. Those for all reviewers are the fallback."""
    places = [one for one in known if not one.is_webhook]
    routes: dict[Destination, set[str]] = {}
    for group in call.audiences if places else ():
        own = [place for place in places if place.group == group]
        for place in own or [place for place in places if not place.group]:
            routes.setdefault(place, set()).add(group)
    return routes


def _notices(call: Call, event: Event, routes: dict[Destination, set[str]]) -> list[Delivery]:
    if not routes:
        return []
    before = event.data.get("from")
    topic = Topic.RETURNED if before else Topic.ARRIVED
    earlier = Delivery.objects.filter(call=call, destination__is_webhook=False)
    if before != SUBMITTED:
        earlier.filter(UNSENT_REMINDER).delete()  # They are planned afresh below.
    past = list(earlier.exclude(state=State.DROPPED)) if before is None else []
    notices = []
    for place, groups in routes.items():
        own = [one for one in past if one.destination_id == place.id]
        told = {group for one in own for group in one.data["groups"]}
        if untold := groups - told:
            notices.append(_notice(call, place, topic, untold, event.at + GATHERING))
        if call.expires_at and not _was_reminded(own):
            warning = min((call.expires_at - (call.held_at or event.at)) / 4, LONGEST_WARNING)
            notices.append(_notice(call, place, Topic.EXPIRING, groups, call.expires_at - warning))
    return notices


def _was_reminded(past: list[Delivery]) -> bool:
    """Since the call last came back, if it has."""
    marks = [one for one in past if one.topic != Topic.ARRIVED]
    return bool(marks) and max(marks, key=lambda one: one.id).topic == Topic.EXPIRING


def _notice(
    call: Call, place: Destination, topic: Topic, groups: set[str], due_at: datetime
) -> Delivery:
    data = {"groups": sorted(groups)}
    return Delivery(destination=place, call=call, topic=topic, data=data, due_at=due_at)
