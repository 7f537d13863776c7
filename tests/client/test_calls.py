import asyncio
import inspect
import pickle
import subprocess
import sys
import uuid
from contextlib import nullcontext
from datetime import date
from decimal import Decimal
from typing import get_args

import pytest
import toolhub_client as th
from openai.types.chat import ChatCompletionMessage
from opentelemetry import trace
from pydantic import BaseModel, SecretStr
from toolhub_client._replies import Status as ClientStatus
from toolhub_client.adapters._remote_tools import RemoteTools

from tests.client.conftest import examples
from tests.sources.http.service import serving
from toolhub.calls.status import Status


def test_a_call_waits_for_approval_and_gives_the_result(client, server, label, background):
    claims = {"reason": "Asked for.", "context": {"on_behalf_of": "A"}}
    result = background(client.call, "change", {"label": label}, **claims)
    held = server.held(label)
    assert (server.ledger(label), {name: held[name] for name in claims}) == (0, claims)

    server.decide(held)

    assert (result.result(), server.ledger(label)) == (f"noted {label}", 1)


@pytest.mark.parametrize(
    ("tool", "ending", "words"),
    [
        ("forbidden", th.Denied, "Denied: Never."),
        ("raises", th.Failed, "no such order"),
        ("overruns", th.TimedOut, "time limit"),
        ("dies", th.OutcomeUnknown, "unknown whether"),
        ("rambles", th.IncompleteResult, "has been cut"),
    ],
)
def test_each_ending_has_an_exception_of_its_own(server, environment, tool, ending, words):
    with th.Client() as client, pytest.raises(ending, match=words) as raised:
        client.call(tool)

    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.call.tool) == (ending, raised.value.call.message, tool)


def test_a_success_that_a_person_settled_is_not_taken_for_a_result_of_none(server, environment):
    with th.Client() as client:
        call = client.wait(client.submit("dies"))
        imports = "from toolhub.audit.actors import operator; "
        imports += "from toolhub.calls.actions import unknown_outcomes as unknowns"
        settle = f"unknowns.settle({call.id!r}, took_effect=True, note='Seen.', actor=operator())"
        server.cli("shell", "--no-imports", "-c", f"{imports}; {settle}")
        call = client.wait(call)

    assert (call.status, call.text) == ("succeeded", call.message)
    with pytest.raises(th.IncompleteResult, match="took effect"):
        call.unwrap()


def test_a_call_outlives_max_wait_and_can_then_be_rejected(client, server, label):
    with pytest.raises(th.StillWaiting) as raised:
        client.call("change", {"label": label}, max_wait=0.05)
    call = raised.value.call
    assert client.wait(call, max_wait=0.05).status == "pending"

    server.decide(call.raw, "reject", comment="Not today")

    assert client.wait(call, max_wait=0).decisions[0]["comment"] == "Not today"
    with pytest.raises(th.Rejected, match="Not today"):
        client.wait(call.id).unwrap()


def test_a_call_that_nobody_reviews_expires(environment, server, label, tmp_path):
    rule = f"{{name: brief, when: 'args.label == \"{label}\"', tools: [look], effect: ask"
    (tmp_path / "policy.yaml").write_text(f"rules: [{rule}, expires_after: 1s}}]")
    server.cli("policy", "apply", tmp_path / "policy.yaml")

    with th.Client() as client, pytest.raises(th.Expired):
        client.call("look", {"label": label})


def test_cancel_ends_a_waiting_call_and_leaves_a_finished_one(client, label):
    with pytest.raises(th.Cancelled, match="not run"):
        client.cancel(client.submit("change", {"label": label})).unwrap()

    assert client.cancel(client.wait(client.submit("look", {"label": label}))).status == "succeeded"


def test_the_client_knows_every_status():
    assert set(get_args(ClientStatus)) == set(Status.values)


def test_refusals_name_their_cause(client, connect, label):
    with pytest.raises(th.InvalidArguments, match="amount") as raised:
        client.call("refund_order", {"order_id": label, "amount": float("nan")})
    assert (raised.value.status, raised.value.errors[0]["path"]) == (422, "amount")
    with pytest.raises(th.InvalidArguments):
        client.call("look", '{"label": "a", "label": "b"}')
    with pytest.raises(th.UnknownTool, match="absent"):
        client.call("absent")
    with pytest.raises(th.NotFound):
        client.get(str(uuid.uuid4()))
    with pytest.raises(th.NotFound):
        list(client.events(str(uuid.uuid4())))
    with pytest.raises(th.LimitReached):
        client.call("echo", {"value": "x" * 2**20})
    with pytest.raises(th.Unauthorized):
        connect(key="wrong").tools()


def test_a_key_of_the_callers_joins_its_first_call(client, server, label):
    results = [client.call("look", {"label": label}, idempotency_key=label) for _ in range(2)]

    assert (results, server.ledger(label)) == ([f"saw {label}"] * 2, 1)
    with pytest.raises(th.Conflict):
        client.call("look", {"label": "another"}, idempotency_key=label)


def test_an_adapter_tells_the_model_of_a_clash_on_the_tools_key_and_raises_on_its_own(
    server, label
):
    remote = RemoteTools(th.Client(server.url, server.keys["agent"]))

    def run(amount, key):
        arguments = {"label": label, "amount": amount}
        return remote.blocking(lambda api: remote.run(api, "once", arguments, key))

    assert run(1, f"{label}-1").text == "1"
    assert "Nothing new was submitted" in run(2, f"{label}-2").text
    with pytest.raises(th.Conflict):
        run(2, f"{label}-1")


def test_python_values_arrive_exactly(client):
    class Login(BaseModel):
        password: SecretStr

    typed = {"day": date(2030, 1, 2), "amount": Decimal("0.10000000000000000001")}
    assert client.call("echo", typed) == ["2030-01-02", "0.10000000000000000001"]
    assert client.call("echo", {"value": [2**53 + 1, "é\u2028"]}) == [2**53 + 1, "é\u2028"]
    with pytest.raises(TypeError, match="SecretStr"):
        client.call("echo", {"value": Login(password="not its mask")})


def test_a_batch_keeps_its_order_and_each_calls_own_ending(client, server, label):
    entries = [("a", "change", {"label": label}), ("b", "look", {}), ("c", "absent", {})]
    calls = [dict(zip(("id", "tool", "arguments"), entry, strict=True)) for entry in entries]
    batch = client.batch(calls, max_wait=0)
    assert [call.status for call in batch.calls] == ["pending", "invalid", "invalid"]

    server.decide(batch.calls[0].raw)
    done, invalid, unknown = client.wait(batch).calls

    assert (done.tool_call_id, done.unwrap()) == ("a", f"noted {label}")
    with pytest.raises(th.InvalidArguments):
        invalid.unwrap()
    with pytest.raises(th.UnknownTool):
        unknown.unwrap()


def test_text_is_what_the_server_itself_would_tell_a_model(server, environment, label):
    structure = {"content": [], "structuredContent": {"n": 1}}
    asked = [("refund_order", {"order_id": label, "amount": 90}), ("rambles", {}), ("raises", {})]
    asked += [("echo", {"value": value}) for value in ("", "é", {"é": [1]}, structure)]
    asked += [("look", {})]
    uses = [{"id": f"{n}", "name": name, "input": given} for n, (name, given) in enumerate(asked)]
    with th.Client() as client:
        batch = client.batch(uses, dialect="anthropic", max_wait=0)
        server.decide(batch.calls[0].raw, arguments={"order_id": label, "amount": 40})
        batch = client.wait(batch)

    assert [call.text for call in batch.calls] == [
        block["content"] for block in batch.messages[0]["content"]
    ]
    assert "from 90 to 40" in batch.calls[0].text


def test_events_arrive_as_they_happen_and_resume_from_any_id(client, server, label):
    call, seen = client.submit("counts", {"label": label}), []
    for event in client.events(call):
        seen.append(event)
        if event.kind == "progress":
            server.release(label)

    assert [one.data["value"] for one in seen if one.kind == "progress"] == ["one\u2028line", 2]
    assert (seen[0].call, seen[-1].call.result) == (None, "counted")
    for after in range(len(seen) + 1):
        assert list(client.events(call, after=after)) == seen[after:]


def test_the_blocking_client_works_inside_an_event_loop(environment, label):
    async def as_in_a_notebook():
        with th.Client() as client:
            call = client.submit("look", {"label": label})
            return next(client.events(call)).id, list(client.events(call))[-1].call.result

    assert asyncio.run(as_in_a_notebook()) == (1, f"saw {label}")


@pytest.mark.parametrize("address", ["{}/", " {}/api/v1/\r\n", "\ufeff{}/mcp"])
def test_an_address_and_a_key_work_as_people_paste_them(server, address):
    with th.Client(address.format(server.url), f"Bearer {server.keys['agent']}\r\n") as client:
        assert "look" in [tool["name"] for tool in client.tools()]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: th.Client("localhost:8000"), "needs http://"),
        (lambda: th.Client("http://localhost:port"), "cannot be read"),
        (lambda: th.Client(""), "TOOLHUB_URL"),
        (lambda: th.Client(key=" "), "TOOLHUB_KEY"),
        (lambda: th.Client(key="a\nb"), "has a space"),
        (lambda: th.Client().get("../tools"), "not the id of a call"),
        (lambda: th.Client().call("look", max_wait=-1), "max_wait"),
        (lambda: th.Client().call("look", idempotency_key=" "), "idempotency key"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(environment, mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()


def test_both_clients_take_the_same_parameters():
    def methods(kind):
        named = {name: one for name, one in vars(kind).items() if inspect.isfunction(one)}
        shared = [name for name in named if not name.startswith("_")]
        return {n: inspect.signature(named[n]).parameters for n in shared if "close" not in n}

    assert methods(th.Client) == methods(th.AsyncClient)


def test_the_client_imports_none_of_the_servers_packages():
    script = "import sys, toolhub_client.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"toolhub", "django", "pydantic", "mcp"} & set(modules)


def test_the_manuals_examples(server, environment, label, background, capsys):
    first, with_asyncio, turn = examples("client.md")
    running = background(exec, first, {})
    server.decide(server.held("A-1"), "reject", comment="Too late")
    running.result()
    assert "Rejected by a reviewer: Too late." in capsys.readouterr().out

    exec(with_asyncio + turn, names := {})
    running = background(asyncio.run, names["refund"](label))
    server.decide(server.held(label))
    assert running.result() == '{"refunded":20}'
    assert "status succeeded" in capsys.readouterr().out

    asked = {
        "id": "c",
        "type": "function",
        "function": {"name": "look", "arguments": '{"label":"x"}'},
    }
    reply, messages = ChatCompletionMessage(role="assistant", tool_calls=[asked]), []
    with th.Client() as client:
        names["take_turn"](client, lambda **_: reply, messages)
    assert messages == [reply, {"role": "tool", "tool_call_id": "c", "content": "saw x"}]


def test_a_call_continues_the_programs_trace_if_there_is_one():
    span = trace.NonRecordingSpan(trace.SpanContext(0xAB, 0xCD, False, trace.TraceFlags(1)))
    with serving() as service, th.Client(service.url, "key", retry_for=0) as client:
        for context in trace.use_span(span), nullcontext():
            with context, pytest.raises(th.ToolhubError):
                client.call("change")

    sent = [request.headers.get("traceparent") for request in service.requests]
    assert sent == [f"00-{0xAB:032x}-{0xCD:016x}-01", None]
