"""The database's side of previews: storing one, and sending back a call whose preview changed."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import frozen, quorum, resources
from toolhub.calls.hints import dispatch
from toolhub.calls.messages import UNSTABLE
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import WAITING, Status
from toolhub.calls.transitions import locked, record, transition
from toolhub.tools import jsontext

SECONDS = 30.0
MAX_TRIES = 2
MAX_RETURNS = 3

Preview = dict[str, Any]


def seconds_for(call: Call) -> float:
    return min(call.options.timeout, SECONDS) if call.options.preview else 0


def time_limit(call: Call) -> timedelta:
    """How long an attempt may take: the recheck of its preview, then its tool."""
    return timedelta(seconds=call.options.timeout + seconds_for(call))


def failed(kind: str, message: str) -> Preview:
    nothing = dict.fromkeys(("text", "table", "before", "after", "fingerprint", "resource"))
    return {"status": "failed", **nothing, "error": {"type": kind, "message": message}}


def differs(seen: Preview, fresh: Preview) -> bool:
    if seen["fingerprint"] is not None:
        seen, fresh = (
            {key: one[key] for key in ("fingerprint", "resource")} for one in (seen, fresh)
        )
    return not jsontext.same(seen, fresh)


def claim(call: Call, *, actor: Actor) -> bool:
    """Take on the preview of a `locked` call, unless another process is at it."""
    now = timezone.now()
    if call.preview_until and call.preview_until > now:
        return False
    if call.preview_tries >= MAX_TRIES:
        _store(call, failed("WorkerLost", "The process that took the preview died."), actor)
        return False
    until = now + timedelta(seconds=seconds_for(call) + 3)
    Call.objects.filter(id=call.id).update(
        preview_tries=call.preview_tries + 1, preview_until=until, due_at=until
    )
    return True


def store(claimed: Call, preview: Preview, *, actor: Actor) -> None:
    """Keep a preview, unless the call has ended or been edited meanwhile."""
    with locked(claimed.id) as call:
        if call.status in WAITING and call.awaits_preview and call.digest == claimed.digest:
            _store(call, preview, actor)


def _store(call: Call, preview: Preview, actor: Actor) -> None:
    record(call, "previewed", actor=actor, **_showing(call, preview))
    if call.status == Status.QUEUED:
        dispatch(call)


def send_back(call: Call, fresh: Preview, *, actor: Actor) -> None:
    """A `locked`, running call would not do what was approved. Its tool has not started."""
    change = {**_showing(call, fresh), "actor": actor, "returns": call.returns + 1}
    if call.cancel_requested_at:
        transition(call, to=Status.CANCELLED, **change)
    elif call.returns >= MAX_RETURNS:
        message = f"its preview changed again after each of {MAX_RETURNS + 1} approvals"
        change["payloads"][Kind.ERROR] = {"type": UNSTABLE, "message": message}
        transition(call, to=Status.FAILED, **change)
    else:
        data, now = {"lapsed": quorum.lapse_votes(call)}, timezone.now()
        held = quorum.holding(quorum.as_of_now(call, call.required, now), now)
        transition(call, to=Status.PENDING, kind="preview_changed", data=data, **change, **held)


def _showing(call: Call, preview: Preview) -> dict[str, Any]:
    return {
        "payloads": {Kind.PREVIEW: preview},
        "digest": frozen.with_preview(call, preview),
        "awaits_preview": False,
        "lock": resources.lock_for(preview),
    }
