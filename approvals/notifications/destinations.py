"""Add, test and remove destinations, webhooks and Slack channels. Each change writes an event."""

import base64
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents.identity.names import listed, optional_group
from agents.identity.person_actions import active_reviewers
from agents.models import Agent
from approvals.models import Delivery, Destination, SlackMessage, State, Topic
from approvals.notifications import sending, transports, wording
from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log, timestamp
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, Refusal
from toolhub.calls.status import UNFINISHED, Status

WEBHOOK_TOPICS = (Topic.PENDING, Topic.DECIDED, Topic.FINISHED)

_LONGEST_URL = 2000
_LONGEST_NAME = 80
_CALLS_LOOKED_AT = 200
_MASK = "••••"
_CHANNEL = re.compile(r"(?:https://\S+/)?([CG][A-Z0-9]{6,30})/?(?:\?\S*)?", re.IGNORECASE)


def in_use() -> QuerySet[Destination]:
    return Destination.objects.filter(is_removed=False).select_related("agent").order_by("id")


def routable_groups() -> set[str]:
    """Return the groups that have a reviewer, or that the latest pending calls wait for."""
    pending = Call.objects.filter(status=Status.PENDING).order_by("-id")[:_CALLS_LOOKED_AT]
    groups = {group for person in active_reviewers() for group in person.groups}
    return groups.union(*(call.audiences for call in pending)) - {""}


def add_destination(url: str, *, group: str = "", name: str = "", actor: Actor) -> Destination:
    """Add an apprise URL through which `group`, or all reviewers, are notified."""
    url, name, group = _checked_url(url), _checked_label(name), optional_group(group)
    try:
        found = transports.ask_apprise(url=url)
    except transports.Undelivered as error:
        raise Refusal(str(error)) from None
    masked = f"{found['scheme']}://{_MASK}"  # In many schemes even the host is a token.
    place = Destination(name=name or found["service"], group=group, masked_url=masked)
    _store(place, actor, url=url)
    return place


def add_webhook(
    url: str,
    *,
    agent: Agent | None = None,
    topics: Iterable[str] = WEBHOOK_TOPICS,
    name: str = "",
    actor: Actor,
) -> tuple[Destination, str]:
    """Add a webhook, and return it with its signing secret, which is never shown again."""
    url, wanted = _checked_url(url), set(topics)
    if not wanted or not wanted.issubset(WEBHOOK_TOPICS):
        raise Refusal(f"Choose one or more of {', '.join(WEBHOOK_TOPICS)}.")
    webhook = Destination(
        name=_checked_label(name) or "Webhook",
        is_webhook=True,
        agent=agent,
        topics=[topic.value for topic in WEBHOOK_TOPICS if topic in wanted],
        masked_url=f"{_origin(url)}/{_MASK}",
    )
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    _store(webhook, actor, url=url, secret=secret)
    return webhook, secret


def add_channel(
    channel: str, tools: Iterable[str], *, team: str = "", group: str = "", actor: Actor
) -> Destination:
    """Show the pending calls of these tools, by the agents of one team or of none, in Slack."""
    from approvals.slack import api

    if not (found := _CHANNEL.fullmatch(channel.strip())):
        raise Refusal("Give the channel's link or its id, such as C0123456789, and not its name.")
    patterns = listed(word for text in tools for word in text.split())
    if not re.fullmatch(r"[\w*?!\[\] -]{1,2000}", " ".join(patterns), re.ASCII):
        raise Refusal("List the tools by name, or by patterns such as billing_*, with commas.")
    choice = {
        "channel": found[1].upper(),
        "team": optional_group(team),
        "group": optional_group(group),
    }
    new = Destination(tools=" ".join(patterns), masked_url=choice["channel"], **choice)
    try:
        new.name = api.channel_name(new.channel)[:_LONGEST_NAME]
    except transports.Undelivered as error:
        raise Refusal(str(error)) from None
    with transaction.atomic():
        _log("added", new, actor)
        if in_use().filter(**choice).exists():
            raise Conflict(f"{new.name} is there already. To change its tools, remove it first.")
        new.save(force_insert=True)
    return new


@transaction.atomic
def remove(destination: Destination, *, actor: Actor) -> None:
    if not in_use().filter(id=destination.id).update(is_removed=True, sealed=""):
        return
    if destination.channel:  # Messages that would go out of date lose their content and buttons.
        live = SlackMessage.objects.filter(destination=destination, call__status__in=UNFINISHED)
        Delivery.objects.bulk_create(
            Delivery(destination=destination, call_id=call, topic=Topic.CHANGED)
            for call in live.values_list("call", flat=True)
        )
    else:
        sending.drop(destination.deliveries.all(), "Its destination was removed.")
    _log("removed", destination, actor)


def send_test(destination: Destination) -> Delivery:
    """Try once, now, and put the outcome in the log."""
    data = {"at": timestamp(timezone.now())}
    test = Delivery(destination=destination, topic=Topic.TEST, data=data, attempts=1)
    if destination.is_webhook:
        test.detail = sending.attempt(lambda: transports.send_webhook(destination, test))
    elif destination.channel:
        from approvals.slack.posting import say

        test.detail = sending.attempt(lambda: say(destination, "Toolhub can post in this channel."))
    else:
        test.detail = sending.attempt(lambda: transports.send_message(destination, wording.trial()))
    test.state = State.FAILED if test.detail else State.SENT
    test.save(force_insert=True)
    return test


@transaction.atomic
def _store(new: Destination, actor: Actor, **private: str) -> None:
    _log("added", new, actor)  # First, because its lock puts two like additions in order.
    alike = in_use().filter(is_webhook=new.is_webhook, group=new.group, agent=new.agent, channel="")
    for other in alike:
        with suppress(InvalidTag):
            if other.decrypt()["url"] == private["url"]:
                raise Conflict(f"This URL has already been added, as {other.name}.")
    new.encrypt(**private)
    new.save(force_insert=True)


def _log(change: str, one: Destination, actor: Actor) -> None:
    details: dict[str, Any] = {"url": one.masked_url}
    if one.is_webhook:
        kind = "webhook"
        details |= {"agent": one.agent.name if one.agent else None, "topics": one.topics}
    elif one.channel:
        kind, tools = "slack_channel", one.tools.split()
        details = {"group": one.group, "channel": one.masked_url, "tools": tools, "team": one.team}
    else:
        kind = "destination"
        details |= {"group": one.group}
    log(CONFIGURATION, f"{kind}_{change}", actor=actor, **details, id=str(one.id), name=one.name)


def _checked_url(url: str) -> str:
    url = url.strip()
    if not 0 < len(url) <= _LONGEST_URL or not url.isprintable():
        raise Refusal(f"Give one URL, on one line, of up to {_LONGEST_URL:,} characters.")
    return url


def _checked_label(name: str) -> str:
    name = name.strip()
    if len(name) > _LONGEST_NAME or not name.isprintable() or "://" in name:
        raise Refusal(f"A name is up to {_LONGEST_NAME} printable characters, and is not a URL.")
    return name


def _origin(url: str) -> str:
    import httpx

    with suppress(httpx.InvalidURL, ValueError):
        parts = httpx.URL(url)
        host = parts.netloc.decode()
        is_reachable = parts.host and len(host) < 260 and 0 <= (parts.port or 0) < 2**16
        if parts.scheme in ("http", "https") and is_reachable and " " not in url:
            return f"{parts.scheme}://{host}"
    raise Refusal("A webhook's URL looks like https://example.com/toolhub, with no spaces.")
