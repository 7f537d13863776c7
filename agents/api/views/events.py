"""Stream a call's changes as server-sent events."""

import json
from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import web
from agents.api import replies
from agents.api.authentication import caller_of
from agents.api.problems import InvalidRequest
from agents.api.responses import FOLLOW_HEADER, documented
from agents.identity import access
from toolhub.audit.events import timestamp
from toolhub.audit.models import Event
from toolhub.calls.models import Call, Progress
from toolhub.history import call_stream
from toolhub.tools.errors import Fault

CONTENT_TYPE = "text/event-stream"
REREAD_SECONDS = 5


class EventsView(APIView):
    @extend_schema(
        operation_id="follow_call",
        summary="Follow a call as server-sent events",
        description="Events are `status`, `update`, `progress` and `interim`, numbered from 1. "
        "The stream ends once the call has finished.",
        parameters=[OpenApiParameter("Last-Event-ID", int, OpenApiParameter.HEADER)],
        responses={
            (200, CONTENT_TYPE): OpenApiResponse(str, description="The stream."),
            **documented({}, 404, 422),
        },
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        last = _last_event_id(request)
        call = access.find_call(caller_of(request), id)
        entries = call_stream.entries_after(call, last)
        text = "".join(_frame(number, *_describe(one, call, request)) for number, one in entries)
        response = HttpResponse(text, content_type=CONTENT_TYPE)
        response["X-Accel-Buffering"] = "no"
        has_more = len(entries) == call_stream.PAGE
        if has_more or not call.finished:
            seconds = 0 if has_more else REREAD_SECONDS
            response[FOLLOW_HEADER] = f"{seconds} {last + len(entries)} {call.id}"
        return response


def _last_event_id(request: Request) -> int:
    text = request.headers.get("Last-Event-ID", "").strip() or "0"
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise InvalidRequest([Fault(("Last-Event-ID",), "must be the id of an earlier event")])
    return int(text)


def _describe(entry: Event | Progress, call: Call, request: Request) -> tuple[str, dict[str, Any]]:
    at = {"at": timestamp(entry.at)}
    if isinstance(entry, Progress):
        return entry.kind, {"message" if entry.kind == "interim" else "value": entry.value, **at}
    data = {"status": entry.data["status"], "change": entry.kind, **at}
    if call.finished and entry.seq == call.revision:
        reply = replies.call_reply(call, web.base_url(request), caller_of(request))
        data["call"] = reply.model_dump(mode="json")
    return "status" if "from" in entry.data else "update", data


def _frame(number: int, kind: str, data: dict[str, Any]) -> str:
    # The JSON is kept to ASCII, because some clients also break lines at U+2028 and the like.
    return f"id: {number}\nevent: {kind}\ndata: {json.dumps(data)}\n\n"
