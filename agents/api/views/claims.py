"""Serve the REST routes with which an agent claims a call, renews its lease, and reports it."""

from typing import Annotated, Any, Self

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field, model_validator
from rest_framework.request import Request
from rest_framework.views import APIView

from agents.api import bodies, problems, replies
from agents.api.authentication import agent_of
from agents.api.responses import AGAIN_HEADER, CLAIM_WAIT, documented, respond_with_call
from agents.identity import access
from toolhub.calls.actions import caller_runs
from toolhub.calls.refusals import NotYet
from toolhub.tools import jsontext


class HeartbeatBody(bodies.Body):
    claim: bodies.ClaimToken


class ClaimBody(HeartbeatBody):
    lease_seconds: bodies.LeaseSeconds | None = None
    preview: Any = Field(None, description="A fresh preview, if the call was submitted with one.")


class ReportedError(bodies.Body):
    type: Annotated[str, Field(min_length=1, max_length=200)]
    message: str = ""


class OutcomeBody(HeartbeatBody):
    result: Any = None
    error: ReportedError | None = None
    result_truncated: bool = Field(False, description="Whether the caller has cut the result.")

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if self.error and self.result is not None:
            raise ValueError("give a result or an error, not both")
        if not self.error and "result" not in self.model_fields_set:
            raise ValueError("give a result, which may be null, or an error")
        return self

    @classmethod
    def repair(cls, sent: dict[str, Any]) -> None:
        """Escape what cannot be stored, because finished work must always be recorded."""
        for name in sent.keys() & {"result", "error"}:
            sent[name] = jsontext.repaired(sent[name], settings.MAX_NESTING)


class ClaimView(APIView):
    @extend_schema(
        operation_id="claim_call",
        summary="Claim a call, to run it yourself",
        description="Run the reply's `arguments`. Only this reply shows their secrets.",
        request=ClaimBody,
        parameters=[CLAIM_WAIT],
        responses=documented({200: replies.Call}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        seen, wait = access.find_call(agent_of(request), id), bodies.wait_of(request)
        body = bodies.read_body(request, ClaimBody)
        wanted = caller_runs.Claim(body.claim, body.lease_seconds, body.preview)
        try:
            call, arguments = caller_runs.claim(seen.id, wanted)
        except NotYet as refusal:
            response = problems.refused(refusal)
            if wait:
                response[AGAIN_HEADER] = f"{wait} {seen.id}"
            return response
        return respond_with_call(request, call, 0, to_run=arguments)


class HeartbeatView(APIView):
    @extend_schema(
        operation_id="renew_lease",
        summary="Renew the lease of a call that you claimed",
        description="The reply's `cancel_requested` says whether someone has asked it to stop.",
        request=HeartbeatBody,
        responses=documented({200: replies.Call}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        seen = access.find_call(agent_of(request), id)
        body = bodies.read_body(request, HeartbeatBody)
        return respond_with_call(request, caller_runs.heartbeat(seen.id, body.claim), 0)


class OutcomeView(APIView):
    @extend_schema(
        operation_id="report_outcome",
        summary="Report how a call that you claimed ended",
        description="It is safe to send twice, and is recorded even after the lease has ended.",
        request=OutcomeBody,
        responses=documented({200: replies.Call}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        seen = access.find_call(agent_of(request), id)
        body = bodies.read_body(request, OutcomeBody)
        error = body.error.model_dump() if body.error else None
        call = caller_runs.report(
            seen, body.claim, result=body.result, error=error, is_cut=body.result_truncated
        )
        return respond_with_call(request, call, 0)
