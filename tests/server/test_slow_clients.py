"""No client stalls another, on a real server."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.rig.stack import Stack
from tests.rig.waiting import until
from toolhub.server.edge.connections import MAX_HEADER_BYTES, MAX_PIPELINED

THREADS = 4
STATIC = "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js"
_MORE_KEYS = """
import json
from agents.identity import keys
from agents.models import Agent
print(json.dumps([keys.issue(Agent.objects.get())[0] for _ in range(3)]))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("stack"), Path(__file__).with_name("tools.py")
    with Stack(folder, tools, THREADS=THREADS, CONCURRENCY=1) as stack:
        yield stack
        assert "Traceback" not in stack.log


@pytest.fixture
def connect(server):
    """Opens a connection that can take in very little, and sends these bytes on it."""
    with ExitStack() as opened:

        def send(data):
            client = opened.enter_context(socket.socket())
            client.settimeout(60)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            client.connect(("127.0.0.1", server.port))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        yield send


def get(path, *headers):
    return "\r\n".join([f"GET {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def is_cut(server, client):
    port = client.getsockname()[1]
    return all(one.raddr[1:] != (port,) for one in server.server.net_connections())


def rest_of(client):
    received = b""
    with suppress(ConnectionError):
        while chunk := client.recv(2**16):
            received += chunk
    return received


def test_stalled_readers_of_anything_hold_no_thread_and_are_cut(server, connect):
    call = server.submit("large", {"size": 5_000_000}, wait=60)
    key, path = f"Authorization: Bearer {server.keys['agent']}", f"/api/v1/calls/{call['id']}"
    requests = [get(STATIC)] * (THREADS + 1)
    requests += [get(path, key), get(path, key, "Connection: close"), get(f"{path}/events", key)]
    stalled = list(map(connect, requests))
    assert {client.recv(12) for client in stalled} == {b"HTTP/1.1 200"}

    whole = server.api("admin").get(server.url + STATIC)

    assert len(whole.content) == int(whole.headers["Content-Length"]) > 10**6
    until(lambda: all(is_cut(server, client) for client in stalled))
    assert server.get(call)["result"] == call["result"]


def test_a_client_that_never_ends_its_headers_is_cut_and_a_waiter_is_not(server, connect):
    server.release("patient")
    call = server.submit("checked", {"label": "patient"})
    key = f"Authorization: Bearer {server.keys['agent']}"
    waiter = connect(get(f"/api/v1/calls/{call['id']}?wait=60", key))
    silent, unfinished, reused = connect(b""), connect(get("/")[:-2]), connect(get("/healthz"))
    assert reused.recv(12) == b"HTTP/1.1 200"

    def all_are_cut():
        for client, dribble in [(unfinished, b"x"), (reused, b"\r\n")]:
            with suppress(ConnectionError):
                client.send(dribble)
        return all(is_cut(server, client) for client in (silent, unfinished, reused))

    until(all_are_cut)
    server.decide(call, "reject", comment="No.")
    assert waiter.recv(12) == b"HTTP/1.1 200"


def test_endless_headers_and_endless_pipelining_are_refused(connect):
    endless = connect(get("/")[:-2] + b"Padding: " + b"x" * MAX_HEADER_BYTES)
    pipelined = connect(get("/healthz") * (MAX_PIPELINED * 3))

    assert endless.recv(12) == b"HTTP/1.1 431"
    assert rest_of(pipelined).count(b"HTTP/1.1 200") <= MAX_PIPELINED


def test_an_agent_has_one_share_whichever_keys_it_sends_and_however_it_spells_them(server):
    keys = json.loads(server.cli("shell", "--no-imports", "-c", _MORE_KEYS).stdout)
    spellings = [f"{scheme} {key}" for key in keys for scheme in ("Bearer", "bearer", "BEARER  ")]

    def submit(spelling):
        body = {"tool": "checked", "arguments": {"label": "spelt"}}
        return server.api("agent").post("/calls", json=body, headers={"Authorization": spelling})

    with ThreadPoolExecutor(len(spellings)) as flood:
        posts = [flood.submit(submit, spelling) for spelling in spellings]
        until(lambda: server.ledger("spelt") >= THREADS // 2)
        assert server.api("admin").get("/calls").status_code == 200
        assert submit("Bearer tha_invented").status_code == 401
        assert (server.ledger("spelt"), any(post.done() for post in posts)) == (THREADS // 2, False)
        server.release("spelt")

    assert {post.result().status_code for post in posts} == {201}


def test_a_flood_of_sign_ins_delays_neither_agents_nor_the_sign_in_page(server):
    with (
        httpx.Client(base_url=server.url, trust_env=False, verify=False, timeout=60) as browser,
        ThreadPoolExecutor(THREADS) as flood,
    ):
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', browser.get("/login").text)[1]
        form = {"password": "wrong", "csrfmiddlewaretoken": token}
        posts = [
            flood.submit(browser.post, "/login", data={**form, "username": f"nobody-{number}"})
            for number in range(THREADS)
        ]
        until(lambda: server.ledger("sign-in") >= 2)

        assert server.api("agent").get("/tools").status_code == 200
        assert browser.get("/login").status_code == 200
        assert (server.ledger("sign-in"), any(post.done() for post in posts)) == (2, False)
        server.release("sign-in")
