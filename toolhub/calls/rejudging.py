"""Judging a waiting call again, because its tool's schemas or options have changed."""

from typing import Any

from django.conf import settings

from toolhub.audit.actors import Actor
from toolhub.calls import frozen
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import WAITING
from toolhub.calls.submission import context_for
from toolhub.calls.transitions import dispatch, locked, record, transition
from toolhub.calls.verdicts import deny, judge, lapse_votes
from toolhub.tools.arguments import ArgumentsChanged
from toolhub.tools.errors import InvalidArguments
from toolhub.tools.screening import Screening, screen
from toolhub.tools.tool import Tool


def rejudge(seen: Call, tool: Tool, *, actor: Actor) -> None:
    """Put the call through the new version as if it had just arrived. Its votes lapse."""
    ctx = context_for(seen, tool, seen.read(Kind.CONTEXT, {}))
    outcome: Screening | Exception
    try:
        outcome = screen(tool, frozen.unseal(seen)[0], ctx, settings.MAX_NESTING)
    except (InvalidArguments, ArgumentsChanged) as error:
        outcome = error
    with locked(seen.id) as call:
        if call.status not in WAITING or call.digest != seen.digest:
            return
        if isinstance(outcome, Screening):
            _move_to_version(call, tool, outcome, actor)
        else:
            deny(call, f"The tool changed, and the arguments no longer fit: {outcome}", actor=actor)


def _move_to_version(call: Call, tool: Tool, screening: Screening, actor: Actor) -> None:
    definition, context = tool.definition, call.read(Kind.CONTEXT, {})
    verdict = judge(screening.permission)
    change: dict[str, Any] = {
        "actor": actor,
        "payloads": {
            **frozen.payloads_for(call, screening.arguments),
            Kind.VERDICT: verdict.as_json(),
        },
        "data": {
            "version": definition.digest,
            "effect": verdict.effect,
            "lapsed": lapse_votes(call),
        },
        "version_id": definition.digest,
        "digest": frozen.digest_of(call, definition.behaviour, screening.arguments, context),
        "needs_approval": verdict.effect != "allow",
    }
    if verdict.status != call.status:
        transition(call, to=verdict.status, kind="tool_changed", **change)
        return
    record(call, "tool_changed", **change)
    if verdict.effect == "allow":
        dispatch(call)
