"""What a guarded function returns or raises reaches its caller unchanged, and is recorded."""

import asyncio
import socket
import subprocess
import sys
from datetime import date

import pytest
import toolhub_client as th
from pydantic import SecretStr
from toolhub_client._guard import lease

from tests.client.relay import relay
from tests.rig.waiting import until


def returning(value):
    def free_return(label: str):
        return value

    return free_return


@pytest.mark.parametrize("error", [KeyError("A-1"), KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_the_functions_own_exception_is_recorded_and_raised(guard, server, label, error):
    def free_fail(label: str):
        raise error

    with pytest.raises(type(error)) as raised:
        guard(free_fail)(label)

    [call] = server.calls(label, status="failed")
    assert raised.value is error
    assert call["error"] == {"type": type(error).__name__, "message": str(error)}


def test_stop_iteration_is_raised_as_it_is(app):
    with pytest.raises(StopIteration):
        app.guard(lambda: next(iter([])), name="free_next")()


def test_a_task_that_is_cancelled_as_it_runs_is_recorded(app, server, label):
    @app.guard
    async def free_hang(label: str):
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(free_hang(label))

    assert server.calls(label, status="failed")[0]["error"]["type"] == "CancelledError"


def test_a_task_that_is_cancelled_as_it_waits_never_runs(app, server, label):
    async def cancel_and_approve():
        task = asyncio.create_task(app.guard(name="waits")(work)(label))
        call = await asyncio.to_thread(server.held, label)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), server.decide(call)["status"]

    async def work(label: str):
        pytest.fail("It ran.")

    assert asyncio.run(cancel_and_approve()) == (True, "queued")


def test_a_result_that_json_cannot_hold_is_described_and_left_untouched(guard, server, label):
    result = {"rows": iter([1]), "key": SecretStr("open sesame"), 1: {date(2026, 1, 2)}}
    result |= {"cycle": result, "ratio": float("nan"), "text": "a\0\ud83d"}

    assert guard(returning(result))(label) is result

    recorded = server.calls(label, status="succeeded")[0]["result"]
    assert (recorded["rows"], list(result["rows"])) == ("<list_iterator>", [1])
    assert (recorded["1"], recorded["ratio"]) == (["2026-01-02"], "nan")
    assert "sesame" not in str(recorded)


@pytest.mark.parametrize("make", [lambda: "😀" * 2_000_000, lambda: 10**5000], ids=["text", "int"])
def test_an_oversized_result_is_cut_on_the_record_only(app, server, label, make):
    result = make()

    assert app.guard(returning(result))(label) is result

    assert server.calls(label, status="succeeded")[0]["result_truncated"]


def test_a_result_that_the_server_refuses_is_cut_further(app, server, label, monkeypatch):
    monkeypatch.setattr(lease, "MAX_RESULT_BYTES", 5_000_000)

    app.guard(returning(["row " * 750_000]))(label)

    assert server.calls(label, status="succeeded")[0]["result"].startswith('["row row')


def test_hidden_and_secret_arguments_reach_the_function_and_not_the_record(
    guard, server, label, background
):
    def sign_in(session, label: str, password: SecretStr, *, token: str):
        raise RuntimeError(session, password.get_secret_value(), token)

    hidden = guard(sign_in, hide=["session", "token"], preview=lambda token: f"Uses {token}.")
    running = background(hidden, session := object(), label, "open sesame", token="tok'en\\1")
    server.decide(call := server.held(label))

    assert running.exception().args == (session, "open sesame", "tok'en\\1")
    assert call["arguments"] == {"label": label, "password": "**********"}
    assert "sesame" not in str(server.get(call))
    assert "tok" not in str(server.get(call))


def test_the_lease_is_renewed_even_if_the_function_blocks_its_loop(
    guard, server, label, monkeypatch
):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)  # Only the renewals come sooner.

    def free_work(label: str):
        seen = set()
        until(lambda: seen.add(server.calls(label)[0]["lease_expires_at"]) or len(seen) > 2)

    guard(free_work)(label)

    assert server.calls(label, status="succeeded")


def test_nothing_runs_while_toolhub_is_unreachable(guard):
    with socket.socket() as deaf, pytest.raises(th.Unavailable):
        deaf.bind(("127.0.0.1", 0))
        client = {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}", "retry_for": 0}
        guard(lambda: pytest.fail("It ran."), client, name="free_fail", tell_model=True)()


@pytest.mark.parametrize("preview", [None, lambda: "A preview."], ids=["at once", "claimed later"])
def test_it_runs_once_though_the_first_reply_to_each_request_is_lost(guard, server, label, preview):
    runs, faults = [], ["lose", None] * (3 if preview else 2)

    with relay(server.url, faults) as url:
        guard(lambda label: runs.append(label), {"url": url}, name="free_once", preview=preview)(
            label
        )

    assert (runs, faults) == ([label], [])
    assert [call["status"] for call in server.calls(label)] == ["succeeded"]


def test_a_result_is_returned_during_an_outage_and_recorded_after_it(
    guard, server, label, monkeypatch
):
    monkeypatch.setattr(lease, "_INTERRUPTED_SECONDS", 0.05)
    with relay(server.url, faults := [None, *["drop"] * 100]) as url:
        assert guard(returning("done"), {"url": url, "retry_for": 0})(label) == "done"
        assert server.calls(label, status="running")

        faults.clear()

        assert until(lambda: server.calls(label, status="succeeded"))[0]["result"] == "done"


FINISHES_AT_EXIT = """
import atexit, sys, threading
started, exiting = threading.Event(), threading.Event()
atexit.register(lambda: (exiting.set(), thread.join()))
from toolhub_client import Client

@Client().guard
def free_late(label: str):
    started.set()
    exiting.wait()
    return "done"

thread = threading.Thread(target=free_late, args=[sys.argv[1]], daemon=True)
thread.start()
started.wait(60)
"""

FORKS = """
import functools, gc, os, socket, sys, threading, httpx
from toolhub_client import Client
who, connect = "parent", socket.create_connection
socket.create_connection = lambda *given, **more: say("opens") or connect(*given, **more)
httpx.Client.close = lambda self: say("closes")
httpx.Limits = functools.partial(httpx.Limits, keepalive_expiry=600)

def say(what):
    print(who, what, flush=True)

@Client().guard
def free_twice(label: str): ...

def call():
    free_twice(sys.argv[1])
    for lease in threading.enumerate()[1:]:
        lease.join()

call()
if os.fork():
    os.wait()
else:
    who = "child"
call()
del free_twice
gc.collect()
"""


def output_of(program, label):
    return subprocess.check_output([sys.executable, "-c", program, label], text=True, timeout=90)


def test_a_function_that_finishes_as_its_program_exits_is_recorded(
    server, runs_tools, environment, label
):
    output_of(FINISHES_AT_EXIT, label)

    assert [call["result"] for call in server.calls(label)] == ["done"]


def test_each_process_opens_one_connection_and_closes_only_its_own(runs_tools, environment, label):
    said = output_of(FORKS, label).splitlines()

    assert said == ["parent opens", "child opens", "child closes", "parent closes"]
