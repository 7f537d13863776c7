"""Every route, as everyone."""

import json

import pytest
from django.test import Client

from agents import agent_actions, keys
from agents.models import Key
from tests.conftest import OPERATOR

CALLERS = ("nobody", "owner", "stranger", "reviewer", "auditor", "admin")
ROUTES = {
    "GET /tools": (401, 200, 200, 200, 200, 200),
    # An admin gets as far as the body, which is not a tool, or the name, which is free.
    "POST /tools": (401, 403, 403, 403, 403, 422),
    "PUT /tools/name": (401, 403, 403, 403, 403, 422),
    "DELETE /tools/name": (401, 403, 403, 403, 403, 404),
    "GET /calls": (401, 200, 200, 200, 200, 200),
    "POST /calls": (401, 201, 201, 403, 403, 403),
    "GET /calls/{call}": (401, 200, 404, 200, 200, 200),
    "GET /calls/{call}/events": (401, 200, 404, 200, 200, 200),
    "GET /calls/{call}/receipt": (401, 403, 403, 403, 200, 200),
    "POST /calls/{call}/cancel": (401, 200, 404, 403, 403, 200),
    "POST /calls/{call}/decisions": (401, 403, 403, 200, 403, 403),
    "POST /batches": (401, 201, 201, 403, 403, 403),
    "GET /batches/{batch}": (401, 200, 404, 200, 200, 200),
}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_answers_each_caller_as_its_roles_say(hub, post, route):
    method, path = route.split()
    people = [hub.reviewer, hub.add_person("auditor", "auditor"), hub.add_person("admin", "admin")]
    clients = [Client(), *map(hub.api, [hub.agent, hub.add_agent("stranger"), *people])]
    refund = {"tool": "refund", "arguments": {"order_id": "A-1"}}
    answers = []
    for client in clients:
        batch = post("/batches", {"calls": [refund]}).json()
        call = batch["calls"][0]
        bodies = {"/calls": refund, "/batches": {"calls": [refund]}}
        body = bodies.get(path, {"decision": "approve", "digest": call["digest"]})
        url = "/api/v1" + path.format(call=call["id"], batch=batch["id"])
        reply = (
            client.get(url) if method == "GET" else client.generic(method, url, json.dumps(body))
        )
        answers.append(reply.status_code)

    assert dict(zip(CALLERS, answers, strict=True)) == dict(
        zip(CALLERS, ROUTES[route], strict=True)
    )


def test_the_table_above_has_every_route_of_the_schema(client, db):
    paths = client.get("/api/schema").json()["paths"]
    documented = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    documented = {route.replace("{name}", "name") for route in documented}

    assert documented == {
        route.replace(" ", " /api/v1").format(call="{id}", batch="{id}") for route in ROUTES
    }


def test_an_agent_sees_and_calls_only_its_allowed_tools(hub, get, post):
    narrow = hub.add_agent("narrow", "look*")
    hub.submit()

    assert [tool["name"] for tool in get("/tools", narrow).json()["results"]] == ["lookup"]
    assert get("/calls", narrow).json() == {"results": [], "next": None}
    refused = post("/calls", {"tool": "refund", "arguments": {"order_id": "A"}}, by=narrow)
    assert refused.status_code == 404
    assert "Did you mean" not in post("/calls", {"tool": "refunds"}, by=narrow).json()["detail"]


@pytest.mark.parametrize("header", ["", "Bearer", "Basic abc", "Bearer tha_wrong", "Bearer é"])
def test_a_bad_key_is_a_problem(hub, client, header):
    response = client.get("/api/v1/tools", headers={"Authorization": header})

    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    assert "key" in response.json()["detail"]


def test_a_key_is_stored_only_as_a_hash(hub):
    secret, _ = keys.issue(hub.agent)

    assert secret[12:] not in str(list(Key.objects.values()))


def test_rotating_or_disabling_ends_a_key(hub):
    old = hub.api(hub.agent)
    new = Client(
        headers={"Authorization": f"Bearer {agent_actions.rotate_key(hub.agent, actor=OPERATOR)}"}
    )
    assert (old.get("/api/v1/tools").status_code, new.get("/api/v1/tools").status_code) == (
        401,
        200,
    )

    agent_actions.set_active(hub.agent, False, actor=OPERATOR)

    assert "disabled" in new.get("/api/v1/tools").json()["detail"]


def test_a_browser_session_is_no_key(hub, client):
    client.force_login(hub.reviewer)

    assert client.get("/api/v1/calls").status_code == 401


def test_an_unknown_route_method_or_id_is_a_problem(hub):
    api = hub.api(hub.agent)
    replies = [api.get("/api/v1/nothing"), api.delete("/api/v1/calls"), api.get("/api/v1/calls/7")]

    assert [reply.json()["status"] for reply in replies] == [404, 405, 404]
