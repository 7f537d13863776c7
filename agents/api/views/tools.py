"""Serve the REST routes that list tools and manage HTTP tools."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agents.api import bodies, replies
from agents.api.authentication import admin_of, caller_of
from agents.api.problems import InvalidRequest
from agents.api.responses import documented, respond
from agents.models import Agent
from toolhub.audit.actors import Actor
from toolhub.calls.actions.submission import tools_of
from toolhub.calls.deployment import catalogue
from toolhub.sources.http import actions
from toolhub.sources.http.tool import DEFAULT_TIMEOUT, METHODS, Spec
from toolhub.tools.errors import Fault
from toolhub.tools.schemas import dialects


class _HttpToolBody(bodies.Body):
    description: bodies.Text = ""
    url: str = Field(description="`{name}` in its path or query takes the argument of that name.")
    method: str = Field("POST", description=f"One of {', '.join(METHODS)}.")
    input_schema: dict[str, Any] = Field(description="A JSON Schema of an object.")
    read_only: bool = Field(False, description="If true, it needs no approval unless a rule asks.")
    idempotent: bool = Field(False, description="Whether to send it again if a worker is lost.")
    timeout: float = Field(DEFAULT_TIMEOUT, description="Seconds for the whole exchange.")

    def as_spec(self) -> Spec:
        return Spec(**{name: getattr(self, name) for name in _HttpToolBody.model_fields})


class NewHttpTool(_HttpToolBody):
    name: str
    headers: dict[str, str] = Field({}, description="Encrypted, and never shown again.")


class ChangedHttpTool(_HttpToolBody):
    name: str | None = Field(None, description="If given, the name in the path.")
    headers: dict[str, str] | None = Field(None, description="Leave it out to keep them.")
    rotate_signing_secret: bool = False


class HttpTool(replies.Reply):
    name: str
    description: str
    url: str
    method: str
    input_schema: dict[str, Any]
    read_only: bool
    idempotent: bool
    timeout: float
    header_names: list[str]
    signing_secret: str | None = Field(description="Given once, when it is made.")
    warning: str | None = Field(description="Why its calls may fail, though it was saved.")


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

    @extend_schema(
        operation_id="register_http_tool",
        summary="Register an HTTP tool",
        request=NewHttpTool,
        responses=documented({201: HttpTool}, 400, 403, 409, 413, 422),
    )
    def post(self, request: Request) -> HttpResponse:
        actor, body = _admin(request), bodies.read_body(request, NewHttpTool)
        with _faults_in_the_request():
            tool = actions.register(body.name, body.as_spec(), body.headers, actor=actor)
        return respond(_reply(tool), 201)


class HttpToolView(APIView):
    @extend_schema(
        operation_id="change_http_tool",
        summary="Replace an HTTP tool",
        request=ChangedHttpTool,
        responses=documented({200: HttpTool}, 400, 403, 404, 413, 422),
    )
    def put(self, request: Request, name: str) -> HttpResponse:
        actor, body = _admin(request), bodies.read_body(request, ChangedHttpTool)
        if body.name not in (None, name):
            raise InvalidRequest([Fault(("name",), "cannot be changed; register a new tool")])
        with _faults_in_the_request():
            tool = actions.change(
                name, body.as_spec(), body.headers, rotate=body.rotate_signing_secret, actor=actor
            )
        return respond(_reply(tool))

    @extend_schema(
        operation_id="remove_http_tool",
        summary="Remove an HTTP tool",
        description="Its waiting calls will not run. Its history stays.",
        responses=documented({204: None}, 403, 404),
    )
    def delete(self, request: Request, name: str) -> HttpResponse:
        actions.remove(name, actor=_admin(request))
        return HttpResponse(status=204)


def _admin(request: Request) -> Actor:
    return admin_of(request, "register, change and remove HTTP tools")


@contextmanager
def _faults_in_the_request() -> Iterator[None]:
    try:
        yield
    except actions.InvalidTool as error:
        raise InvalidRequest(error.faults) from None


def _reply(tool: actions.HttpTool) -> HttpTool:
    return HttpTool(
        name=tool.name,
        header_names=tool.header_names,
        signing_secret=tool.signing_secret,
        warning=tool.warning,
        **vars(tool.spec),
    )
