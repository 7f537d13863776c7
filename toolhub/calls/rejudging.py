"""Giving a waiting call other arguments: its tool has changed, or a reviewer has edited it."""

from typing import Any

from django.conf import settings

from toolhub.audit.actors import Actor
from toolhub.calls import frozen, governing, quorum
from toolhub.calls.hints import dispatch
from toolhub.calls.models import Call, Kind, Tally
from toolhub.calls.status import WAITING
from toolhub.calls.submission import context_for
from toolhub.calls.transitions import locked
from toolhub.calls.verdicts import Stance, Verdict, kept_for_review
from toolhub.tools.arguments import ArgumentsChanged
from toolhub.tools.errors import InvalidArguments
from toolhub.tools.screening import Screening, screen
from toolhub.tools.tool import Tool


def rejudge(seen: Call, tool: Tool, *, actor: Actor) -> None:
    """Put the call through the new version of its tool, as if it had just arrived."""
    ctx = context_for(seen, tool, seen.read(Kind.CONTEXT, {}))
    outcome: Screening | Exception
    try:
        outcome = screen(tool, frozen.before_any_update(seen), ctx, settings.MAX_NESTING)
    except (InvalidArguments, ArgumentsChanged) as error:
        outcome = error
    with locked(seen.id) as call:
        if (
            call.status not in WAITING
            or call.is_overdue
            or call.frozen_digest != seen.frozen_digest
        ):
            return
        if not isinstance(outcome, Screening):
            reason = f"The tool changed, and the arguments no longer fit: {outcome}"
            governing.deny(call, reason, actor=actor)
            return
        call.version_id = tool.definition.digest
        verdict = verdict_on(call, outcome)
        data = {"version": call.version_id}
        refreeze(call, outcome, verdict, "tool_changed", actor, data, version_id=call.version_id)


def verdict_on(call: Call, screening: Screening) -> Verdict:
    """The verdict on a `locked` call's new arguments, which limits count as the latest of all."""
    Tally.objects.filter(call=call.id).delete()
    stance = Stance.of(screening, is_question=call.definition.asks_questions)
    verdict = governing.judge(call, stance, screening.arguments.shown, call.read(Kind.CONTEXT, {}))
    return kept_for_review(verdict) if call.needs_approval else verdict


def refreeze(
    call: Call,
    screening: Screening,
    verdict: Verdict,
    kind: str,
    actor: Actor,
    data: dict[str, Any],
    payloads: dict[Kind, Any] | None = None,
    **changes: Any,
) -> None:
    """Store a `locked` call's new arguments. Its votes lapse, and its preview is taken anew."""
    arguments = screening.arguments
    payloads = {**(payloads or {}), **frozen.payloads_for(call, screening)}
    if call.read(Kind.PREVIEW):
        payloads[Kind.PREVIEW] = None
    governing.settle(
        call,
        verdict,
        kind,
        actor=actor,
        payloads=payloads,
        data={**data, "lapsed": quorum.lapse_votes(call)},
        **frozen.fields_for(call, arguments, call.read(Kind.CONTEXT, {})),
        **changes,
    )
    if not call.finished:
        dispatch(call)
