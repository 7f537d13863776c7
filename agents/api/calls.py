from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import access
from agents.api import bodies, replies
from agents.api.authentication import agent_of, caller_of
from agents.api.problems import InvalidRequest
from agents.api.responses import IDEMPOTENCY_KEY, WAIT, documented, respond, respond_with_call
from toolhub.calls import search, submission
from toolhub.calls.reading import preload
from toolhub.tools.errors import Fault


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
        parameters=[
            OpenApiParameter("status", description="One status, or several with commas between."),
            OpenApiParameter("tool"),
            OpenApiParameter("agent"),
            OpenApiParameter("q", description="Text in arguments, results, context or comments."),
            OpenApiParameter("limit", int, description="Calls a page: 50, and at most 200."),
            OpenApiParameter("cursor", description="Set by `next`."),
        ],
        responses=documented({200: replies.CallList}, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        query = request.query_params.copy()
        if "status" in query:
            query["status"] = ",".join(query.getlist("status"))
        found = search.CallFilter(query, access.visible_calls(caller_of(request)))
        if not found.is_valid():
            raise InvalidRequest(Fault((name,), why[0]) for name, why in found.errors.items())
        size = bodies.number_parameter(
            request, "limit", default=search.PAGE_SIZE, most=search.MAX_PAGE_SIZE
        )
        page = search.newest_first(found.qs, max(int(size), 1))
        preload(page.calls)
        base = replies.base_url(request)
        query["cursor"] = str(page.cursor)
        return respond(
            replies.CallList(
                results=[replies.call_reply(call, base) for call in page.calls],
                next=f"{base}/api/v1/calls?{query.urlencode()}" if page.cursor else None,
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
