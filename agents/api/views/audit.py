"""Serve the record's events and a call's receipt to auditors and admins."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agents.api import listing
from agents.api.authentication import caller_of
from agents.api.replies import Reply
from agents.api.responses import documented, respond
from agents.identity.access import find_call, may_audit
from toolhub.audit.receipts import Receipt
from toolhub.calls.preloading import CONTENT_A_REPLY, LARGEST_RESULT_IN_A_LIST
from toolhub.calls.refusals import Forbidden
from toolhub.history import event_search, export_rows
from toolhub.history.filters import EventsForm
from toolhub.tools import jsontext
from toolhub.verification.receipts import receipt_for, receipt_text

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


class Event(Reply):
    position: int = Field(description="Its place in the sealed record, from 1 and with no gap.")
    at: str = Field(json_schema_extra={"format": "date-time"})
    kind: str
    actor: str
    call: UUID | None
    agent: str | None
    tool: str | None
    status: str | None = Field(description="The call's, after this event.")
    content: dict[str, Any] = Field(description="What it stored, unless erased or over 64 KiB.")
    data: dict[str, Any]
    chain: str
    seq: int
    previous: str
    hash: str


class EventList(Reply):
    results: list[Event]
    next: str | None = Field(description="The address of the next page. Null when caught up.")
    cursor: int = Field(description="Send it later, to get the events that have come since.")


class AuditView(APIView):
    @extend_schema(
        operation_id="list_events",
        summary="Follow the record, oldest first",
        description="For auditors and admins. A filtered page can be empty and have a `next`.",
        parameters=listing.parameters("Events a page", PAGE_SIZE, MAX_PAGE_SIZE),
        responses=documented({200: EventList}, 403, 409, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        if not may_audit(caller_of(request)):
            raise Forbidden("Only auditors and admins can read the record's events.")
        form = listing.checked(EventsForm(request.query_params))
        size = listing.size_of(request, PAGE_SIZE, MAX_PAGE_SIZE)
        stretch = event_search.follow(form.filters, form.cleaned_data["cursor"] or 0, size)
        events = _first_that_fit(
            export_rows.of_events(stretch.events, largest=LARGEST_RESULT_IN_A_LIST)
        )
        is_whole = len(events) == len(stretch.events)
        end = stretch.end if is_whole else events[-1].position
        following = None if is_whole and stretch.is_last else listing.address_at(request, end)
        return respond(EventList(results=events, next=following, cursor=end))


def _first_that_fit(found: Iterator[export_rows.Record]) -> list[Event]:
    events, room = [], CONTENT_A_REPLY
    while room > 0 and (record := next(found, None)):
        events.append(Event(**record))
        room -= len(jsontext.dumps(record["content"]))
    return events


class ReceiptView(APIView):
    @extend_schema(
        operation_id="get_receipt",
        summary="Get a call's receipt",
        description="For auditors and admins. It proves the call to anyone with the public key.",
        responses=documented({200: Receipt}, 403, 404, 409),
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        caller = caller_of(request)
        if not may_audit(caller):
            raise Forbidden("Only auditors and admins can get receipts.")
        receipt = receipt_for(find_call(caller, id).id)
        return HttpResponse(receipt_text(receipt), content_type="application/json")
