"""Build HTTP responses, and describe their shared parts for OpenAPI.

A view never waits. It sets a header that asks the server's async edge to wait in its place.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from agents import web
from agents.api import replies
from agents.api.authentication import caller_of, caller_with
from agents.api.problems import CONTENT_TYPE
from agents.identity import access
from toolhub.calls.models import Call, decisions_of, payloads_of
from toolhub.calls.policies import is_known_to_be_paused
from toolhub.calls.status import Status
from toolhub.database.statements import read_ahead

_LARGEST_KEPT = 8 * 1024

HOLD_HEADER = "Toolhub-Hold"
"""`SECONDS PATH ID...` asks the edge to wait that long for these to finish, then GET PATH."""
AGAIN_HEADER = "Toolhub-Again"
"""`SECONDS ID` asks the edge to repeat the request, for that long, when the call may be free."""
FOLLOW_HEADER = "Toolhub-Follow"
"""`SECONDS EVENT ID` keeps a stream open, to send what follows EVENT when the call changes."""


def respond(reply: replies.Reply, status: int = 200) -> HttpResponse:
    return HttpResponse(reply.model_dump_json().encode(), "application/json", status)


def respond_and_wait(
    reply: replies.Reply, path: str, wait: float, unfinished: Sequence[UUID], status: int = 200
) -> HttpResponse:
    """Respond with what is at `path`, once the unfinished ids finish or `wait` is over.

    `reply` is built even then: if an outage follows, it shows that the request was carried out.
    """
    response = respond(reply, status)
    if status == 201:
        response["Location"] = path
    if wait and unfinished:
        response[HOLD_HEADER] = " ".join(map(str, [wait, path, *unfinished]))
    return response


def respond_with_call(
    request: Request,
    call: Call,
    wait: float,
    status: int = 200,
    *,
    to_run: dict[str, Any] | None = None,
) -> HttpResponse:
    """Respond with a call. `to_run` is its unmasked arguments, for a reply that grants a claim."""
    base = web.base_url(request)
    reply = replies.call_reply(call, base, caller_of(request))
    if to_run is not None:
        reply.arguments, reply.claimed = to_run, True
    unfinished = [] if call.finished or call.is_ready_to_claim or reply.claimed else [call.id]
    response = respond_and_wait(reply, f"/api/v1/calls/{call.id}", wait, unfinished, status)
    # It must not refer to the request, which would then stay in memory throughout the wait.
    reread = partial(_read_call, request.META.get("HTTP_AUTHORIZATION", ""), call.id, base)
    if wait and call.status == Status.PENDING and len(response.content) <= _LARGEST_KEPT:
        reread = partial(reread, {_state_of(call): response.content})
    response.reread = reread  # type: ignore[attr-defined]
    return response


def _state_of(call: Call) -> tuple[int, bool]:
    """Return all that the reply about a pending call depends on."""
    return call.revision, is_known_to_be_paused()


def _read_call(
    authorization: str, call_id: UUID, base: str, kept: dict[tuple[int, bool], bytes] | None = None
) -> bytes:
    """Return the body that a GET of the call would, after checking the key and its rights again.

    Most waits for a person end with nothing changed, and then the `kept` body still serves.
    """
    content = () if kept else ((payloads_of, [call_id]), (decisions_of, [call_id]))
    with read_ahead((access.call_with_id, [call_id]), *content):
        caller = caller_with(authorization)
        call = access.find_call(caller, call_id)
        if kept and (body := kept.get(_state_of(call))):
            return body
        return replies.call_reply(call, base, caller).model_dump_json().encode()


class AlwaysJSON(BaseContentNegotiation):
    """Answer in JSON whatever the `Accept` header says, since the API has no other format."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: Any = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


WAIT = OpenApiParameter(
    "wait",
    float,
    description="Hold the reply until it is finished or ready to claim, for up to 60 seconds.",
)
CLAIM_WAIT = OpenApiParameter(
    "wait", float, description="Wait up to 60 seconds for a pause to end or a lock to be free."
)
IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="A request that repeats a key gets what the first one made, with status 200.",
)


def documented(successes: dict[int, Any], *problems: int) -> dict[Any, Any]:
    """Return an operation's `responses`, adding the problems that every operation can have."""
    failures = {
        (status, CONTENT_TYPE): OpenApiResponse(replies.Problem, description="A problem.")
        for status in sorted({401, 503, *problems})
    }
    return {**successes, **failures}
