"""Registering, changing and removing HTTP tools, through the API and the dashboard."""

import json
import re
import socket
import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client

from approvals.granting import Terms
from tests.sources.http.conftest import SCHEMA, TOKEN
from toolhub.audit.models import Event
from toolhub.calls import sweep
from toolhub.calls.messages import message_for
from toolhub.sources.http import actions, address_guard


def change(hub, admin, body, **other):
    body = {name: value for name, value in body.items() if name != "headers"} | other
    return hub.api(admin).put("/api/v1/tools/pay", body, "application/json")


def kinds():
    events = Event.objects.filter(actor__contains="admin").order_by("id")
    return [event.kind for event in events]


def test_secrets_are_given_once_and_stored_nowhere_in_the_clear(hub, admin, register, body):
    made = register().json()
    again = change(hub, admin, body)

    assert (made["header_names"], again.json()["signing_secret"]) == (["Authorization"], None)
    everything = "".join(connection.connection.iterdump()) + again.text
    assert "/orders/{order_id}/refunds" in everything
    assert TOKEN not in everything + json.dumps(made) and made["signing_secret"] not in everything


def test_only_an_admin_may(hub, register, body):
    register()

    for caller in (hub.agent, hub.reviewer, hub.add_person("auditor", "auditor")):
        api = hub.api(caller)
        assert api.post("/api/v1/tools", body, "application/json").status_code == 403
        assert change(hub, caller, body).status_code == 403
        assert api.delete("/api/v1/tools/pay").status_code == 403
    (browser := Client()).force_login(hub.reviewer, "django.contrib.auth.backends.ModelBackend")
    for path in ("/http-tools", "/http-tools/pay", "/http-tools/pay/remove"):
        assert browser.post(path).status_code == 403


def test_a_name_is_never_taken_from_another_tool(hub, admin, register):
    register()

    assert [register(name=name).status_code for name in ("pay", "refund")] == [409, 409]
    assert hub.api(admin).delete("/api/v1/tools/refund").status_code == 404


BAD = [
    ("name", "a.b", "letters, digits"),
    ("name", "toolhub_wait", "own MCP tool"),
    ("method", "TRACE", "one of GET"),
    ("timeout", 0, "more than 0"),
    ("url", "localhost/x", "must start with https://"),
    ("url", "file:///x", "must start with https://"),
    ("url", "http://{order_id}.localhost/", "cannot choose the host"),
    ("url", "http://localhost{order_id}", "cannot choose the host"),
    ("url", "http://localhost:{order_id}/", "cannot choose the host"),
    ("url", "http://localhost:99999/", "host or port"),
    ("url", "http://[::1/", "host or port"),
    ("url", "http://é.localhost/", "punycode"),
    ("url", "http://me:secret@localhost/", "secret header"),
    ("url", "http://localhost/a b", "no space"),
    ("url", "http://localhost/#x", "fragment"),
    ("url", "http://localhost/../x", "'..'"),
    ("url", "http://localhost/{order_id", "brace"),
    ("url", "http://localhost/?{order_id}=1", "cannot name a query parameter"),
    ("url", "http://localhost/{amount}", "{amount} must be a required property"),
    ("url", "http://127.0.0.2/", "TOOLHUB_ALLOWED_NETWORKS"),
    ("input_schema", {"type": "list"}, "not valid"),
    ("input_schema", {"type": "string"}, "one object"),
    ("input_schema", {"$ref": "other.json"}, "not valid"),
    ("headers", {"Host": "x"}, "set by Toolhub"),
    ("headers", {"idempotency-KEY": "x"}, "set by Toolhub"),
    ("headers", {"A": "x", "a": "y"}, "twice"),
    ("headers", {"A": f"{TOKEN}\r\nB: y"}, "on one line"),
    ("headers", {f"Bearer {TOKEN}": "x"}, "no space"),
]


def test_a_bad_tool_is_refused_with_the_field_and_the_cause(register):
    for field, value, cause in BAD:
        refusal = register(**{field: value})

        assert refusal.status_code == 422, value
        (fault,) = refusal.json()["errors"]
        assert fault["path"].startswith(field) and cause in fault["message"], fault
        assert TOKEN not in refusal.text
    assert actions.listed() == []


def test_an_approval_does_not_follow_a_tool_to_another_address(hub, admin, register, body, service):
    register()
    approved = hub.decide(hub.submit("pay"))

    change(hub, admin, body, url=service.url + "/other/{order_id}")
    sweep.follow_tools()

    assert (hub.run(approved).status, service.requests) == ("pending", [])
    hub.run(hub.decide(hub.get(approved)))
    assert service.requests[0].target == "/other/A-1"
    assert service.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("state", ["pending", "approved", "granted", "allowed"])
def test_a_waiting_call_does_not_pass_to_a_new_tool_of_its_name(
    hub, admin, register, service, state
):
    register()
    if state == "granted":
        hub.decide(hub.submit("pay"), grant=Terms(timedelta(hours=1), uses=5))
    if state == "allowed":
        hub.apply([{"name": "pays", "tools": ["pay"], "effect": "allow"}])
    call = hub.submit("pay")
    if state == "approved":
        hub.decide(call)

    hub.api(admin).delete("/api/v1/tools/pay")
    register(url=service.url + "/other/{order_id}")
    hub.run(call)
    sweep.follow_tools()

    assert (hub.run(call).status, service.requests) == ("denied", [])
    assert "another tool now has its name" in message_for(hub.get(call))
    assert hub.submit("pay").status == ("queued" if state == "allowed" else "pending")


def test_saved_headers_are_not_sent_to_another_host(hub, admin, register, body, service):
    register()
    moved = f"http://localhost:{service.port}/"

    assert "give them again" in change(hub, admin, body, url=moved).json()["detail"]
    assert actions.find("pay").spec.url == body["url"]
    assert change(hub, admin, body, url=moved, headers={}).json()["header_names"] == []


def test_an_approval_does_not_follow_a_tool_to_another_account(hub, admin, register, body, service):
    register()
    approved = hub.decide(hub.submit("pay"))

    change(hub, admin, body, headers={"X-Key": "new"})
    sweep.follow_tools()

    assert (hub.run(approved).status, service.requests) == ("pending", [])
    hub.run(hub.decide(hub.get(approved)))
    sent = service.requests[0].headers
    assert (sent["X-Key"], sent["Authorization"]) == ("new", None)


def test_a_new_signing_secret_keeps_approvals_and_each_change_is_recorded(
    hub, admin, register, body, service
):
    first = register().json()["signing_secret"]
    approved = hub.decide(hub.submit("pay"))

    changed = change(hub, admin, body, headers=body["headers"], rotate_signing_secret=True)
    sweep.follow_tools()

    assert changed.json()["signing_secret"] not in (None, first)
    assert hub.run(approved).status == "succeeded"
    waiting = hub.submit("pay")
    assert hub.api(admin).delete("/api/v1/tools/pay").status_code == 204
    assert (hub.run(hub.decide(waiting)).status, len(service.requests)) == ("denied", 1)
    assert kinds() == ["tool_added", "tool_secrets_set", "tool_secrets_set", "tool_removed"]


@pytest.fixture
def browser(admin):
    (client := Client()).force_login(admin, "django.contrib.auth.backends.ModelBackend")
    return client


@pytest.fixture
def typed(body):
    return {
        "name": " pay ",
        "method": "PUT",
        "url": f" {body['url']} ",
        "input_schema": "\ufeff" + json.dumps(SCHEMA, indent=2).replace("\n", "\r\n"),
        "headers": f"\r\n Authorization :  Bearer {TOKEN} \r\n\r\n",
        "timeout": "30",
    }


def test_the_form_takes_values_as_they_are_pasted(hub, browser, typed, service):
    page = browser.post("/http-tools", typed).text
    assert re.search(r'id="secret"[^>]*>whsec_', page) and TOKEN not in page
    assert browser.post("/http-tools/pay", {**typed, "headers": ""}).status_code == 302

    hub.run(hub.decide(hub.submit("pay")))

    (sent,) = service.requests
    assert (sent.method, sent.headers["Authorization"]) == ("PUT", f"Bearer {TOKEN}")
    for path in ("/http-tools", "/http-tools/pay"):
        page = browser.get(path).text
        assert "Authorization" in page and TOKEN not in page and "whsec_" not in page
    browser.post("/http-tools/pay/remove")
    assert browser.get("/http-tools/pay").status_code == 404


def test_a_refused_form_keeps_all_that_was_typed_but_the_secrets(browser, typed):
    for field, value, cause in [
        ("url", "http://localhost/{<b>}", "{&lt;b&gt;} must be a required"),
        ("input_schema", '{"a": 1, "a": 2}', "duplicate key"),
        ("input_schema", "{", "line 1, column 2"),
        ("headers", TOKEN, "Line 1 must look like"),
        ("name", "refund", "already a tool named refund"),
    ]:
        page = browser.post("/http-tools", {**typed, "description": "Kept.", field: value})

        assert (page.status_code, cause in page.text, "Kept." in page.text) == (422, True, True)
        assert TOKEN not in page.text and "type the secret headers again" in page.text


def test_a_new_signing_secret_has_a_copy_button(browser, typed):
    made = browser.post("/http-tools", typed)
    renewed = browser.post("/http-tools/pay", {**typed, "rotate": "on"})
    hook = {"add": "webhook", "url": "http://127.0.0.1/", "topics": "call.pending"}

    for page in made, renewed, browser.post("/notifications", hook):
        assert re.search(
            r'id="secret"[^>]*>whsec_[^<]+</code><button[^>]*copies="secret"', page.text
        )
        assert "dashboard/components/copying" in page.text


def test_a_name_for_a_private_address_is_refused_on_every_route_with_the_remedy(
    hub, admin, register, body, browser, typed, settings
):
    register()
    settings.ALLOWED_NETWORKS, url = [], "http://localhost/{order_id}"

    for refusal in (
        register(name="other", url=url),
        change(hub, admin, body, url=url),
        browser.post("/http-tools", {**typed, "name": "other", "url": url}),
        browser.post("/http-tools/pay", {**typed, "url": url}),
    ):
        assert refusal.status_code == 422
        assert re.search(
            r"ALLOWED_NETWORKS does not list it. To allow it, add \S*127", refusal.text
        )
    assert [tool.spec.url for tool in actions.listed()] == [body["url"]]


def test_a_name_that_is_not_found_is_saved_with_a_warning_and_holds_no_transaction(
    hub, admin, register, body, browser, typed, monkeypatch
):
    savepoints, depths = connection.savepoint_ids, []

    def look_up(*_, **__):
        depths.append(len(savepoints))
        raise socket.gaierror(socket.EAI_NONAME, "Name not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    outside = len(savepoints)

    for saved in (
        register(),
        change(hub, admin, body),
        browser.post("/http-tools", {**typed, "name": "other"}),
        browser.post("/http-tools/pay", typed, follow=True),
    ):
        assert saved.status_code in (200, 201)
        assert "could not be looked up: Name not known. Check its spelling" in saved.text
    assert depths == [outside] * 4


def test_saving_does_not_wait_for_a_look_up_that_hangs(register, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait(60))
    monkeypatch.setattr(address_guard, "CHECK_SECONDS", 0.01)

    saved = register()
    released.set()

    assert "could not be looked up in 0.01 s" in saved.json()["warning"]
