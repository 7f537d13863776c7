"""Serve the REST routes that submit and read a batch."""

from typing import Annotated, Any, Literal, Self
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import BeforeValidator, Field, SkipValidation, field_validator, model_validator
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import web
from agents.api import bodies, provider_formats, replies
from agents.api.authentication import agent_of, caller_of
from agents.api.responses import IDEMPOTENCY_KEY, WAIT, documented, respond_and_wait
from agents.identity import access
from agents.models import Caller
from toolhub.calls.actions.batches import BatchRequest, answer_to, submit_batch
from toolhub.calls.models import Batch, BatchEntry
from toolhub.calls.preloading import entries_of, preload, results_that_fit

# Validation would copy an entry, and so lose the mark on an object that had a key twice.
Entries = list[SkipValidation[dict[str, Any]]]
Dialect = Literal["openai", "openai-responses", "anthropic"]


class BatchBody(bodies.Submission):
    calls: Entries | None = Field(None, description="Each is `{id?, tool, arguments}`.")
    dialect: Annotated[Dialect | None, BeforeValidator(bodies.folded)] = None
    tool_calls: Entries | None = Field(None, description="As the provider sent them.")

    @field_validator("calls", "tool_calls")
    @classmethod
    def _are_objects(cls, entries: list[Any] | None) -> list[Any] | None:
        if not all(isinstance(entry, dict) for entry in entries or []):
            raise ValueError("each entry must be an object")
        return entries

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.calls is not None, self.dialect is not None, self.tool_calls is not None
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError("send either `calls`, or `dialect` with `tool_calls`")
        return self


class BatchCall(replies.Call):
    tool_call_id: str | None


class InvalidCall(replies.Reply):
    id: None = None
    tool_call_id: str | None
    tool: str
    status: Literal["invalid"] = "invalid"
    error: replies.Error
    errors: list[replies.Fault]
    message: str


class BatchReply(replies.Reply):
    id: UUID
    finished: bool
    calls: list[BatchCall | InvalidCall]
    messages: list[dict[str, Any]] | None = Field(
        description="With a dialect: the replies, to append to the conversation."
    )


class BatchesView(APIView):
    @extend_schema(
        operation_id="submit_batch",
        summary="Submit the calls of one turn",
        request=BatchBody,
        parameters=[WAIT, IDEMPOTENCY_KEY],
        responses=documented({201: BatchReply, 200: BatchReply}, 400, 403, 409, 413, 422, 429),
    )
    def post(self, request: Request) -> HttpResponse:
        agent, wait = agent_of(request), bodies.wait_of(request)
        body = bodies.read_body(request, BatchBody)
        items = provider_formats.read_items(body.calls or body.tool_calls or [], body.dialect)
        said = items, body.dialect or "", body.reason or "", body.context or {}
        batch, is_new = submit_batch(
            agent,
            BatchRequest(*said, trace=request.headers),
            key=bodies.idempotency_key_of(request),
        )
        return _respond(request, batch, wait, 201 if is_new else 200)


class BatchView(APIView):
    @extend_schema(
        operation_id="get_batch",
        summary="Read a batch, or wait for it",
        parameters=[WAIT],
        responses=documented({200: BatchReply}, 404, 422),
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        wait = bodies.wait_of(request)
        return _respond(request, access.find_batch(caller_of(request), id), wait)


def _respond(request: Request, batch: Batch, wait: float, status: int = 200) -> HttpResponse:
    entries, base = list(entries_of(batch)), web.base_url(request)
    # Two entries can share a call, through their tool's idempotency key. Each counts in the reply.
    calls = [entry.call for entry in entries if entry.call]
    open_ids = [call.id for call in calls if not call.finished]
    # A reply that waits stays in memory and is made again afterwards, so it carries no results.
    preload(calls, whole=[] if wait and open_ids else results_that_fit(calls))
    reply = BatchReply(
        id=batch.id,
        finished=not open_ids,
        calls=[_entry_reply(entry, base, caller_of(request)) for entry in entries],
        messages=None,
    )
    if batch.dialect:
        reply.messages = provider_formats.as_messages(list(map(_answer, entries)), batch.dialect)
    return respond_and_wait(reply, f"/api/v1/batches/{batch.id}", wait, open_ids, status)


def _entry_reply(entry: BatchEntry, base: str, reader: Caller) -> BatchCall | InvalidCall:
    tool_call_id = entry.tool_call_id or None
    if entry.call:
        reply = replies.call_reply(entry.call, base, reader)
        return BatchCall(**dict(reply), tool_call_id=tool_call_id)
    return InvalidCall(
        tool_call_id=tool_call_id,
        tool=entry.tool,
        error=replies.Error(type=entry.problem["type"], message=entry.problem["message"]),
        errors=entry.problem["errors"],
        message=entry.problem["message"],
    )


def _answer(entry: BatchEntry) -> provider_formats.Answer:
    return provider_formats.Answer(entry.tool_call_id, *answer_to(entry))
