"""The record's events, in an order that a program can follow."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agents.access import may_audit
from agents.api import listing
from agents.api.authentication import caller_of
from agents.api.replies import Reply
from agents.api.responses import documented, respond
from toolhub.calls import records, trail
from toolhub.calls.filters import EventsForm
from toolhub.calls.reading import LARGEST_RESULT_IN_A_LIST
from toolhub.calls.refusals import Forbidden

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
        stretch = trail.follow(form.filters, form.cleaned_data["cursor"] or 0, size)
        found = records.of_events(stretch.events, largest=LARGEST_RESULT_IN_A_LIST)
        return respond(
            EventList(
                results=[Event(**record) for record in found],
                next=None if stretch.is_last else listing.address_at(request, stretch.end),
                cursor=stretch.end,
            )
        )
