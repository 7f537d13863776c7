"""Exports, following the record and the text index, with real servers and both databases."""

import csv
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psycopg
import pytest

from tests.rig.fixtures import LEDGER_TOOLS
from tests.rig.stack import PASSWORD, ROOT, Stack
from tests.rig.waiting import until

STACK = {"THREADS": 4, "CONCURRENCY": 1}


@pytest.fixture
def admin(stack):
    with httpx.Client(base_url=stack.url, trust_env=False, verify=False, timeout=60) as client:
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', client.get("/login").text)[1]
        form = {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token}
        client.post("/login", data=form)
        client.headers["X-CSRFToken"] = client.cookies["toolhub_csrf"]
        yield client


def test_stalled_downloads_hold_no_thread_and_a_whole_one_arrives(stack, admin):
    for number in range(20):
        stack.submit("change", {"label": f"large-{number} " + "x" * 900_000})
    request = admin.build_request("POST", "/history/export", data={"file": "calls.jsonl"})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with ExitStack() as stalled:
        for _ in range(STACK["THREADS"] + 1):
            reader = stalled.enter_context(socket.socket())
            reader.settimeout(60)
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect(("127.0.0.1", stack.port))
            reader.sendall(f"POST /history/export HTTP/1.1\r\n{head}\r\nfile=calls.jsonl".encode())
            assert reader.recv(12) == b"HTTP/1.1 200"
        whole = admin.post("/history/export?q=large", data={"file": "calls.jsonl"})
        if stack.postgres:
            busy = "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'"
            until(lambda: not stack.sql(f"{busy} AND datname = current_database()"), 10)
    assert whole.headers["Transfer-Encoding"] == "chunked"
    labels = [json.loads(line)["arguments"]["label"] for line in whole.text.splitlines()]
    assert [label.split()[0] for label in labels] == [f"large-{n}" for n in reversed(range(20))]
    assert "Traceback" not in stack.log


def test_the_command_exports_under_the_same_filters(stack):
    call = stack.submit("change", {"label": "for ann@example.com"}, reason="=1+1")
    filters = ["--q", "Ann@Example.com", "--since", "1 hour ago", "--status", "pending"]
    table = stack.cli("audit", "export", "--format", "csv", "--calls", *filters).stdout
    [row] = csv.DictReader(table.removeprefix("\ufeff").splitlines())
    assert (row["id"], row["reason"]) == (call["id"], "'=1+1")
    refused = stack.cli("audit", "export", "--until", "3/4/2026", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "--until cannot be used: it could mean" in refused.stderr


def test_a_follower_misses_no_event_that_commits_late(stack):
    if not stack.postgres:
        pytest.skip("SQLite has one writer at a time")

    def follow(cursor):
        reply = stack.api("admin").get("/audit", params={"cursor": cursor, "limit": 1000}).json()
        return [one["call"] for one in reply["results"] if one["kind"] == "submitted"], reply

    slow_to_commit = (
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$; "
        "CREATE TRIGGER linger AFTER INSERT ON calls_payload FOR EACH ROW "
        "WHEN (new.text LIKE '%commits late%') EXECUTE FUNCTION linger()"
    )
    stack.sql(slow_to_commit)
    start = follow(0)[1]["cursor"]
    with (
        ThreadPoolExecutor(1) as thread,
        psycopg.connect(stack.env["TOOLHUB_DATABASE_URL"]) as gate,
    ):
        gate.execute("SELECT pg_advisory_xact_lock(7)")
        late = thread.submit(stack.submit, "change", {"label": "commits late"})
        until(lambda: stack.sql("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted"))
        prompt = stack.submit("change", {"label": "overtakes"})
        seen, reply = follow(start)
        assert seen == [prompt["id"]]
    assert follow(reply["cursor"])[0] == [late.result()["id"]]


def test_on_postgresql_every_filter_finds_what_reading_each_call_would(tmp_path, postgres):
    with closing(Stack(tmp_path, LEDGER_TOOLS)) as stack:
        stack.env |= {
            "TOOLHUB_DATABASE_URL": postgres.new_database(),
            "TOOLHUB_SECRET_KEY": "k" * 50,
        }
        stack.env["PYTHONPATH"] = str(ROOT)
        stack.cli("migrate")
        stack.cli("shell", "--no-imports", "-c", "from tests.history.oracle import check; check()")
