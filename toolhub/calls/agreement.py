"""Whether what is stored of a call is what its events say."""

from datetime import datetime, timedelta
from itertools import repeat
from typing import Any, NamedTuple
from uuid import UUID

from toolhub.audit.chains import Body, apart
from toolhub.audit.receipts import ERASED, agent_named
from toolhub.audit.signatures import BrokenRecord
from toolhub.audit.snapshot import parsed
from toolhub.calls.status import SUBMITTED, UNFINISHED


class StoredCall(NamedTuple):
    """The columns of a call that are on the record, as `plain_rows` gives them."""

    key: str  # Its id, as the database spells it.
    revision: int
    head: str
    salt: str
    agent_name: str
    tool: str
    version: str
    status: str
    digest: str
    attempt: int
    requirements: str
    rules: str
    grant: int | None
    needs_approval: bool
    reviewed: bool
    batch: UUID | str | None
    retry_of: UUID | str | None
    created_at: datetime
    finished_at: datetime | None
    erased_at: datetime | None


DECISION_COLUMNS = ("seq", "reviewer__name", "decision", "digest", "groups", "lapsed", "created_at")

# A call's times are read from the clock a moment before its event's is.
_LEEWAY = timedelta(minutes=10)

Digest = tuple[int, str, str]
"""Of a payload: its event's number, its kind, and its salted hash."""


def check_call(
    call: StoredCall, events: list[Body], payloads: list[Digest], decisions: list[Any]
) -> None:
    name = events[0]["chain"]
    said: dict[str, Any] = {"status": SUBMITTED}
    digests: list[Digest] = []
    lapsed: list[int] = []
    rules: set[str] = set()
    votes, moved_at, is_erased = [], "", False
    for event in events:
        data, seq = event["data"], event["seq"]
        # A status that was forged and then acted on shows only here: the row has moved on since.
        if data.get("from", data["status"]) != said["status"]:
            raise BrokenRecord(f"{name}: its status was changed with no event before event {seq}")
        said |= data
        if "from" in data:
            moved_at = event["at"]
        if event["kind"] == ERASED:
            digests, is_erased = [], True
        for kind, digest in data["payloads"].items():
            digests.append((seq, kind, digest))
        if "rules" in data:
            rules.update(data["rules"])
        if "lapsed" in data:
            lapsed += data["lapsed"]
        if "decision" in data:
            votes.append(event)
    agrees = {
        "agent": call.agent_name == agent_named(events[0]),
        "tool": call.tool == said["tool"],
        "version": call.version == said["version"],
        "status": call.status == said["status"],
        "digest": call.digest == said["digest"],
        "attempt": call.attempt == said["attempt"],
        "list of requirements": parsed(call.requirements) == said["requirements"],
        "list of rules": parsed(call.rules) == sorted(rules),
        "grant": call.grant == said["grant"],
        "need for approval": call.needs_approval == (said["effect"] != "allow"),
        "batch": _text(call.batch) == said.get("batch"),
        "link to an earlier call": _text(call.retry_of) == said.get("retry_of"),
        "time of submission": _is_about(call.created_at, events[0]["at"]),
        "time of ending": said["status"] in UNFINISHED or _is_about(call.finished_at, moved_at),
        "mark of erasure": bool(call.erased_at) == is_erased,
    }
    if not all(agrees.values()):
        what = next(what for what, does in agrees.items() if not does)
        raise BrokenRecord(f"{name}: its {what} is not what its events say")
    _check_payloads(name, digests, payloads)
    are_as_many = len(decisions) == len(votes) and call.reviewed == bool(votes)
    if not (are_as_many and all(map(_is_recorded, decisions, votes, repeat(lapsed)))):
        raise BrokenRecord(f"{name}: its decisions are not what its events say")


def _check_payloads(name: str, said: list[Digest], stored: list[Digest]) -> None:
    if sorted(said) == sorted(stored):
        return
    seq, kind, _ = min(set(said) ^ set(stored), default=stored[0] if stored else said[0])
    if not any(one[:2] == (seq, kind) for one in stored):
        raise BrokenRecord(f"{name}: its {kind} payload of event {seq} is gone, and was not erased")
    raise BrokenRecord(f"{name}: its {kind} payload does not match event {seq}")


def _is_recorded(stored: Any, event: Body, lapsed: list[int]) -> bool:
    _, seq, person, decision, digest, groups, has_lapsed, at = stored
    data = event["data"]
    return (
        (seq, f"person:{person}", has_lapsed) == (event["seq"], event["actor"], seq in lapsed)
        and (decision, digest, parsed(groups)) == (data["decision"], data["digest"], data["groups"])
        and not apart(at, event["at"])
    )


def _is_about(stored: datetime | None, said: str) -> bool:
    return stored is not None and apart(stored, said) < _LEEWAY


def _text(value: object) -> str | None:
    return None if value is None else str(UUID(str(value)))
