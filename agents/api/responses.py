"""Sending replies, and asking the server's async edge to hold one until there is more to say."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework.request import Request

from agents.api import replies
from agents.api.problems import CONTENT_TYPE
from toolhub.calls.models import Call

HOLD_HEADER = "Toolhub-Hold"
"""`SECONDS PATH ID...`: until these calls finish or the time is up, then answer as GET PATH."""
FOLLOW_HEADER = "Toolhub-Follow"
"""`SECONDS EVENT ID`: keep the stream open; when the call changes, ask what follows EVENT."""

WAIT = OpenApiParameter(
    "wait", float, description="Hold the reply until it is finished, for up to 60 seconds."
)
IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="A request that repeats a key gets what the first one made, with status 200.",
)


def documented(successes: dict[int, Any], *problems: int) -> dict[Any, Any]:
    """The `responses` of an operation, with the problems that any can have."""
    failures = {
        (status, CONTENT_TYPE): OpenApiResponse(replies.Problem, description="A problem.")
        for status in sorted({401, 503, *problems})
    }
    return {**successes, **failures}


def respond(reply: replies.Reply, status: int = 200) -> HttpResponse:
    return HttpResponse(reply.model_dump_json(), status=status, content_type="application/json")


def respond_with_call(request: Request, call: Call, wait: float, status: int = 200) -> HttpResponse:
    response = respond(replies.call_reply(call, replies.base_url(request)), status)
    path = f"/api/v1/calls/{call.id}"
    if status == 201:
        response["Location"] = path
    if wait and not call.finished:
        response[HOLD_HEADER] = f"{wait} {path} {call.id}"
    return response
