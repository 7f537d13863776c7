"""A database that release 0.1.0 used, and a program written for it, work after an upgrade.

The files in `data` are test data, with made-up keys. The tests share one installation, in order.
"""

import gzip
import json
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.rig.stack import PASSWORD
from tests.rig.waiting import until
from tests.upgrade.installation import DATA, installation, kind_of, run_program

# How the calls that were under way end. All the others stay as they were.
MOVING = {
    "running": "unknown",
    "running safely": "succeeded",
    "queued python": "succeeded",
    "queued mcp": "succeeded",
    "queued by grant": "succeeded",
}


def read(stack, suffix):
    return gzip.decompress((DATA / f"{kind_of(stack)}.{suffix}.gz").read_bytes())


@pytest.fixture(scope="module")
def stack(services, tmp_path_factory):
    """The upgraded installation. Its `before` is what the release said just before it stopped."""
    with installation(tmp_path_factory.mktemp("upgrade"), **services) as stack:
        stack.before = json.loads(read(stack, "json"))
        stack.keys = stack.before["keys"]
        for name, text in stack.before["witness"].items():
            (stack.folder / "home" / name).write_text(text)
        if stack.postgres:
            stack.sql(read(stack, "database"))
            stack.cli("migrate")
        else:
            (stack.folder / "home/toolhub.sqlite3").write_bytes(read(stack, "database"))
        (stack.folder / "upgraded").touch()
        stack.start()
        yield stack


def received(call):
    """The arguments that reached the tool, which gives them back."""
    assert call["status"] == "succeeded", call["message"]
    return call["result"].get("structuredContent", call["result"])


def test_calls_that_were_under_way_carry_on(stack):
    for name, status in MOVING.items():
        call = stack.reached(stack.before["calls"][name], status)
        if name.startswith("queued"):
            assert received(call) == stack.before["calls"][name]["arguments"], name


def test_every_other_call_reads_as_it_did(stack):
    for name, before in stack.before["calls"].items():
        if name not in MOVING:
            now = stack.get(before)
            if now["verdict"]:
                assert (now["verdict"].pop("facts"), now["verdict"].pop("shadow")) == ({}, [])
            if now["preview"]:
                assert (now["preview"].pop("by"), now["preview"].pop("would_fail")) == (None, False)
            kept = before.keys() - {"url", "message"}
            assert {key: now[key] for key in kept} == {key: before[key] for key in kept}, name


def test_every_page_of_those_calls_opens(stack):
    with httpx.Client(
        base_url=stack.url, follow_redirects=True, trust_env=False, timeout=60
    ) as web:
        form = web.get("/")
        fields = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form.text))
        web.post(form.url, data=fields | {"username": "admin", "password": PASSWORD})
        paths = ["/history", "/policy", "/grants", "/sources", "/unknown", "/record"]
        for call in stack.before["calls"].values():
            paths += [f"/calls/{call['id']}", f"/calls/{call['id']}/receipt"]
        paths.append(f"/calls/{stack.before['calls']['python']['id']}/edit")
        for path in paths:
            page = web.get(path)
            assert (page.status_code, page.url.path) == (200, path)
            assert "made-up-password" not in page.text


def test_waiting_calls_run_with_the_arguments_that_were_shown(stack):
    waiting = {
        name: one for name, one in stack.before["calls"].items() if one["status"] == "pending"
    }
    assert len(waiting) == 9
    for call in waiting.values():
        stack.decide(call, by="second")
    assert stack.finished(waiting.pop("secret"))["result"] == "made-up-password"[::-1]
    waiting["behind a barrier"] = stack.before["calls"]["second of batch"]
    for name, call in waiting.items():
        assert received(stack.finished(call)) == call["arguments"], name


def test_the_grant_and_the_limit_still_count(stack):
    assert received(stack.submit("ship", {"zone": "east", "item": 1}, wait=60))["item"] == 1
    assert stack.submit("ship", {"zone": "west", "item": 1})["status"] == "pending"

    counted_at = datetime.fromisoformat(stack.before["calls"]["counted"]["created_at"])
    is_in_window = datetime.now(UTC) - counted_at < timedelta(days=3650)
    call = stack.submit("refund", {"order_id": "LIMIT-2", "amount": 4}, wait=60)
    assert call["status"] == ("denied" if is_in_window else "succeeded")


def test_a_program_for_the_release_runs_unchanged(stack):
    run_program(stack, "after")


def test_no_tool_changed_and_no_rollback_was_seen(stack):
    def versions(tools):
        return {tool["name"]: tool["version"] for tool in tools}

    tools = stack.api("admin").get("/tools").json()["results"]
    assert versions(tools) == versions(stack.before["tools"])

    def events_since():
        query = {"cursor": json.loads(stack.before["checkpoint"]["body"])["size"], "limit": 1000}
        return stack.api("admin").get("/audit", params=query).json()["results"]

    kinds = {event["kind"] for event in until(events_since)}
    assert not {kind for kind in kinds if re.match("tool_|source_|loss_|rollback|paused", kind)}
    stack.cli("doctor")


def test_the_record_and_an_old_receipt_verify(stack):
    for name in "checkpoint", "receipt":
        (stack.folder / name).write_text(json.dumps(stack.before[name]))
    stack.cli("audit", "verify", "--checkpoint", "checkpoint")
    stack.cli("audit", "verify-receipt", "receipt", "--public-key", stack.before["public_key"])


def test_the_tables_that_every_call_writes_have_no_checks_for_postgresql_to_parse(stack):
    if not stack.postgres:
        pytest.skip("SQLite's checks cost nothing, and stay")
    checked = stack.sql("SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'c'")

    assert ("calls_grant",) in checked, "The query must be able to find one."
    assert not {("calls_call",), ("calls_payload",), ("audit_event",)} & set(checked)
