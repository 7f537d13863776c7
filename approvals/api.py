"""The decisions route of the REST API."""

from typing import Annotated, Any, Literal

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import access
from agents.api import bodies, replies
from agents.api.authentication import caller_of
from agents.api.responses import WAIT, documented, respond_with_call
from approvals import deciding


class Annotation(bodies.Body):
    notes: bodies.Text


class DecisionBody(bodies.Body):
    decision: Annotated[Literal["approve", "reject"], BeforeValidator(bodies.folded)]
    digest: str = Field(description="The `digest` of the call as the reviewer saw it.")
    comment: bodies.Text | None = Field(None, description="The model is told a rejection's.")
    answers: dict[str, Any] | None = Field(
        None, description="For a question: a label, free text or a list, by each question's text."
    )
    annotations: dict[str, Annotation] | None = Field(None, description="Notes on the answers.")


class DecisionsView(APIView):
    @extend_schema(
        operation_id="decide_call",
        summary="Approve or reject a call",
        description="For reviewers. A stale digest, or a call that is not pending, gives 409.",
        request=DecisionBody,
        parameters=[WAIT],
        responses=documented({200: replies.Call}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        reviewer = deciding.as_reviewer(caller_of(request))
        wait, body = bodies.wait_of(request), bodies.read_body(request, DecisionBody)
        call = deciding.decide(
            access.find_call(reviewer, id).id,
            body.decision,
            digest=body.digest,
            by=reviewer,
            comment=body.comment or "",
            answers=body.answers,
            notes={text: one.notes for text, one in (body.annotations or {}).items()},
        )
        return respond_with_call(request, call, wait)
