from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.views import APIView

from agents.api import replies
from agents.api.authentication import caller_of
from agents.api.problems import InvalidRequest
from agents.api.responses import documented, respond
from agents.models import Agent
from toolhub.calls import catalogue
from toolhub.calls.submission import tools_of
from toolhub.tools import dialects
from toolhub.tools.errors import Fault


class ToolsView(APIView):
    @extend_schema(
        operation_id="list_tools",
        summary="List the tools that this key may call",
        parameters=[
            OpenApiParameter(
                "dialect",
                enum=dialects.DIALECTS,
                description="Give `results` in the shape that this provider's API takes.",
            )
        ],
        responses=documented({200: replies.ToolList}, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        caller = caller_of(request)
        tools = tools_of(caller) if isinstance(caller, Agent) else catalogue.offered()
        definitions = [tools[name].definition for name in sorted(tools)]
        dialect = request.query_params.get("dialect", "").strip().lower()
        if not dialect:
            return respond(replies.ToolList(results=list(map(replies.tool_reply, definitions))))
        if dialect not in dialects.DIALECTS:
            choices = f"must be one of {', '.join(dialects.DIALECTS)}"
            raise InvalidRequest([Fault(("dialect",), choices)])
        rendered = [dialects.render(definition, dialect) for definition in definitions]
        return respond(replies.ToolList(results=rendered))
