"""Accept the calls that a model made in one turn, and store them in one transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings

from toolhub.calls.actions import batch_events, duplicates, submission
from toolhub.calls.actions.submission import Draft, Request
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.deployment import catalogue
from toolhub.calls.messages import invalid_message, text_for_model
from toolhub.calls.models import Batch, BatchEntry
from toolhub.calls.refusals import Conflict, Refusal, UnknownTool
from toolhub.calls.review.verdicts import Stance
from toolhub.calls.status import Status
from toolhub.policy.cel.earlier_values import Deferred
from toolhub.tools.arguments.screening import is_parallel_safe
from toolhub.tools.errors import InvalidArguments
from toolhub.tools.masking import Scrubber
from toolhub.tools.schemas import time_limit

if TYPE_CHECKING:
    from agents.models import Agent


@dataclass(frozen=True)
class Item:
    """One call as the model made it. `fault` says why it cannot even be read."""

    tool_call_id: str
    tool: str
    arguments: Any = None
    fault: InvalidArguments | None = None


@dataclass(frozen=True)
class Turn:
    """The built-in agent's part in a batch that is one turn of its run."""

    run_id: UUID
    may_use: Callable[[str], bool]
    """This narrows the agent's allow list."""
    note: Callable[[Batch], None]
    """This is called in the batch's transaction, and can undo it by raising."""


@dataclass(frozen=True)
class BatchRequest:
    items: list[Item]
    dialect: str
    reason: str
    context: dict[str, Any]
    turn: Turn | None = None
    trace: Mapping[str, Any] = field(default_factory=dict, repr=False)


def submit_batch(agent: "Agent", request: BatchRequest, *, key: str | None) -> tuple[Batch, bool]:
    """Return the batch, and whether it is new. An invalid call does not stop the others."""
    check_size(len(request.items))
    items = [_readable(item) for item in request.items]
    sent = [
        [one.tool_call_id, one.tool, duplicates.as_sent(one.arguments), str(one.fault)]
        for one in items
    ]
    whole = ["batch", sent, request.dialect, request.reason, request.context]
    fingerprint = keyed_hash("request", whole)

    def earlier() -> tuple[Batch, bool] | None:
        target = duplicates.earlier_request(agent, key, fingerprint)
        return (Batch.objects.get(id=target), False) if target else None

    def store() -> tuple[Batch, bool]:
        run_id = request.turn.run_id if request.turn else None
        batch = Batch.objects.create(agent=agent, dialect=request.dialect, run_id=run_id)
        duplicates.remember_request(agent, key, fingerprint, batch.id)
        places = enumerate(zip(items, drafts, stages, strict=True))
        entries = BatchEntry.objects.bulk_create(_entry(batch, at, *place) for at, place in places)
        batch_events.note_submission(batch, entries)
        if request.turn:
            request.turn.note(batch)
        return batch, True

    if found := earlier():
        return found
    stages = _stages(agent, items, request.turn)
    with time_limit.sharing():
        drafts = _without_secrets([_draft(agent, item, request) for item in items], request.reason)
    valid = [draft for draft in drafts if isinstance(draft, Draft)]
    for position, draft in enumerate(valid):
        draft.case.in_batch = partial(_as_earlier, valid, position)
    return submission.despite_races(store, earlier, valid)


def _as_earlier(drafts: list[Draft], count: int) -> list[dict[str, Any]]:
    """Describe the first calls of a batch as `earlier` does, with the status that they will get."""
    statuses = {"allow": Status.QUEUED, "ask": Status.PENDING, "deny": Status.DENIED}

    def described(draft: Draft) -> dict[str, Any]:
        stance = Stance.of(draft.screening, is_question=draft.tool.asks_questions)
        status = statuses[draft.case.likely_effect(stance)].value
        arguments = Deferred(lambda: draft.case.arguments)
        return {"tool": draft.call.tool, "arguments": arguments, "status": status}

    return list(map(described, drafts[:count]))


def check_size(count: int) -> None:
    if count > settings.MAX_BATCH_CALLS:
        raise Refusal(
            f"This batch has {count:,} calls; the limit is "
            f"{settings.MAX_BATCH_CALLS} (TOOLHUB_MAX_BATCH_CALLS). Split it."
        )


def answer_to(entry: BatchEntry) -> tuple[str, bool]:
    """Return what the model is told of an entry, and whether that is an error."""
    if entry.call is None:
        return entry.problem["message"], True
    return text_for_model(entry.call), entry.call.finished and entry.call.status != Status.SUCCEEDED


def _readable(item: Item) -> Item:
    try:
        submission.check_readable(item.arguments)
    except InvalidArguments as fault:
        return Item(item.tool_call_id, item.tool, fault=item.fault or fault)
    return item


def _stages(agent: "Agent", items: list[Item], turn: Turn | None) -> list[int]:
    """Return each item's stage. Parallel-safe neighbours share one; any other has its own."""
    stages: list[int] = []
    stage, is_open = -1, False
    for item in items:
        tool = catalogue.find(item.tool) if _may_call(agent, item.tool, turn) else None
        is_safe = tool is not None and not item.fault and is_parallel_safe(tool, item.arguments)
        stage += not (is_safe and is_open)
        is_open = is_safe
        stages.append(stage)
    return stages


def _may_call(agent: "Agent", tool: str, turn: Turn | None) -> bool:
    return agent.may_call(tool) and (turn is None or turn.may_use(tool))


def _draft(agent: "Agent", item: Item, batch: BatchRequest) -> Draft | Exception:
    if batch.turn and not (
        _may_call(agent, item.tool, batch.turn)
        and (catalogue.find(item.tool) or catalogue.held_because(item.tool))
    ):
        # The usual refusal would suggest tools that the built-in agent was not given.
        return UnknownTool(f"There is no tool named {item.tool[:100]!r}. Use one of those given.")
    request = Request(item.tool, item.arguments, batch.reason, batch.context, trace=batch.trace)
    try:
        return item.fault or submission.prepare(agent, request)
    except (InvalidArguments, UnknownTool) as error:
        return error


def _without_secrets(drafts: list[Draft | Exception], reason: str) -> list[Draft | Exception]:
    """Mask every call's secrets in the reason, which the calls share."""
    valid = [draft for draft in drafts if isinstance(draft, Draft)]
    reason = Scrubber(one for draft in valid for one in draft.screening.arguments.secrets)(reason)
    return [
        replace(draft, request=replace(draft.request, reason=reason))
        if isinstance(draft, Draft)
        else draft
        for draft in drafts
    ]


def _entry(
    batch: Batch, position: int, item: Item, draft: Draft | Exception, stage: int
) -> BatchEntry:
    entry = BatchEntry(
        batch=batch,
        position=position,
        stage=stage,
        tool_call_id=item.tool_call_id,
        tool=item.tool[:100],
        problem={},
    )
    if isinstance(draft, Exception):
        entry.problem = _problem(draft)
        return entry
    draft.call.batch, draft.call.stage = batch, stage
    try:
        entry.call, _ = submission.store(draft)
    except Conflict as conflict:
        entry.problem = _problem(conflict)
    return entry


def _problem(error: Exception) -> dict[str, Any]:
    if isinstance(error, InvalidArguments):
        message = invalid_message(error)
        return {"type": "InvalidArguments", "message": message, "errors": error.errors}
    return {"type": type(error).__name__, "message": str(error), "errors": []}
