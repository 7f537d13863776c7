"""Serve the REST routes with which admins manage agents, their keys and the pause."""

from datetime import datetime
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BeforeValidator, Field
from rest_framework.request import Request
from rest_framework.views import APIView

from agents import models
from agents.api import bodies, listing
from agents.api.authentication import admin_of
from agents.api.key_requests import issue_once
from agents.api.replies import Reply
from agents.api.responses import IDEMPOTENCY_KEY, documented, respond
from agents.identity import agent_actions as actions
from agents.identity.names import duration, listed
from agents.identity.person_actions import find_person
from toolhub.calls.actions.pause import set_paused
from toolhub.calls.models import Installation

_PAGE, _LARGEST_PAGE = 50, 200
_LARGEST_ID = 2**31


def _as_list(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


Patterns = Annotated[
    list[str],
    Field(max_length=1000, description="The tools that it may call, as names or globs."),
    BeforeValidator(_as_list),
]
Owner = Annotated[str | None, Field(description="A person's name, or null for nobody.")]
Team = Annotated[str | None, Field(description="A group's name, or null for no team.")]
Lifetime = Annotated[str | None, Field(description="How long the key works, such as `90d`.")]


class NewAgent(bodies.Body):
    name: str
    allow: Patterns
    owner: Owner = None
    team: Team = None
    runs_tools: bool | None = None
    expires_in: Lifetime = None


class AgentChanges(bodies.Body):
    """A field that is left out stays as it is."""

    allow: Patterns | None = None
    owner: Owner = None
    team: Team = None
    runs_tools: bool | None = None
    hold_seconds: int | None = Field(None, ge=0, le=actions.LONGEST_HOLD_SECONDS)
    enabled: bool | None = None


class NewKey(bodies.Body):
    overlap: str | None = Field(None, description="How long older keys still work, such as `1h`.")
    expires_in: Lifetime = None


class PauseBody(bodies.Body):
    paused: bool


class Key(Reply):
    hint: str = Field(description="The key's first ten characters.")
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class Agent(Reply):
    name: str
    allow: list[str]
    owner: str | None
    team: str | None
    runs_tools: bool
    hold_seconds: int
    enabled: bool
    created_at: datetime
    keys: list[Key] = Field(description="The keys that still work, oldest first.")


class AgentWithKey(Agent):
    key: str = Field(description="The new key. No other route shows it.")


class AgentList(Reply):
    results: list[Agent]
    next: str | None


class Pause(Reply):
    paused: bool


class AgentsView(APIView):
    @extend_schema(
        operation_id="list_agents",
        summary="List the agents, oldest first",
        parameters=listing.paging("Agents in a page", _PAGE, _LARGEST_PAGE),
        responses=documented({200: AgentList}, 403, 422),
    )
    def get(self, request: Request) -> HttpResponse:
        admin_of(request, "list agents")
        size = listing.size_of(request, _PAGE, _LARGEST_PAGE)
        after = int(bodies.number_parameter(request, "cursor", default=0, most=_LARGEST_ID))
        found = list(_agents().filter(pk__gt=after).order_by("id")[: size + 1])
        following = listing.address_at(request, found[size - 1].pk) if found[size:] else None
        return respond(AgentList(results=list(map(_reply, found[:size])), next=following))

    @extend_schema(
        operation_id="add_agent",
        summary="Add an agent",
        request=NewAgent,
        parameters=[IDEMPOTENCY_KEY],
        responses=documented({200: AgentWithKey, 201: AgentWithKey}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request) -> HttpResponse:
        actor, body = admin_of(request, "add agents"), bodies.read_body(request, NewAgent)

        def add() -> str:
            return actions.add_agent(
                body.name,
                body.allow,
                owner=_owner(body.owner),
                team=body.team or "",
                runs_tools=bool(body.runs_tools),
                lifetime=duration(body.expires_in),
                actor=actor,
            )[1]

        return _respond_with_key(body.name, *issue_once(request, body, add))


class AgentView(APIView):
    @extend_schema(
        operation_id="get_agent",
        summary="Get an agent",
        responses=documented({200: Agent}, 403, 404),
    )
    def get(self, request: Request, name: str) -> HttpResponse:
        admin_of(request, "read agents")
        return respond(_reply(actions.find_agent(name)))

    @extend_schema(
        operation_id="change_agent",
        summary="Change, disable or enable an agent",
        request=AgentChanges,
        responses=documented({200: Agent}, 400, 403, 404, 413, 422),
    )
    def patch(self, request: Request, name: str) -> HttpResponse:
        actor, body = admin_of(request, "change agents"), bodies.read_body(request, AgentChanges)
        agent, given = actions.find_agent(name), body.model_fields_set
        actions.change_agent(
            agent,
            agent.allow if body.allow is None else listed(body.allow),
            _owner(body.owner) if "owner" in given else agent.owner,
            agent.hold_seconds if body.hold_seconds is None else body.hold_seconds,
            runs_tools=agent.runs_tools if body.runs_tools is None else body.runs_tools,
            team=(body.team or "") if "team" in given else agent.team,
            actor=actor,
        )
        if body.enabled is not None and body.enabled != agent.is_active:
            actions.set_active(agent, body.enabled, actor=actor)
        return respond(_reply(agent))


class KeysView(APIView):
    @extend_schema(
        operation_id="rotate_key",
        summary="Give an agent a new key",
        description="Its older keys stop working at once, or when `overlap` has passed.",
        request=NewKey,
        parameters=[IDEMPOTENCY_KEY],
        responses=documented({200: AgentWithKey, 201: AgentWithKey}, 400, 403, 404, 409, 413, 422),
    )
    def post(self, request: Request, name: str) -> HttpResponse:
        actor, agent = admin_of(request, "make keys"), actions.find_agent(name)
        body = bodies.read_body(request, NewKey) if request.body.strip() else NewKey(overlap=None)

        def rotate() -> str:
            overlap, lifetime = duration(body.overlap), duration(body.expires_in)
            return actions.rotate_key(agent, overlap=overlap, lifetime=lifetime, actor=actor)

        return _respond_with_key(name, *issue_once(request, body, rotate))


class KeyView(APIView):
    @extend_schema(
        operation_id="expire_key",
        summary="Make an agent's key expire",
        parameters=[OpenApiParameter("after", description="Let it work this long, such as `1h`.")],
        responses=documented({204: None}, 403, 404, 409, 422),
    )
    def delete(self, request: Request, name: str, hint: str) -> HttpResponse:
        actor, after = admin_of(request, "end keys"), duration(request.query_params.get("after"))
        actions.expire_key(actions.find_agent(name), hint, after=after, actor=actor)
        return HttpResponse(status=204)


class PauseView(APIView):
    @extend_schema(
        operation_id="get_pause",
        summary="Find out whether calls are paused",
        responses=documented({200: Pause}, 403),
    )
    def get(self, request: Request) -> HttpResponse:
        admin_of(request, "read the pause")
        return respond(Pause(paused=Installation.objects.filter(is_paused=True).exists()))

    @extend_schema(
        operation_id="set_pause",
        summary="Pause or resume all calls",
        description="While paused, calls are accepted and decided as usual, but none starts.",
        request=PauseBody,
        responses=documented({200: Pause}, 400, 403, 413, 422),
    )
    def put(self, request: Request) -> HttpResponse:
        actor, body = admin_of(request, "pause and resume"), bodies.read_body(request, PauseBody)
        set_paused(body.paused, actor=actor)
        return respond(Pause(paused=body.paused))


def _agents() -> QuerySet[models.Agent]:
    return models.Agent.objects.select_related("owner").prefetch_related("keys")


def _owner(name: str | None) -> models.Person | None:
    return find_person(name) if name else None


def _reply(agent: models.Agent) -> Agent:
    working = sorted((key for key in agent.keys.all() if key.is_live), key=lambda key: key.pk)
    return Agent(
        name=agent.name,
        allow=agent.allow,
        owner=agent.owner.name if agent.owner else None,
        team=agent.team or None,
        runs_tools=agent.runs_tools,
        hold_seconds=agent.hold_seconds,
        enabled=agent.is_active,
        created_at=agent.created_at,
        keys=[Key.model_validate(key, from_attributes=True) for key in working],
    )


def _respond_with_key(name: str, key: str, is_new: bool) -> HttpResponse:
    agent = _reply(actions.find_agent(name))
    response = respond(AgentWithKey(**vars(agent), key=key), 201 if is_new else 200)
    response["Location"] = f"/api/v1/agents/{agent.name}"
    return response
