"""Work out what a call's events of format 1 imply about the columns that later formats state."""

from datetime import UTC, datetime, timedelta
from typing import Any

from toolhub.audit.chains import ANY, Before, Body, lead
from toolhub.audit.receipts import ERASED
from toolhub.calls.models.installation import definition_of
from toolhub.calls.status import UNFINISHED, WAITING

_A_MOMENT = timedelta(minutes=1)  # These times were read under the call's lock.
_MARKS = {
    "edited": {"edited": True},
    "settled": {"settled": True},
    "acknowledged": {"contradicted": False},
}
_TIMES = {ERASED: "erased_at", "cancel_requested": "cancel_requested_at"}


def add_implied(said: dict[str, Any], event: Body) -> None:
    """Add what the event implies to `said`, which has its data and that of earlier events."""
    data, kind, now = event["data"], event["kind"], Before(event["at"], _A_MOMENT)
    if event["seq"] == 1:
        said["created_at"] = _submitted(event)
    if kind in _MARKS:
        said |= _MARKS[kind]
    if kind in _TIMES:
        said[_TIMES[kind]] = now
    if "contradicts" in data:
        said["contradicted"] = True
    if "arguments" in data["payloads"]:
        said["awaits_preview"] = bool(definition_of(said["version"]).options.get("preview"))
    elif "preview" in data["payloads"]:
        said["awaits_preview"] = False
    if "from" in data:
        _add_move(said, data, now)
    if "requirements" in data and data["status"] == "pending":
        _add_deadlines(said, data["requirements"])


def _submitted(first: Body) -> Before:
    """Return when a call was created, from the time in its id, which was made just before."""
    made = int(first["chain"][5:18].replace("-", ""), 16) / 1000
    since = lead(datetime.fromtimestamp(made, UTC), first["at"]) + timedelta(seconds=1)
    loose = Before(first["at"])
    return Before(loose.at, since) if timedelta() < since < loose.at_most else loose


def _add_move(said: dict[str, Any], data: dict[str, Any], now: Before) -> None:
    before, status = data["from"], data["status"]
    if before == "running" and "preview" in data["payloads"]:
        said["returns"] = said["returns"] + 1
    if status == "pending":
        said["held_at"] = now
    elif status == "queued":
        said["expires_at"] = ANY  # It came from a setting.
    elif status == "running":
        said["started_at"], said["notes"] = now, ANY
    if status not in UNFINISHED:
        said["finished_at"] = now
        if "result" in data["payloads"] or said["erased_at"]:
            said["result_truncated"] = ANY
        if status == "cancelled" and before in WAITING:
            said["cancel_requested_at"] = now


def _add_deadlines(said: dict[str, Any], requirements: list[dict[str, Any]]) -> None:
    held = said["held_at"]
    since = held if type(held) is Before else Before(held, _A_MOMENT)

    def after(waits: list[float]) -> Before:
        return since._replace(plus=timedelta(seconds=min(waits)))

    expiries = [one["expires_after"] for one in requirements]
    open_ones = [one for one in requirements if not (one["escalated"] or one["met"])]
    escalations = [one["escalate_after"] for one in open_ones if one["escalate_after"]]
    said["expires_at"] = after(expiries) if all(expiries) else ANY
    said["escalates_at"] = after(escalations) if escalations else None
