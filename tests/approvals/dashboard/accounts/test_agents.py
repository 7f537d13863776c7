import pytest
from django.contrib.sessions.models import Session

from agents.identity import keys
from agents.models import Agent, Key
from tests.approvals.dashboard.conftest import signed_in_as
from tests.approvals.dashboard.reading import changes_by, secret_in
from toolhub.audit.models import Event

SETTINGS = {"do": "change", "allow": "*", "owner": "", "hold_seconds": "3"}


def test_a_new_agents_key_is_shown_once_and_works(admin):
    form = {"do": "add", "name": " shop ", "allow": "lookup,  ref*\r\nnone", "owner": "reviewer"}
    key = secret_in(admin.post("/agents", form, follow=True))

    agent = keys.owner_of(key)
    assert (agent.allow, agent.owner.name) == (["lookup", "ref*", "none"], "reviewer")
    again = admin.get("/agents/shop").text
    assert key not in again
    assert "No tool matches <code>none</code>" in again
    assert key not in repr([one.get_decoded() for one in Session.objects.all()])
    assert changes_by("boss") == ["agent_added", "agent_changed"]


def test_a_key_on_its_way_opens_only_on_its_page_and_in_its_session(admin, boss):
    sent = admin.post("/agents/agent", {"do": "rotate"}).cookies["toolhub_once"].value
    elsewhere = signed_in_as(boss)
    elsewhere.cookies["toolhub_once"] = sent

    assert secret_in(elsewhere.get("/agents/agent")) is None
    assert secret_in(admin.get("/account")) is None
    assert secret_in(admin.get("/agents/agent")).startswith("tha_")


def test_keys_overlap_and_end_from_the_page(hub, admin):
    old = keys.issue(hub.agent)[0]
    form = {"do": "rotate", "overlap": "2 Hours", "expires_in": "90d"}
    new = secret_in(admin.post("/agents/agent", form, follow=True))
    assert (keys.owner_of(old), keys.owner_of(new)) == (hub.agent, hub.agent)
    assert not Key.objects.filter(expires_at=None).exists()

    admin.post("/agents/agent", {"do": "expire", "key": old[:10]})

    assert (keys.owner_of(old), keys.owner_of(new)) == (None, hub.agent)
    assert changes_by("boss") == ["key_rotated", "key_revoked"]


def test_only_what_differs_is_recorded_and_a_disabled_agent_is_refused(hub, admin):
    api = hub.api(hub.agent)
    admin.post("/agents/agent", SETTINGS)
    admin.post("/agents/agent", SETTINGS | {"hold_seconds": "25"})
    admin.post("/agents/agent", {"do": "disable"})
    assert (api.get("/api/v1/tools").status_code, Agent.objects.get().hold_seconds) == (401, 25)
    admin.post("/agents/agent", {"do": "enable"})

    assert api.get("/api/v1/tools").status_code == 200
    assert changes_by("boss") == ["agent_changed", "agent_disabled", "agent_enabled"]


def test_an_approval_stops_counting_when_its_giver_becomes_the_owner(hub, admin):
    call = hub.decide(hub.submit())
    admin.post("/agents/agent", SETTINGS | {"owner": "reviewer"})

    assert (call.status, hub.get(call).status) == ("queued", "pending")


@pytest.mark.parametrize(
    ("url", "form", "named"),
    [
        ("/agents", {"do": "add", "name": "AGENT", "allow": "*"}, "already an agent"),
        ("/agents", {"do": "add", "name": "<b>", "allow": "*"}, "cannot be the name"),
        ("/agents", {"do": "add", "name": "x", "allow": " , "}, "at least one"),
        ("/agents", {"do": "add", "name": "x", "allow": "*", "owner": "\0"}, "nobody named"),
        ("/agents/agent", SETTINGS | {"allow": "lookup", "hold_seconds": "301"}, "from 0 to 300"),
        ("/agents/agent", SETTINGS | {"hold_seconds": "9" * 5000}, "whole number"),
        ("/agents/agent", {"do": "rotate", "overlap": "1"}, "has no unit"),
        ("/agents/agent", {"do": "expire", "key": "\0"}, "no key that starts"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(admin, url, form, named):
    def state():
        return [list(model.objects.values()) for model in (Agent, Key, Event)]

    before, reply = state(), admin.post(url, form)

    assert reply.status_code in (404, 409, 422)
    assert named in reply.text
    assert "<b>" not in reply.text
    assert f'value="{form.get("allow", form.get("overlap", ""))}"' in reply.text
    assert state() == before


@pytest.mark.parametrize("page", ["agents", "people", "tools"])
def test_an_unknown_name_is_not_found(admin, page):
    assert [admin.get(f"/{page}/{name}").status_code for name in ("nope", "%00")] == [404, 404]
