from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import access
from agents.api import bodies, listing, replies
from agents.api.authentication import agent_of, caller_of
from agents.api.responses import IDEMPOTENCY_KEY, WAIT, documented, respond, respond_with_call
from agents.models import Agent
from toolhub.calls import search, submission
from toolhub.calls.filters import CallsForm
from toolhub.calls.reading import preload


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
        call, is_new = submission.submit(
            agent,
            submission.Request(body.tool, body.arguments, body.reason or "", body.context or {}),
            key=bodies.idempotency_key_of(request),
        )
        return respond_with_call(request, call, wait, 201 if is_new else 200)

    @extend_schema(
        operation_id="list_calls",
        summary="List calls, newest first",
        description="An agent sees only its own. A result over 64 KiB is left out of a list.",
        parameters=listing.parameters("Calls a page", search.PAGE_SIZE, search.MAX_PAGE_SIZE),
        responses=documented({200: replies.CallList}, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        caller, form = caller_of(request), listing.checked(CallsForm(request.query_params))
        size = listing.size_of(request, search.PAGE_SIZE, search.MAX_PAGE_SIZE)
        own = caller.pk if isinstance(caller, Agent) else None
        page = search.Search(form.filters, agent_id=own).page(form.cleaned_data["cursor"], size)
        preload(page.calls)
        base = replies.base_url(request)
        return respond(
            replies.CallList(
                results=[replies.call_reply(call, base) for call in page.calls],
                next=listing.address_at(request, page.cursor) if page.cursor else None,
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
        wait = bodies.wait_of(request)
        return respond_with_call(request, access.find_call(caller_of(request), id), wait)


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
