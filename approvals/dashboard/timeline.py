"""A call's events, in words."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from approvals.dashboard.differences import Change
from approvals.dashboard.effect import argument_changes, preview_changes
from toolhub.audit.models import Event
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import Status

_TITLES = {
    "started": "Started",
    "unknown": "Outcome unknown",
    "requeued": "Queued again",
    "cancel_requested": "Asked to stop",
    "tool_changed": "Judged again, as the tool changed",
    "late_outcome": "A late outcome arrived",
    "voted": "Approved, with more approvals to come",
    "edited": "Arguments edited",
    "previewed": "Preview taken",
    "preview_changed": "Came back unrun, as its preview changed",
    "escalated": "Escalated",
    "policy_changed": "Judged again, as the policy changed",
    "grant_revoked": "Judged again, as its grant was revoked",
    "vote_lapsed": "An approval lapsed, as its reviewer was disabled",
    "approval_lapsed": "Judged again, as its approval no longer holds",
    "reviewer_changed": "Judged again, as a reviewer's roles or groups changed",
}
_EFFECTS = {"ask": "Held for review.", "allow": "Allowed without review.", "deny": "Denied."}


@dataclass(frozen=True)
class Answer:
    question: str
    choices: list[str]
    note: str


@dataclass(frozen=True)
class Entry:
    title: str
    status: str
    actor_kind: str
    actor: str
    at: datetime
    notes: list[str]
    comment: str
    answers: list[Answer]
    changes: list[Change]


def timeline_of(call: Call) -> list[Entry]:
    events = Event.objects.filter(chain=call.chain, seq__lte=call.revision).order_by("seq")
    return [_entry(call, event) for event in events]


def _entry(call: Call, event: Event) -> Entry:
    actor_kind, _, actor = event.actor.partition(":")
    answers = _answers(call, event)
    title = _TITLES.get(event.kind, event.kind.replace("_", " ").capitalize())
    changes, notes = _changes(call, event), _notes(event)
    if event.kind == "edited" and not changes:
        notes.append("Only a secret was changed.")
    if event.kind == "previewed" and call.read(Kind.PREVIEW, {}, seq=event.seq).get("error"):
        title = "The preview failed"
    if event.kind == "started" and call.payload(Kind.PREVIEW, seq=event.seq + 1):
        title = "Preview taken again"  # It differed, so the tool itself never started.
    # An edit that counts as an approval gives its comment to both events.
    comment = call.read(Kind.COMMENT, "", seq=event.seq)
    if event.kind == "edited" and comment == call.read(Kind.COMMENT, seq=event.seq + 1):
        comment = ""
    return Entry(
        title="Answered" if answers else title,
        status=event.data["status"],
        actor_kind=actor_kind,
        actor=actor,
        at=event.at,
        notes=notes,
        comment=comment,
        answers=answers,
        changes=changes,
    )


def _changes(call: Call, event: Event) -> list[Change]:
    if event.kind in ("edited", "tool_changed"):
        return argument_changes(call, event.seq)
    return preview_changes(call, event.seq) if call.payload(Kind.PREVIEW, seq=event.seq) else []


def _answers(call: Call, event: Event) -> list[Answer]:
    given = call.read(Kind.ANSWERS, {"answers": {}}, seq=event.seq)
    return [
        Answer(
            question,
            choices=answer if isinstance(answer, list) else [answer],
            note=given["annotations"].get(question, {}).get("notes", ""),
        )
        for question, answer in given["answers"].items()
    ]


def _effect(event: Event) -> str | None:
    data = event.data
    if data.get("grant"):
        return f"Allowed by grant {data['grant']}."
    if data.get("effect") == "ask" and data["status"] == Status.QUEUED:
        return "The approvals that it has are enough."
    return _EFFECTS.get(data.get("effect", ""))


def _escalation(requirements: list[dict[str, Any]]) -> str:
    groups = sorted(
        {name for one in requirements if one["escalated"] for name in one["escalate_to"]}
    )
    return f"Now also open to {', '.join(groups)}." if groups else ""


def _notes(event: Event) -> list[str]:
    data = event.data
    notes = [
        _effect(event),
        event.kind == "escalated" and _escalation(data["requirements"]),
        data.get("cause") and f"Cause: {data['cause']}.",
        data.get("lapsed") and event.kind != "vote_lapsed" and "Earlier decisions no longer count.",
        data.get("late") and "The outcome arrived late.",
        data.get("outcome") and f"Attempt {data['of_attempt']} ended as {data['outcome']}.",
        event.kind == "started" and data["attempt"] > 1 and f"Attempt {data['attempt']}.",
    ]
    return [note for note in notes if note]
