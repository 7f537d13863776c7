"""`Authorization: Bearer KEY`, for agents and people alike. The API never reads a session."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from agents import keys
from agents.models import Agent, Caller, Person
from toolhub.calls.refusals import Forbidden


class BearerKey(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, None]:
        scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise AuthenticationFailed("Send a key in the header `Authorization: Bearer KEY`.")
        owner = keys.owner_of(secret.strip())
        if owner is None:
            raise AuthenticationFailed("This key is not valid: it is mistyped, expired or revoked.")
        if not owner.is_active:
            raise AuthenticationFailed(f"This key belongs to {owner.name}, who is disabled.")
        return owner, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerKeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerKey
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        description = "From `toolhub agent add` or `toolhub user token`."
        return {"type": "http", "scheme": "bearer", "description": description}


def caller_of(request: Request) -> Caller:
    caller: Any = request.user
    assert isinstance(caller, Agent | Person)
    return caller


def agent_of(request: Request) -> Agent:
    if isinstance(caller := caller_of(request), Agent):
        return caller
    raise Forbidden("This needs an agent's key, not a person's token.")
