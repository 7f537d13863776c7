"""Validate what an agent sent, judge it, and store it as a denied, pending or queued call.

`prepare` runs the tool's hooks outside any transaction. `store` then writes the call inside one.
"""

import copy
import difflib
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from django.conf import settings
from django.db import IntegrityError, OperationalError, transaction
from django.db.models import Count, Exists, QuerySet, Subquery
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import hooks, policies, traces
from toolhub.calls.actions import duplicates
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.deployment import catalogue, declared_tools
from toolhub.calls.messages import REJECTED_BEFORE, TOOL_DISABLED, rejection_of
from toolhub.calls.models import Call, Installation, Kind, Payload, Registration, RunBy
from toolhub.calls.refusals import LimitReached, UnknownTool
from toolhub.calls.review import frozen_arguments, grants, judging, previews, quorum
from toolhub.calls.review.verdicts import Stance, Verdict
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked
from toolhub.database.statements import Select, new, read_ahead
from toolhub.tools import jsontext
from toolhub.tools.arguments.parser import Arguments
from toolhub.tools.arguments.screening import Screening, screen
from toolhub.tools.context import ToolContext
from toolhub.tools.errors import InvalidArguments
from toolhub.tools.masking import Scrubber
from toolhub.tools.tool import Definition, Tool

if TYPE_CHECKING:
    from agents.models import Agent

Stored = TypeVar("Stored")

_DEADLOCK = "40P01"


def _is_enabled(tool: str) -> Any:
    return ~Exists(Registration.objects.filter(name=tool, is_enabled=False))


def _has_preview_tool(tool: str) -> Exists:
    return Exists(Registration.objects.filter(name=tool, preview_by__gt=""))


@Select
def _tool_switch(tool: str) -> QuerySet[Any]:
    """Read what admins have set for a tool, and take the lock for judging in the same query."""
    return Installation.objects.values_list(
        _is_enabled(tool), _has_preview_tool(tool), hooks.is_listened_to(), policies.judging()
    )


@Select
def _circumstances(
    agent: int, tool: str, fingerprint: str, now: datetime, lately: datetime
) -> QuerySet[Any]:
    """Do as `_tool_switch`, and also read all that can change a verdict of `ask`."""
    pending = Call.objects.filter(agent=agent, status=Status.PENDING).values("agent")
    return Installation.objects.values_list(
        _is_enabled(tool),
        _has_preview_tool(tool),
        hooks.is_listened_to(),
        Subquery(duplicates.rejected_since(fingerprint, lately).values("id")[:1]),
        Exists(grants.usable(agent, tool, now)),
        Subquery(pending.annotate(count=Count("*")).values("count")),
        policies.judging(),
    )


@dataclass(frozen=True)
class CallerRun:
    """What an agent says of a call that it will run itself."""

    description: str = ""
    input_schema: dict[str, Any] | None = None
    read_only: bool = False
    preview: Any = None
    rejoin: bool = False
    """Whether to join an identical call that still waits, instead of making another."""
    outcome_optional: bool = False

    @classmethod
    def of(cls, definition: Definition, **rest: Any) -> "CallerRun":
        """Return what declares this definition again."""
        said = definition.description, definition.input_schema, definition.changes_nothing
        return cls(*said, **rest)


@dataclass(frozen=True)
class Request:
    tool: str
    arguments: Any = None
    reason: str = ""
    context: dict[str, Any] = field(default_factory=dict)
    by: Actor | None = None
    """The person who submits in the agent's name."""
    caller_run: CallerRun | None = None
    trace: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The headers, or MCP's `_meta`, that may hold the agent's `traceparent`."""


@dataclass(frozen=True)
class Draft:
    """A valid call that has not been stored."""

    call: Call
    tool: Tool
    request: Request
    screening: Screening
    payloads: dict[Kind, Any]
    fields: dict[str, Any]
    case: judging.Case


def submit(
    agent: "Agent",
    request: Request,
    *,
    key: str | None = None,
    on_new: Callable[[Call, Arguments], None] | None = None,
) -> tuple[Call, bool]:
    """Accept a call. Return it, and whether it is new rather than one that is being repeated.

    `on_new` is called in the transaction that stores a new call.
    """
    check_readable(request.arguments)
    fingerprint = ""
    if key is not None:  # Hashing large arguments takes time, and only a key needs it.
        sent = duplicates.as_sent(request.arguments)
        said = [request.tool, sent, request.reason, request.context]
        fingerprint = keyed_hash("request", ["caller" if request.caller_run else "call", *said])

    def earlier() -> tuple[Call, bool] | None:
        target = duplicates.earlier_request(agent, key, fingerprint)
        return (Call.objects.select_related("agent").get(pk=target), False) if target else None

    def store_once() -> tuple[Call, bool]:
        call, is_new = store(draft)
        duplicates.remember_request(agent, key, fingerprint, call.id)
        if is_new and on_new:
            on_new(call, draft.screening.arguments)
        return call, is_new

    if found := earlier():
        return found
    draft = prepare(agent, request)
    return despite_races(store_once, earlier, [draft])


def despite_races(
    store: Callable[[], Stored], earlier: Callable[[], Stored | None], drafts: Iterable[Draft] = ()
) -> Stored:
    """Run `store` in a transaction, or return `earlier()` if another request took the key first."""
    cases, attempt = [draft.case for draft in drafts], transaction.atomic(store)
    for _ in range(4):
        try:
            return judging.run_transaction(attempt, cases)
        except IntegrityError:
            if found := earlier():
                return found
        except OperationalError as error:
            # Two batches can take the same rows in opposite orders.
            if getattr(error.__cause__, "sqlstate", None) != _DEADLOCK:
                raise
    return judging.run_transaction(attempt, cases)


def check_readable(arguments: Any) -> None:
    """Refuse arguments with two readings, which could otherwise pass for an earlier request's."""
    if fault := next(jsontext.faults(duplicates.as_sent(arguments), settings.MAX_NESTING), None):
        raise InvalidArguments([fault])


def prepare(agent: "Agent", request: Request) -> Draft:
    """Validate a request and run the tool's hooks. Never call this inside a transaction."""
    if own := request.caller_run:
        said = request.tool, own.description, own.input_schema
        tool = declared_tools.declare(agent, *said, read_only=own.read_only)
    else:
        tool = find_tool(agent, request.tool)
    call = new(
        Call,
        tool=tool.name,
        version_id=tool.definition.digest,
        behalf=quorum.behalf_of(request.context),
        salt=secrets.token_hex(16),
    )
    call.agent = agent
    traces.begin(call, request.trace)
    ctx = context_for(call, tool, request.context)
    screening = screen(tool, request.arguments, ctx, settings.MAX_NESTING)
    sent = duplicates.as_sent(request.arguments)
    call.fingerprint = keyed_hash("arguments", [agent.pk, tool.name, sent])
    if screening.key is not None:
        call.tool_key = keyed_hash("tool key", [agent.pk, tool.name, screening.key])
    # All this is done here because `store`, on SQLite, blocks every other writer.
    fields = frozen_arguments.fields_for(call, screening.arguments, request.context)
    case = judging.Case(
        call, screening.arguments.shown, request.context, tool.definition.input_schema
    )
    payloads = frozen_arguments.payloads_for(call, screening)
    if request.context:
        payloads[Kind.CONTEXT] = request.context
    draft = Draft(call, tool, request, screening, payloads, fields, case)
    if own:
        _leave_to_caller(draft, own)
    payloads.update(Payload.encode(call.id, payloads))
    return draft


def _leave_to_caller(draft: Draft, own: CallerRun) -> None:
    call = draft.call
    call.run_by, call.outcome_optional = RunBy.CALLER.value, own.outcome_optional
    if own.rejoin:
        same = [call.fingerprint, draft.tool.definition.behaviour, draft.request.context]
        call.tool_key = keyed_hash("rejoin", same)
    if own.preview is not None:
        call.frozen_digest = draft.fields["frozen_digest"]
        preview = previews.reported(own.preview, draft.screening.arguments.secrets)
        draft.fields.update(previews.fields_for(call, preview))
        draft.payloads.update(draft.fields.pop("payloads"))


def context_for(call: Call, tool: Tool, context: dict[str, Any], **callbacks: Any) -> ToolContext:
    own_copy = jsontext.copied(context)
    return ToolContext(
        call_id=str(call.id), agent=call.agent.name, context=own_copy, bound=tool.bound, **callbacks
    )


def store(draft: Draft) -> tuple[Call, bool]:
    """Write a draft, or return the earlier call that it joins. It can be repeated on rollback."""
    if earlier := duplicates.holder_of_key(draft.tool, draft.call):
        return earlier, False
    call, request = copy.copy(draft.call), draft.request
    call.created_at = timezone.now()
    verdict = _verdict(call, draft)
    payloads = dict(draft.payloads)
    if request.reason:
        payloads[Kind.REASON] = Scrubber(draft.screening.arguments.secrets)(request.reason)
    place = {"batch": str(call.batch_id), "stage": call.stage} if call.batch_id else {}
    in_whose_name = {"agent": call.agent.name} if request.by else {}
    judging.record_verdict(
        call,
        verdict,
        "submitted",
        actor=request.by or call.agent.actor,
        payloads=payloads,
        data={"tool": call.tool, "version": call.version_id, **place, **in_whose_name},
        **draft.fields | {"awaits_preview": call.awaits_preview or draft.fields["awaits_preview"]},
    )
    return call, True


def _verdict(call: Call, draft: Draft) -> Verdict:
    """Judge a new call, and set `awaits_preview` if an admin has given its tool a preview."""
    shown = draft.screening.arguments.shown
    stance = Stance.of(draft.screening, is_question=draft.tool.asks_questions)
    lately = call.created_at - duplicates.REJECTION_MEMORY
    about = call.agent_id, call.tool, call.fingerprint, call.created_at, lately
    # The guess spares an allowed call the count of pending calls, and a pending one a query.
    with read_ahead(policies.query()):
        early = _circumstances(*about) if draft.case.likely_effect(stance) == "ask" else None
        [switches] = early or _tool_switch(call.tool)
        is_enabled, call.awaits_preview, call.is_listened_to, *_ = switches
        verdict = judging.judge(call, stance, draft.case)
    if not is_enabled:
        return _refused(verdict, TOOL_DISABLED)
    if verdict.effect != "ask":
        return verdict
    [(*_, rejected, has_grants, pending, _)] = early or _circumstances(*about)
    if rejected:
        # The lock keeps an erasure of that call from missing this copy of its comment.
        with locked(rejected) as first:
            return _refused(verdict, f"{REJECTED_BEFORE} {rejection_of(first)}")
    if has_grants and (granted := grants.use_one(call, verdict, shown)):
        return granted
    if (pending or 0) >= (limit := settings.MAX_PENDING_CALLS):
        raise LimitReached(
            f"This agent has reached its limit of {limit:,} pending calls "
            "(TOOLHUB_MAX_PENDING_CALLS). Wait for decisions, or cancel some."
        )
    return verdict


def _refused(verdict: Verdict, reason: str) -> Verdict:
    return Verdict("deny", [reason], verdict.stance, policy=verdict.policy, shadow=verdict.shadow)


def tools_of(agent: "Agent") -> dict[str, Tool]:
    catalogue.refresh()
    return {name: tool for name, tool in catalogue.offered().items() if agent.may_call(name)}


def find_tool(agent: "Agent", name: str) -> Tool:
    if agent.may_call(name):
        if tool := catalogue.find(name):
            return tool
        if reason := catalogue.held_because(name):
            raise UnknownTool(f"{name} cannot be called for now. {reason}")
    # Both cases get one answer, so that an agent learns nothing of tools that it may not call.
    close = difflib.get_close_matches(name[:100], tools_of(agent), n=3)
    remedy = f"Did you mean {' or '.join(close)}?" if close else "GET /api/v1/tools lists them."
    raise UnknownTool(f"There is no tool named {name[:100]!r} that this agent may call. {remedy}")
