"""Serve the OpenAPI schema, with example requests that work as they are."""

from contextlib import suppress
from typing import Any

from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.response import Response

from agents.api.authentication import BearerKey
from agents.models import Agent
from toolhub.calls.actions.submission import tools_of
from toolhub.calls.deployment import catalogue
from toolhub.tools.tool import Definition

_DEMO_CALL = {"tool": "lookup_order", "arguments": {"order_id": "A-1"}}
_DEEPEST = 8
_FORMATS = {
    "date": "2026-03-14",
    "date-time": "2026-03-14T09:30:00Z",
    "time": "09:30:00",
    "email": "ann@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


class SchemaView(SpectacularJSONAPIView):
    """Anyone may read the schema, so only a request with an agent's key is told of real tools."""

    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        response: Response = super().get(request, *args, **kwargs)  # type: ignore[no-untyped-call]
        agent = _agent_of(request)
        call = _call_for(agent)
        examples = {"/api/v1/calls": call, "/api/v1/batches": {"calls": [call]}}
        if agents := agent and sorted(catalogue.agents()):
            examples["/api/v1/runs"] = {"agent": agents[0], "input": "What can you do?"}
        for path, example in examples.items():
            body = response.data["paths"][path]["post"]["requestBody"]
            body["content"]["application/json"]["example"] = example
        response["Vary"] = "Authorization"
        return response


def _agent_of(request: Request) -> Agent | None:
    with suppress(AuthenticationFailed):
        caller, _ = BearerKey().authenticate(request)
        return caller if isinstance(caller, Agent) else None
    return None


def _call_for(agent: Agent | None) -> dict[str, Any]:
    """Return a call to the agent's safest and simplest tool, or else to one of the demo's."""

    def order(one: Definition) -> tuple[bool, int, str]:
        return not one.options.get("read_only"), len(one.input_schema.get("required", [])), one.name

    definitions = [tool.definition for tool in tools_of(agent).values()] if agent else []
    if not definitions:
        return _DEMO_CALL
    chosen = min(definitions, key=order)
    return {"tool": chosen.name, "arguments": _sample(chosen.input_schema, chosen.input_schema)}


def _sample(schema: Any, root: dict[str, Any], depth: int = 0) -> Any:
    """Return a small value that fits the schema. Patterns and similar conditions are ignored."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return None
    for key in ("examples", "enum"):
        if isinstance(schema.get(key), list) and schema[key]:
            return schema[key][0]
    if "const" in schema:
        return schema["const"]
    if "$ref" in schema:
        name = str(schema["$ref"]).rpartition("/")[2]
        return _sample(
            (root.get("$defs") or root.get("definitions", {})).get(name), root, depth + 1
        )
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(options[0], root, depth + 1)
    kind = schema.get("type", "object")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields, needed = schema.get("properties", {}), schema.get("required", [])
            return {name: _sample(fields.get(name), root, depth + 1) for name in needed}
        case "array":
            return [_sample(schema.get("items"), root, depth + 1)] * min(
                schema.get("minItems", 0), 3
            )
        case "string":
            text = "example".ljust(min(schema.get("minLength", 0), 200), "e")
            return _FORMATS.get(schema.get("format", ""), text[: schema.get("maxLength")])
        case "integer" | "number":
            least = max(schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1)
            return min(least, schema.get("maximum", least))
        case "boolean":
            return False
    return None
