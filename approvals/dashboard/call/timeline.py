"""Describe a call's events in words."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.safestring import SafeString

from agents.identity.sessions import WAYS
from approvals.dashboard.call.preview import argument_changes, preview_changes
from approvals.dashboard.components.differences import Change
from approvals.dashboard.components.values import as_fields
from toolhub.audit.models import Event
from toolhub.calls.models import Call, Decision, Kind
from toolhub.calls.review.decision_channels import Channel, channel_in
from toolhub.calls.status import Status
from toolhub.display import shortened

LARGEST_LATE_OUTCOME = 5000

_TITLES = {
    "started": "Started",
    "unknown": "Outcome unknown",
    "turn_came": "Became next in its batch",
    "requeued": "Queued again",
    "cancel_requested": "Asked to stop",
    "tool_changed": "Judged again, as the tool changed",
    "late_outcome": "A late outcome arrived",
    "voted": "Approved, with more approvals to come",
    "edited": "Arguments edited",
    "previewed": "Preview taken",
    "preview_outdated": "Its preview is out of date, as another call changed the same thing",
    "preview_changed": "Came back unrun, as its preview changed",
    "preview_chosen": "Its preview is taken anew, as an admin chose one for the tool",
    "preview_refused": "Denied, as its preview says that it would fail",
    "escalated": "Escalated",
    "policy_changed": "Judged again, as the policy changed",
    "team_changed": "Judged again, as its agent's team changed",
    "fact_stale": "Judged again, as a fact had gone stale",
    "grant_revoked": "Judged again, as its grant was revoked",
    "vote_lapsed": "An approval no longer counts, as its reviewer was disabled",
    "approval_lapsed": "Judged again, as its approval no longer counts",
    "reviewer_changed": "Judged again, as a reviewer's roles or groups changed",
    "resubmitted": "Submitted again, as a new call",
    "linked": "Submitted in place of an earlier call",
    "acknowledged": "The late outcome was marked as seen",
    "erased": "Content erased",
}
_EFFECTS = {"ask": "Sent for review.", "allow": "Allowed without review.", "deny": "Denied."}
_CHANNELS: dict[str | None, str] = {
    Channel.PAGE: "on the call's page",
    Channel.BULK: "in bulk, together with other calls",
    Channel.API: "over the API",
    Channel.SLACK: "in Slack",
}


@dataclass(frozen=True)
class Answer:
    question: str
    choices: list[str]
    note: str


@dataclass(frozen=True)
class Seen:
    """This is what a reviewer decided on, where the call has changed since."""

    title: str
    arguments: SafeString
    preview: SafeString | None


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
    seen: Seen | None
    late: SafeString | None


def timeline_of(call: Call) -> list[Entry]:
    events = Event.objects.filter(chain=call.chain, seq__lte=call.revision).order_by("seq")
    return [_entry(call, event) for event in events]


def _entry(call: Call, event: Event) -> Entry:
    actor_kind, _, actor = event.actor.partition(":")
    answers = _answers(call, event)
    changes, notes = _changes(call, event), _notes(event)
    if event.kind == "submitted" and call.options.preview_refuses and _EFFECTS["ask"] in notes:
        notes[0] = "To be reviewed, unless its preview says that it would fail."
    if event.kind == "edited" and not changes and _is_whole(call):
        notes.append("Only a secret was changed.")
    seen = _seen(call, event)
    if "decision" in event.data and not seen and _is_whole(call):
        claim = "Saw" if _was_shown(call, event) else "The decision was on"
        notes.append(f"{claim} the call as this page shows it.")
    if how := _how(event):
        notes.append(how)
    # An edit that counts as an approval gives its comment to both events.
    comment = call.read(Kind.COMMENT, "", seq=event.seq)
    if event.kind == "edited" and comment == call.read(Kind.COMMENT, seq=event.seq + 1):
        comment = ""
    return Entry(
        title="Answered" if answers else _title(call, event),
        status=event.data["status"],
        actor_kind=actor_kind,
        actor=actor,
        at=event.at,
        notes=notes,
        comment=comment,
        answers=answers,
        changes=changes,
        seen=seen,
        late=_late(call, event),
    )


def _title(call: Call, event: Event) -> str:
    preview = call.read(Kind.PREVIEW, {}, seq=event.seq)
    match event.kind:
        case "previewed" if preview.get("error") and "would_fail" in preview:
            return "Its preview says that it would fail"
        case "previewed" if preview.get("error"):
            return "The preview failed"
        case "started" if call.payload(Kind.PREVIEW, seq=event.seq + 1):
            return "Preview taken again"  # It differed, so the tool itself never started.
        case "started" if call.is_caller_run:
            return "Claimed by its caller, to run it"
        case "settled":
            return f"Found to have {'taken' if event.data['took_effect'] else 'had no'} effect"
    return _TITLES.get(event.kind, event.kind.replace("_", " ").capitalize())


def _is_whole(call: Call) -> bool:
    return not (call.erased_at or call.damaged)


def _how(event: Event) -> str:
    if not (channel := _CHANNELS.get(channel_in(event.data))):
        return ""
    via = event.data["via"]
    verb = "Decided" if "decision" in event.data else "Edited"
    said = f"{'Approved by editing it' if via.get('by_edit') else verb} {channel}."
    if ways := [WAYS[via[key]] for key in ("signed_in", "factor") if via.get(key) in WAYS]:
        said += f" Signed in with {' and '.join(ways)}."
    if ago := via.get("confirmed_ago"):
        said += f" Confirmed with {WAYS[via['confirmed_by']]} {ago:,} s earlier."
    return said


def _was_shown(call: Call, event: Event) -> bool:
    """Return whether the call's page had shown the reviewer all that the decision covers."""
    # A rejection counts even if the preview came after the page was drawn.
    may_be_unseen = event.data["decision"] == Decision.REJECT and call.read(Kind.PREVIEW)
    return channel_in(event.data) == Channel.PAGE and not may_be_unseen


def _seen(call: Call, event: Event) -> Seen | None:
    if "decision" not in event.data or event.data["digest"] == call.digest or not _is_whole(call):
        return None
    then = {one.kind: one for one in call.stored if one.seq <= event.seq}
    preview = then[Kind.PREVIEW].value if Kind.PREVIEW in then else None
    shown = {name: value for name, value in (preview or {}).items() if value and name != "status"}
    arguments = as_fields(then[Kind.ARGUMENTS].value, call.definition.input_schema)
    title = "What they saw" if _was_shown(call, event) else "What they decided on"
    return Seen(title, arguments, as_fields(shown) if shown else None)


def _late(call: Call, event: Event) -> SafeString | None:
    payload = call.payload(Kind.LATE, seq=event.seq)
    if payload is None or not payload.value:
        return None
    fits = payload.size <= LARGEST_LATE_OUTCOME
    return as_fields(payload.value if fits else shortened(payload.text, LARGEST_LATE_OUTCOME))


def _changes(call: Call, event: Event) -> list[Change]:
    if not _is_whole(call):
        return []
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


def _rules(data: dict[str, Any]) -> str:
    if not data.get("policy"):
        return ""
    return f"Policy version {data['policy']}: {', '.join(data['rules']) or 'no rule applies'}."


def _escalation(requirements: list[dict[str, Any]]) -> str:
    groups = sorted(
        {name for one in requirements if one["escalated"] for name in one["escalate_to"]}
    )
    return f"Now also open to {', '.join(groups)}." if groups else ""


def _shortened(version: str) -> str:
    return version[:19] if version.startswith("sha256:") else version


def _notes(event: Event) -> list[str]:
    data = event.data
    notes = [
        _effect(event),
        _rules(data),
        "decision" in data and f"Their groups at the time: {', '.join(data['groups']) or 'none'}.",
        event.kind == "escalated" and _escalation(data["requirements"]),
        data.get("cause") and f"Cause: {data['cause']}.",
        data.get("lapsed") and event.kind != "vote_lapsed" and "Earlier decisions no longer count.",
        data.get("late") and "The outcome arrived late.",
        data.get("outcome") and f"Attempt {data['of_attempt']} ended as {data['outcome']}.",
        data.get("contradicts") and "This contradicts what a person did.",
        event.kind == "started" and data["attempt"] > 1 and f"Attempt {data['attempt']}.",
        "code_version" in data and f"Code version: {_shortened(data['code_version'])}.",
    ]
    return [note for note in notes if note]
