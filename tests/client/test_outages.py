import signal
import socket
import ssl
import subprocess

import pytest
import toolhub_client as th

from tests.client.conftest import Awaited
from tests.client.relay import relay
from tests.rig.services import need
from tests.rig.waiting import until


@pytest.mark.parametrize(
    "fault", ["lose", b'"id"', (502, {}), (429, {"Retry-After": "0"})], ids=str
)
def test_a_submission_whose_reply_is_lost_runs_once(connect, server, label, fault):
    with relay(server.url, faults := [fault, fault]) as url:
        assert connect(url).call("look", {"label": label}) == f"saw {label}"

    assert (faults, server.ledger(label)) == ([], 1)


def test_a_batch_whose_reply_is_lost_runs_once(connect, server, label):
    with relay(server.url, ["lose"]) as url:
        assert connect(url).batch([{"tool": "look", "arguments": {"label": label}}]).finished

    assert server.ledger(label) == 1


def test_giving_up_names_the_key_that_finds_the_call_again(connect, server, label):
    with (
        relay(server.url, ["lose"]) as url,
        pytest.raises(th.Unavailable, match="accepted") as lost,
    ):
        connect(url, retry_for=0).call("look", {"label": label})

    connect().call("look", {"label": label}, idempotency_key=lost.value.idempotency_key)

    assert server.ledger(label) == 1


def test_events_cut_in_mid_frame_resume_without_gap_or_repeat(connect, server, label):
    call = connect().wait(connect().submit("look", {"label": label}))
    faults = [None, b"id: 2\nevent: status\n", (503, {}), b'"call": {']

    with relay(server.url, faults) as url:
        seen = list(connect(url).events(call))

    assert (faults, [event.id for event in seen]) == ([], [1, 2, 3])
    assert seen[-1].call.result == f"saw {label}"


def test_max_wait_ends_a_wait_during_an_outage(connect, label):
    call = connect().submit("change", {"label": label})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = connect(f"http://127.0.0.1:{deaf.getsockname()[1]}", retry_for=0)

        assert client.wait(call, max_wait=0.2) == call
        with pytest.raises(th.Unavailable, match="ConnectError"):
            client.tools()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((200, {}), "not as Toolhub does"),
        ((404, {}), "not as Toolhub does"),
        ((308, {"Location": "/moved"}), "to /moved"),
    ],
)
def test_something_else_at_the_address_is_named_at_once(connect, server, fault, words):
    with relay(server.url, [fault]) as url, pytest.raises(th.RequestError, match=words):
        connect(url).tools()


def test_a_certificate_is_refused_at_once_unless_its_authority_is_given(connect, server, tmp_path):
    pem = tmp_path / "server.pem"
    options = "req -x509 -nodes -newkey ed25519 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *options.split(), "-keyout", pem, "-out", pem], check=True)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(pem)

    with relay(server.url, [], serving) as url:
        with pytest.raises(th.ToolhubError, match="certificate is not trusted"):
            connect(url).tools()
        assert connect(url, tls=ssl.create_default_context(cafile=pem)).tools()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_waits_streams_and_submissions_outlast_a_restart(server, label, background, caplog, how):
    def failures():
        return sum("Trying again" in message for message in caplog.messages)

    address = server.url, server.keys["agent"]
    blocking, awaited = th.Client(*address, retry_for=0), Awaited(*address, retry_for=0)
    patient = th.Client(*address)
    call = blocking.submit("change", {"label": label})
    waits = [background(client.wait, call) for client in (blocking, awaited)]
    streams = [client.events(call) for client in (blocking, awaited)]
    assert [next(stream).id for stream in streams] == [1, 1]
    rests = [background(list, stream) for stream in streams]

    server.kill() if how == signal.SIGKILL else server.stop()
    early = background(patient.call, "look", {"label": f"{label} early"})
    until(lambda: failures() >= 5)
    server.start()
    server.decide(call.raw)

    assert [wait.result().result for wait in waits] == [f"noted {label}"] * 2
    assert [rest.result() for rest in rests] == [list(blocking.events(call, after=1))] * 2
    assert early.result() == f"saw {label} early"
    assert (server.ledger(label), server.ledger(f"{label} early")) == (1, 1)
    for client in (blocking, awaited, patient):
        client.close()
