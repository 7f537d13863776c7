"""A call's events, in words."""

from dataclasses import dataclass
from datetime import datetime

from toolhub.audit.models import Event
from toolhub.calls.models import Call, Kind

_TITLES = {
    "started": "Started",
    "unknown": "Outcome unknown",
    "requeued": "Queued again",
    "cancel_requested": "Asked to stop",
    "tool_changed": "Judged again, as the tool changed",
    "late_outcome": "A late outcome arrived",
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


def timeline_of(call: Call) -> list[Entry]:
    events = Event.objects.filter(chain=call.chain, seq__lte=call.revision).order_by("seq")
    return [_entry(call, event) for event in events]


def _entry(call: Call, event: Event) -> Entry:
    actor_kind, _, actor = event.actor.partition(":")
    answers = _answers(call, event)
    title = _TITLES.get(event.kind, event.kind.replace("_", " ").capitalize())
    return Entry(
        title="Answered" if answers else title,
        status=event.data["status"],
        actor_kind=actor_kind,
        actor=actor,
        at=event.at,
        notes=_notes(event),
        comment=call.read(Kind.COMMENT, "", seq=event.seq),
        answers=answers,
    )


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


def _notes(event: Event) -> list[str]:
    data = event.data
    notes = [
        _EFFECTS.get(data.get("effect", "")),
        data.get("cause") and f"Cause: {data['cause']}.",
        data.get("lapsed") and "Earlier decisions no longer count.",
        data.get("late") and "The outcome arrived late.",
        data.get("outcome") and f"Attempt {data['of_attempt']} ended as {data['outcome']}.",
        event.kind == "started" and data["attempt"] > 1 and f"Attempt {data['attempt']}.",
    ]
    return [note for note in notes if note]
