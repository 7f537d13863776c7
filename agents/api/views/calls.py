"""Serve the REST routes that submit, list, read and cancel calls."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import web
from agents.api import bodies, listing, replies
from agents.api.authentication import agent_of, caller_of
from agents.api.responses import IDEMPOTENCY_KEY, WAIT, documented, respond, respond_with_call
from agents.identity import access
from toolhub.calls.actions import caller_runs, submission
from toolhub.calls.models import payloads_of
from toolhub.calls.preloading import preload_page
from toolhub.database.statements import read_ahead
from toolhub.history import search
from toolhub.history.filters import CallsForm


def _caller_run(body: bodies.CallBody) -> submission.CallerRun | None:
    if body.run_by != "caller":
        return None
    tool = body.definition or bodies.DeclaredTool.model_construct()
    return submission.CallerRun(
        description=tool.description or "",
        input_schema=tool.input_schema,
        read_only=bool(tool.read_only),
        preview=body.preview,
        rejoin=bool(body.rejoin),
        outcome_optional=bool(body.outcome_optional),
    )


class CallsView(APIView):
    @extend_schema(
        operation_id="submit_call",
        summary="Submit a call",
        request=bodies.CallBody,
        parameters=[WAIT, IDEMPOTENCY_KEY],
        responses=documented(
            {201: replies.Call, 200: replies.Call}, 400, 403, 404, 409, 413, 422, 429
        ),
    )
    def post(self, request: Request) -> HttpResponse:
        agent, wait = agent_of(request), bodies.wait_of(request)
        body = bodies.read_body(request, bodies.CallBody)
        said = body.tool, body.arguments, body.reason or "", body.context or {}
        sent = submission.Request(*said, caller_run=_caller_run(body), trace=request.headers)
        key, to_run = bodies.idempotency_key_of(request), None
        if body.claim:
            wanted = caller_runs.Claim(body.claim, body.lease_seconds, body.preview)
            call, is_new, to_run = caller_runs.submit(agent, sent, wanted, key=key)
        else:
            call, is_new = submission.submit(agent, sent, key=key)
        return respond_with_call(request, call, wait, 201 if is_new else 200, to_run=to_run)

    @extend_schema(
        operation_id="list_calls",
        summary="List calls, newest first",
        description="Only those that the caller may see. A result over 64 KiB is left out.",
        parameters=listing.parameters("Calls a page", search.PAGE_SIZE, search.MAX_PAGE_SIZE),
        responses=documented({200: replies.CallList}, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        caller, form = caller_of(request), listing.checked(CallsForm(request.query_params))
        size = listing.size_of(request, search.PAGE_SIZE, search.MAX_PAGE_SIZE)
        found = search.Search(form.filters, within=access.scope(caller))
        page = found.page(form.cleaned_data["cursor"], size)
        calls, base = preload_page(page.calls), web.base_url(request)
        cursor = calls[-1].id if len(calls) < len(page.calls) else page.cursor
        return respond(
            replies.CallList(
                results=[replies.call_reply(call, base, caller) for call in calls],
                next=listing.address_at(request, cursor) if cursor else None,
            )
        )


class CallView(APIView):
    @extend_schema(
        operation_id="get_call",
        summary="Read a call, or wait for it",
        parameters=[WAIT],
        responses=documented({200: replies.Call}, 404, 422),
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        wait, call_id = bodies.wait_of(request), access.call_id_in(id)
        with read_ahead((payloads_of, [call_id])):
            return respond_with_call(request, access.find_call(caller_of(request), call_id), wait)


class CancelView(APIView):
    @extend_schema(
        operation_id="cancel_call",
        summary="Cancel a call",
        description="A waiting call ends at once. A running one is told to stop.",
        request=None,
        parameters=[WAIT],
        responses=documented({200: replies.Call}, 403, 404, 409, 422),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        wait = bodies.wait_of(request)
        return respond_with_call(request, access.cancel_call(caller_of(request), id), wait)
