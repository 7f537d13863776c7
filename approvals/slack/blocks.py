"""Lay out a call as a Slack message, and the form that asks for a rejection's reason.

All text is `plain_text`, in which Slack reads no markup, mention or emoji. What an agent or a tool
wrote is shown as JSON, one value a line, so that it cannot pass for another line of the message.
"""

import html
import json
import re
from dataclasses import dataclass
from datetime import UTC
from typing import Any, NamedTuple
from uuid import UUID

from agents.web import link
from approvals.invisible_characters import escaped_json
from approvals.models import SlackMessage
from approvals.notifications.wording import inert
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.review import quorum
from toolhub.calls.status import Status
from toolhub.display import counted

Block = dict[str, Any]

LONGEST_SECTION = 3000  # This is Slack's limit, and so is the next.
LONGEST_REASON = 3000
LONGEST_REMARK = 1000
REASON = "reason"

# Slack may run spaces together, decode three entities, and draw a link, mention or emoji.
_ALTERED = re.compile(r"(?<= ) |&(?=(?:lt|gt|amp);)|<(?=[!@#]|[\w+.-]+:)|(?<!\w):(?=[\w+-]+:)")
_PREVIEW_FIELDS = ("by", "text", "table", "before", "after", "would_fail", "error")
_OUTCOMES: dict[str, str] = {
    Status.SUCCEEDED: "It succeeded.",
    Status.FAILED: "It failed.",
    Status.TIMED_OUT: "It timed out.",
    Status.DENIED: "It was denied.",
    Status.EXPIRED: "It expired.",
    Status.CANCELLED: "It was cancelled.",
    Status.UNKNOWN: "Its outcome is unknown.",
}


class Seen(NamedTuple):
    """What a message showed. Its buttons carry this, and Slack sends it back with a press."""

    message: UUID
    digest: str
    decisions: int

    def as_text(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def from_text(cls, text: str) -> "Seen":
        message, digest, decisions = text.split()
        return cls(UUID(message), digest, int(decisions))


@dataclass(frozen=True)
class Layout:
    """A message about a call whose content was read with `damaged_payloads.load`."""

    message: SlackMessage
    call: Call

    def bare(self, note: str = "") -> dict[str, Any]:
        """Return the message with names and a link alone."""
        return self._around([section(note)] if note else [], [])

    def whole(self) -> dict[str, Any]:
        call = self.call
        if call.erased_at:
            return self.bare("This call's content was erased.")
        if not self.message.destination.shows(call):
            return self.bare("This call is no longer shown in this channel.")
        why = call.read(Kind.VERDICT, {}).get("reasons", [])
        texts = [
            self._arguments() or "The arguments are too long to show here.",
            self._preview() or ("The preview is too long to show here." * self._has_preview),
            _remark("Why it needs approval", " ".join(why)),
            _remark("The agent claims", call.read(Kind.REASON)),
        ]
        if call.status != Status.PENDING:
            return self._around([section(one) for one in [*texts, self._outcome()] if one], [])
        bar = self.bar_to_approving()
        seen = Seen(self.message.id, call.digest, len(call.votes)).as_text()
        buttons = [] if bar else [_button("Approve", Decision.APPROVE, value=seen, style="primary")]
        buttons.append(_button("Reject…", Decision.REJECT, value=seen, style="danger"))
        return self._around([section(one) for one in [*texts, self._needs(), bar] if one], buttons)

    def bar_to_approving(self) -> str:
        """Return why nobody may approve from this message, or ""."""
        call = self.call
        if call.damaged:
            return "Part of this call is damaged in the database, so it cannot be approved."
        if not self._arguments() or (self._has_preview and not self._preview()):
            return "This message cannot show all that would run, so approve it in Toolhub."
        if call.definition.asks_questions:
            return "This call asks a question, so answer it in Toolhub."
        if call.options.requires_user_interaction:
            return "Its tool must be approved on the call's own page, so open it in Toolhub."
        if any(one.confirm_within for one in call.required if not one.met):
            return "Its approver must confirm who they are, so approve it in Toolhub."
        return "Approval waits for the preview." if call.awaits_preview else ""

    @property
    def _has_preview(self) -> bool:
        return bool(self.call.read(Kind.PREVIEW))

    def _arguments(self) -> str | None:
        call = self.call
        title = "Arguments, as edited by a reviewer" if call.edited else "Arguments"
        folder = call.read(Kind.CONTEXT, {}).get("cwd") if call.is_caller_run else None
        if folder:  # A relative path means nothing without it.
            title += f", to run in {_literal(folder)}"
        return _fields(title, call.read(Kind.ARGUMENTS, {}))

    def _preview(self) -> str | None:
        if not (preview := self.call.read(Kind.PREVIEW)):
            return None
        title = "Preview, as its caller reports" if self.call.is_caller_run else "Preview"
        shown = {key: preview[key] for key in _PREVIEW_FIELDS if preview.get(key) is not None}
        return _fields(title, shown)

    def _approvers(self) -> str:
        names = sorted(person.name for person in quorum.approvers(self.call))
        return _cut(f"Approved by {', '.join(names)}.") if names else ""

    def _needs(self) -> str:
        call = self.call
        needs = [
            f"{counted(one.approvals, 'approval')} from "
            + (" or ".join(one.groups) or "any reviewer")
            for one in call.required
            if not one.met
        ]
        sentences = [_cut(f"It needs {', and '.join(dict.fromkeys(needs))}."), self._approvers()]
        if any(vote.lapsed for vote in call.votes):
            sentences.append("An earlier approval no longer counts.")
        if call.expires_at:
            sentences.append(f"It expires on {call.expires_at.astimezone(UTC):%d %b at %H:%M} UTC.")
        return " ".join(filter(None, sentences))

    def _outcome(self) -> str:
        call = self.call
        if call.status == Status.REJECTED:
            last = call.votes[-1]
            who = f"Rejected by {last.reviewer.name}"
            return _remark(who, call.read(Kind.COMMENT, seq=last.seq)) or f"{who}."
        outcome = f"{self._approvers()} {_OUTCOMES.get(call.status, '')}"
        return outcome.strip() or "It no longer needs approval."

    def _around(self, sections: list[Block], buttons: list[Block]) -> dict[str, Any]:
        call = self.call
        opening = _button("Open in Toolhub", "open", url=link(call.get_absolute_url()))
        return {
            # Slack uses this for alerts, and reads markup in it.
            "text": f"Agent {inert(call.agent.name)} asked to run {inert(call.tool)}",
            "blocks": [
                {"type": "header", "text": _plain(_headline(call))},
                *sections,
                {"type": "actions", "elements": [*buttons, opening]},
            ],
        }


def reason_form(call: Call, seen: Seen) -> Block:
    box = {
        "type": "plain_text_input",
        "action_id": REASON,
        "multiline": True,
        "focus_on_load": True,
        "max_length": LONGEST_REASON,
    }
    label, hint = _plain("Reason"), _plain("The agent is told it, and this channel sees it.")
    return {
        "type": "modal",
        "callback_id": Decision.REJECT,
        "private_metadata": seen.as_text(),
        "title": _plain("Reject this call"),
        "submit": _plain("Reject"),
        "close": _plain("Cancel"),
        "blocks": [
            section(f"{_headline(call)}."),
            {"type": "input", "block_id": REASON, "label": label, "hint": hint, "element": box},
        ],
    }


def section(text: str) -> Block:
    """Return a block of text that Slack does not fold behind "See more"."""
    return {"type": "section", "text": _plain(text), "expand": True}


def _headline(call: Call) -> str:
    return f"{call.agent.name} asked to run {call.tool}"


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def _button(label: str, action: str, **more: str) -> Block:
    return {"type": "button", "text": _plain(label), "action_id": action, **more}


def _fields(title: str, values: dict[str, Any]) -> str | None:
    """Return every value under a title, or None if that does not fit in one section."""
    if len(json.dumps(values, ensure_ascii=False)) > 2 * LONGEST_SECTION:
        return None  # This saves escaping megabytes.
    lines = [
        f"• {key if re.fullmatch('[A-Za-z0-9_]+', key) else _literal(key)}: {_literal(value)}"
        for key, value in values.items()
    ]
    text = "\n".join([title, *lines]) if lines else f"{title}: none"
    return text if _size(text) <= LONGEST_SECTION else None


def _remark(title: str, text: str | None) -> str:
    return _cut(f"{title}: {_literal(text[:LONGEST_REMARK])}") if text else ""


def _cut(text: str) -> str:
    kept = text[:LONGEST_REMARK]
    while _size(kept) > LONGEST_REMARK:
        kept = kept[:-20]
    return text if kept == text else f"{kept}…"


def _literal(value: Any) -> str:
    """Return one line of JSON that Slack shows just as it is."""
    text = escaped_json(json.dumps(value, ensure_ascii=False))
    return _ALTERED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _size(text: str) -> int:
    """Count text in the largest way that Slack might: in bytes, after escaping it."""
    return len(json.dumps(html.escape(text, quote=False), ensure_ascii=False).encode())
