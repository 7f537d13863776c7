"""Write notifications. They contain names, times and links, and nothing that an agent wrote."""

import re
from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple

from agents.web import link
from approvals.models import Topic
from toolhub.calls.models import Call

MOST_LISTED = 5

# No service reads a single _ + or - between letters or digits, as in refund_order, as markup.
_ACTIVE = re.compile(r"[^A-Za-z0-9_+-]|(?<![A-Za-z0-9])[_+-]|[_+-](?![A-Za-z0-9])")
_STAND_INS = {"@": "(at)", ".": "(dot)"}

_ONE_AND_MANY: dict[str, tuple[str, str]] = {
    Topic.RETURNED: ("approved call came back for review", "approved calls came back for review"),
    Topic.EXPIRING: ("call expires soon", "calls expire soon"),
    Topic.ARRIVED: ("call waits for review", "calls wait for review"),
}
_URGENCY = list(_ONE_AND_MANY)
_NOTES: dict[str, str] = {Topic.RETURNED: " once more", Topic.EXPIRING: " still", Topic.ARRIVED: ""}


class Message(NamedTuple):
    title: str
    body: str


def inert(name: str) -> str:
    """Return a name in a form that no chat service reads as a mention, a link or markup."""
    return _ACTIVE.sub(lambda found: _STAND_INS.get(found[0], "·"), name)


def about(notices: Sequence[tuple[str, Call]]) -> Message:
    """Return one message for many calls, naming each once, under its most urgent topic."""
    topics: dict[Call, str] = {}
    for topic, call in sorted(notices, key=lambda notice: _URGENCY.index(notice[0])):
        topics.setdefault(call, topic)
    counts = [(list(topics.values()).count(topic), words) for topic, words in _ONE_AND_MANY.items()]
    title = ", ".join(f"{count} {words[count > 1]}" for count, words in counts if count)
    lines = [_entry(call, topic) for call, topic in list(topics.items())[:MOST_LISTED]]
    if len(topics) > MOST_LISTED:
        lines.append(f"And {len(topics) - MOST_LISTED} more in the queue:\n{link()}")
    return Message(f"Toolhub: {title}", "\n\n".join(lines))


def trial() -> Message:
    return Message("Toolhub: a test", f"Calls that wait for review will be named here.\n{link()}")


def _entry(call: Call, topic: str) -> str:
    text = f"Agent {inert(call.agent.name)}{_NOTES[topic]} needs a decision on {inert(call.tool)}"
    if groups := sorted(call.audiences - {""}):
        text += f" from {', '.join(map(inert, groups))}"
    if call.expires_at:
        text += f" by {call.expires_at.astimezone(UTC):%d %b %H:%M} UTC"
    return f"{text}.\n{link(call.get_absolute_url())}"
