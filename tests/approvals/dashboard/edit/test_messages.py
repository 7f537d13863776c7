"""Whatever a reviewer changes reaches the tool, and the agent is told of it."""

import json
import re

import pytest
from pydantic import BaseModel, SecretStr

from tests.approvals.dashboard.edit.test_form import review, step
from tests.approvals.dashboard.governed import ask, large_refund, member, offer_previewed
from tests.approvals.dashboard.reading import words
from tests.sources.http.conftest import admin, body, register, service  # noqa: F401
from tests.sources.mcp.test_odd_servers import imported, scripted  # noqa: F401
from toolhub import define_tool
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Kind
from toolhub.sources.mcp.client import pool_requests
from toolhub.tools.arguments.freezing import freeze
from toolhub.tools.masking import MASK


class Login(BaseModel):
    about: str = ""
    note: str | None = "standard"
    pin: SecretStr | None = None


class Account(BaseModel):
    note: str | None = "standard"
    login: Login


NOTE = {"type": ["string", "null"], "default": "standard"}
LOGIN = {
    "about": {"type": "string"},
    "note": NOTE,
    "pin": {"type": ["string", "null"], "format": "password"},
}
SCHEMA = {
    "type": "object",
    "properties": {"note": NOTE, "login": {"type": "object", "properties": LOGIN}},
}
SENT = {"note": "top", "login": {"about": "a" * 300, "note": "deep", "pin": "the-old-pin"}}


@pytest.fixture(params=["python", "mcp", "http"])
def tool(request, hub, monkeypatch):
    """The name of a tool of each kind, and a way to see the arguments that it last got."""
    if request.param == "python":
        hub.offer(define_tool(hub.ran.append, name="set", input=Account, output=None))
        return "set", lambda: freeze(hub.ran[-1], [])
    if request.param == "http":
        upstream = request.getfixturevalue("service")
        request.getfixturevalue("register")(url=upstream.url, input_schema=SCHEMA)
        return "pay", lambda: json.loads(upstream.requests[-1].body)
    source = request.getfixturevalue("scripted")
    source.pages = {None: {"tools": [{"name": "set", "inputSchema": SCHEMA}]}}
    imported(source)
    catalogue.refresh()
    monkeypatch.setattr(
        pool_requests, "ask", lambda sent, _: hub.ran.append(sent["arguments"]) or {}
    )
    return "up_set", lambda: hub.ran[-1]


def over_rest(hub, call, arguments, by=None, **more):
    sent = {"decision": "approve", "digest": call.digest, "arguments": arguments, **more}
    url = f"/api/v1/calls/{call.id}/decisions"
    reply = hub.api(by or hub.reviewer).post(url, sent, "application/json")
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.mark.parametrize("route", ["page", "rest"])
def test_nulls_removals_secrets_and_the_comment_reach_the_tool_and_the_agent(
    hub, reviewer, tool, route
):
    name, received = tool
    about = SENT["login"]["about"]
    edits = [
        (
            {"note_mode": "null", "login__note_mode": "null", "login__pin": "the-new-pin"},
            {"note": None, "login": {"about": about, "note": None, "pin": "the-new-pin"}},
            'login.pin to another secret, note from "top" to null, login.note from "deep" to null',
        ),
        (
            {"login__note_mode": "out", "login__pin_mode": "null"},
            {"note": "top", "login": {"about": about, "pin": None}},
            f'login.note from "deep" to "standard", login.pin from "{MASK}" to null',
        ),
    ]
    for typed, wanted, told in edits:
        call = hub.submit(name, SENT)
        if route == "page":
            step(reviewer, call, review(reviewer, call, **typed), comment="As agreed")
        else:
            over_rest(hub, call, wanted, comment="As agreed")
        hub.run(call)

        got = received()
        assert got["login"].pop("note", "standard") == wanted["login"].pop("note", "standard")
        assert got == wanted
        listed = hub.api(hub.agent).get("/api/v1/calls")
        message = listed.json()["results"][0]["message"]
        assert message.startswith(f"A reviewer changed {told}. Comment on the edit: As agreed. ")
        assert "-pin" not in listed.text


def test_a_secret_that_was_kept_is_not_reported_and_one_replaced_alone_is(hub, tool):
    kept, replaced = hub.submit(tool[0], SENT), hub.submit(tool[0], SENT)

    one = over_rest(hub, kept, kept.read(Kind.ARGUMENTS) | {"note": "b"})
    other = over_rest(hub, replaced, SENT | {"login": SENT["login"] | {"pin": "the-new-pin"}})

    assert one["message"].startswith('A reviewer changed note from "top" to "b". Allowed')
    assert other["message"].startswith("A reviewer changed login.pin to another secret. Allowed")


def test_the_comment_of_each_edit_is_told_and_that_of_a_plain_approval_is_not(hub):
    ask(hub, approvals=2)
    call, ann = large_refund(hub), member(hub, "ann").person
    over_rest(hub, call, {"order_id": "A-1", "amount": 400}, comment="Less postage")
    over_rest(hub, hub.get(call), {"order_id": "A-1", "amount": 300}, ann, comment="Less tax")

    message = over_rest(hub, hub.get(call), None, comment="Between us")["message"]

    assert re.findall("on the edit: (.*?)[.]", message) == ["Less postage", "Less tax"]
    assert "Between us" not in message


def test_the_comment_is_told_when_the_edit_is_no_approval(hub):
    offer_previewed(hub, lambda: "Deletes 3 rows")
    call = hub.run(hub.submit("previewed", {}))

    reply = over_rest(hub, call, {"label": "y"}, comment="Not x")

    assert (reply["decisions"], "edit: Not x. Waiting" in reply["message"]) == ([], True)


def test_a_value_typed_before_going_back_does_not_overrule_null(hub, reviewer):
    hub.offer(define_tool(hub.ran.append, name="set", input=Account, output=None))
    call = hub.submit("set", {"note": None, "login": {}})
    typed = review(reviewer, call, note="typed", login__pin="a-pin", login__about="b")
    form = step(reviewer, call, typed, "back")
    drawn = dict(re.findall(r'name="([\w-]+-drawn)" value="(\w+)"', form.text))
    entries = {"f-0": "typed", "f-0-mode": "null", "f-1-0": "b", "f-1-2-mode": "null"}

    confirmation = step(reviewer, call, form, "", **drawn, **entries)
    step(reviewer, call, confirmation)

    assert "new secret" not in words(confirmation.text)
    login = {"about": "b", "note": "standard", "pin": None}
    assert hub.get(call).read(Kind.ARGUMENTS) == {"note": None, "login": login}


def test_changes_that_the_shown_arguments_hide_are_told(hub, reviewer, register, service):  # noqa: F811
    fields = {
        "phone": {"type": ["string", "null"], "default": None},
        "note": {"type": "string", "nullable": True},
        "keys": {"type": "object", "format": "password"},
    }
    register(url=service.url, input_schema={"type": "object", "properties": fields})
    call = hub.submit("pay", {"phone": None, "note": "a", "keys": {"vault": "one"}})
    typed = {"phone_mode": "out", "note_mode": "null"}
    assert reviewer.get(f"{call.get_absolute_url()}/edit").text.count('<option value="null"') == 2
    confirmation = review(reviewer, call, **typed)
    assert 'note Before "a" After null' in words(confirmation.text)

    message = over_rest(hub, call, {"note": None, "keys": {"safe": "two"}})["message"]

    told = 'keys to another secret, phone from null to nothing, note from "a" to null.'
    assert message.startswith(f"A reviewer changed {told}")
