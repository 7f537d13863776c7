"""Whoever meets a source's held tool is told why, and what an admin can do."""

import uuid

import pytest
from django.test import RequestFactory
from django.utils import timezone

from agents.identity import keys
from agents.mcp import admission, tools
from tests.agents.mcp.talking import ACCEPT, message
from tests.sources.test_drift import add, lists, signed_in, tool
from toolhub.calls.actions import batches
from toolhub.calls.deployment import catalogue
from toolhub.calls.messages import message_for
from toolhub.sources import actions

REMEDY = "An admin can review the change at /sources."


def over_mcp(agent, name):
    body = message(name, "{}").encode()
    headers = {**ACCEPT, "Authorization": f"Bearer {keys.issue(agent)[0]}"}
    request = RequestFactory().post("/mcp", body, "application/json", headers=headers)
    return tools.call(admission.admit(request, body, timezone.now()), name).result


@pytest.mark.parametrize(
    ("listed", "cause"),
    [([tool("a", description="Other.")], actions.HELD), ([], actions.WITHDRAWN)],
    ids=["changed", "withdrawn"],
)
def test_every_route_gives_the_cause_and_the_remedy(hub, listed, cause):
    add(tool("a"))
    waiting, approved = hub.submit("up_a", {}), hub.decide(hub.submit("up_a", {"text": "x"}))
    lists(*listed)
    catalogue.refresh()
    edit = {"decision": "approve", "digest": waiting.digest, "arguments": {"text": "y"}}
    decisions = f"/api/v1/calls/{waiting.id}/decisions"
    api, asked = hub.api(hub.agent), {"tool": "up_a", "arguments": {}}
    admin = signed_in(hub.add_person("admin", "admin"))
    sample = {"action": "try", "text": "rules: []", "tool": "up_a", "agent": "agent"}
    behaviour = {"behaviour": waiting.definition.behaviour}

    for said in (
        api.post("/api/v1/calls", asked, "application/json").text,
        api.post("/api/v1/batches", {"calls": [asked]}, "application/json").text,
        over_mcp(hub.agent, "up_a")["content"][0]["text"],
        hub.api(hub.reviewer).post(decisions, edit, "application/json").text,
        signed_in(hub.reviewer).get(f"/calls/{waiting.id}").text,
        admin.post("/policy", sample).text,
        admin.post("/tools/up_a/try", behaviour).text,
        message_for(hub.run(approved)),
    ):
        assert f"{cause} {REMEDY}" in said and "has been removed" not in said


def test_the_built_in_agent_is_told_too(hub):
    add(tool("a"))
    lists(tool("a", description="Other."))
    turn = batches.Turn(uuid.uuid4(), may_use=lambda name: True, note=lambda batch: None)
    request = batches.BatchRequest([batches.Item("1", "up_a", {})], "openai", "", {}, turn=turn)

    batch = batches.submit_batch(hub.agent, request, key=None)[0]

    assert f"{actions.HELD} {REMEDY}" in batch.entries.get().problem["message"]
