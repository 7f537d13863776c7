"""Define the API's replies. These models both build them and describe them in OpenAPI."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from agents.models import Agent, Caller
from toolhub.calls import damaged_payloads, models
from toolhub.calls.actions.manual_retries import standing_retry
from toolhub.calls.messages import (
    content_of,
    error_of,
    message_for,
    original_arguments,
    result_is_left_out,
    text_for_model,
)
from toolhub.calls.models import Kind, RunBy
from toolhub.calls.status import Status
from toolhub.tools.tool import Definition


class Reply(BaseModel):
    model_config = ConfigDict(use_enum_values=True)


class Fault(Reply):
    path: str
    message: str


class Problem(Reply):
    """An RFC 9457 problem."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class Error(Reply):
    type: str
    message: str


class Decision(Reply):
    decision: Literal["approve", "reject"]
    reviewer: str
    comment: str | None
    digest: str
    lapsed: bool = Field(description="Whether it no longer counts.")
    created_at: datetime


class Verdict(Reply):
    effect: Literal["allow", "ask", "deny"]
    reasons: list[str]
    policy: int | None = Field(description="The version of the policy that decided.")
    rules: list[str]
    grant: int | None
    facts: dict[str, str] = Field({}, description="The id of the call that supplied each fact.")
    shadow: list[str] = Field([], description="The shadow rules that matched. They did nothing.")


class Requirement(Reply):
    rule: str | None = Field(description="Null where it is the tool that asks.")
    reviewers: list[str] = Field(description="Groups. None named means every reviewer.")
    approvals: int
    met: bool


class Preview(Reply):
    by: str | None = Field(None, description="The read-only tool whose result is in `before`.")
    status: Literal["ready", "failed"]
    text: str | None
    table: list[dict[str, Any]] | None
    before: Any
    after: Any
    fingerprint: Any
    resource: Any
    error: Error | None
    would_fail: bool = Field(False, description="Whether `error` says why the call would fail.")


class Call(Reply):
    id: UUID
    tool: str
    tool_version: str
    agent: str
    status: Status
    message: str = Field(description="For the model: what happened, and whether to retry.")
    arguments: dict[str, Any] = Field(description="As frozen: defaults in, secrets masked.")
    repairs: list[Fault] = Field(description="Where the arguments differ from what was sent.")
    digest: str = Field(description="Names these exact arguments. A decision must quote it.")
    original_arguments: dict[str, Any] | None = Field(description="Set after a reviewer's edit.")
    preview: Preview | None = Field(description="Null while a worker has yet to take it.")
    verdict: Verdict | None = Field(description="Null once erased.")
    requirements: list[Requirement]
    reason: str | None
    context: dict[str, Any]
    result: Any
    result_text: str | None = Field(description="For the model, if `result` is MCP content.")
    result_url: str | None = Field(description="Where to get a result that had no room here.")
    result_truncated: bool = Field(description="Whether `result` is only the start of the result.")
    error: Error | None
    decisions: list[Decision]
    attempt: int
    run_by: RunBy = Field(description="With `caller`, the preview and outcome are its own report.")
    claimed: bool = Field(description="Whether this reply grants a claim: only then, run it.")
    lease_seconds: int | None = Field(description="The length of a running caller's lease.")
    lease_expires_at: datetime | None = Field(description="When a running caller's lease ends.")
    cancel_requested: bool
    settled: bool = Field(description="Whether a person, not the tool, said how it ended.")
    batch: UUID | None
    retry_of: UUID | None = Field(description="The call of unknown outcome that this one repeats.")
    retried_as: UUID | None = Field(description="The call that repeats this unknown one.")
    url: str = Field(description="The call's page in the dashboard.")
    created_at: datetime
    expires_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    erased_at: datetime | None = Field(description="When its content was erased.")


class CallList(Reply):
    results: list[Call]
    next: str | None = Field(description="The address of the next page.")


class Tool(Reply):
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    read_only: bool
    version: str


class ToolList(Reply):
    results: list[dict[str, Any]] | list[Tool] = Field(union_mode="left_to_right")
    next: str | None = None


@damaged_payloads.tolerated
def call_reply(call: models.Call, base: str, reader: Caller) -> Call:
    is_left_out, blocks = result_is_left_out(call), content_of(call)
    is_leased = call.is_caller_run and call.status == Status.RUNNING
    retry = standing_retry(call) if call.status == Status.UNKNOWN else None
    return Call(
        id=call.id,
        tool=call.tool,
        tool_version=call.version_id,
        agent=call.agent.name,
        status=Status(call.status),
        message=message_for(call),
        arguments=call.read(Kind.ARGUMENTS, {}),
        repairs=call.read(Kind.REPAIRS, []),
        digest=call.digest,
        original_arguments=original_arguments(call) if call.edited and not call.erased_at else None,
        preview=_preview_for(reader, call),
        verdict=call.read(Kind.VERDICT),
        requirements=[
            Requirement(
                rule=one.rule or None, reviewers=one.groups, approvals=one.approvals, met=one.met
            )
            for one in call.required
        ],
        reason=call.read(Kind.REASON),
        context=call.read(Kind.CONTEXT, {}),
        result=call.read(Kind.RESULT),
        result_text=text_for_model(call) if blocks else None,
        result_url=f"{base}/api/v1/calls/{call.id}" if is_left_out else None,
        result_truncated=call.result_truncated or is_left_out,
        error=error_of(call),
        decisions=[_decision_reply(call, vote) for vote in call.votes],
        attempt=call.attempt,
        run_by=RunBy(call.run_by),
        claimed=False,
        lease_seconds=call.lease_seconds if is_leased else None,
        lease_expires_at=call.lease_until if is_leased else None,
        cancel_requested=call.cancel_requested_at is not None,
        settled=call.settled,
        batch=call.batch_id,
        retry_of=call.retry_of_id,
        retried_as=retry.id if retry else None,
        url=base + call.get_absolute_url(),
        created_at=call.created_at,
        expires_at=call.expires_at,
        started_at=call.started_at,
        finished_at=call.finished_at,
        erased_at=call.erased_at,
    )


def _preview_for(reader: Caller, call: models.Call) -> Any:
    preview = None if call.awaits_preview and not call.finished else call.read(Kind.PREVIEW)
    # The agent may have no right to call the tool that gave it.
    return None if preview and "by" in preview and isinstance(reader, Agent) else preview


def _decision_reply(call: models.Call, vote: models.Decision) -> Decision:
    return Decision(
        decision="approve" if vote.decision == vote.APPROVE else "reject",
        reviewer=vote.reviewer.name,
        comment=call.read(Kind.COMMENT, seq=vote.seq),
        digest=vote.digest,
        lapsed=vote.lapsed,
        created_at=vote.created_at,
    )


def tool_reply(definition: Definition) -> Tool:
    return Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.input_schema,
        output_schema=definition.output_schema,
        read_only=definition.options.get("read_only", False),
        version=definition.digest,
    )
