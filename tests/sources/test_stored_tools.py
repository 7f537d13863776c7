"""Tools that are defined in the database, whatever their kind."""

import dataclasses
import subprocess
import sys
import uuid

import pytest

from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.audit.models import Event
from toolhub.calls import sweep
from toolhub.calls.deployment import catalogue
from toolhub.calls.messages import message_for
from toolhub.calls.models import Kind
from toolhub.calls.refusals import Conflict, Refusal, UnknownTool
from toolhub.sources import stored_tools
from toolhub.sources.models import StoredTool
from toolhub.tools import errors


def build(row):
    def run() -> dict:
        if name := row.spec.get("raises"):
            raise getattr(errors, name)("The line went dead.")
        return row.secrets

    tool = define_tool(run, name=row.name, idempotent=row.spec.get("idempotent", False))
    return dataclasses.replace(tool, origin={"kind": row.kind, **row.spec})


@pytest.fixture
def save(hub, monkeypatch):
    monkeypatch.setitem(stored_tools.BUILDERS, "http", f"{__name__}.build")
    return lambda name="far", secrets=None, **spec: stored_tools.save(
        name, "http", spec, secrets or {}, actor=OPERATOR
    )


def approved(hub):
    return hub.decide(hub.submit("far", {}))


def test_a_saved_tool_is_called_at_once_and_outlasts_a_restart(hub, save):
    save(secrets={"token": "first-token"})
    call = approved(hub)
    save(secrets={"token": "second-token"})
    hub.offer()
    assert hub.run(call).read(Kind.RESULT) == {"token": "second-token"}
    assert "far" in catalogue.offered()
    assert "token" not in str(list(StoredTool.objects.values()))
    assert Event.objects.filter(kind="tool_added", actor=str(OPERATOR)).count() == 1


def test_votes_lapse_when_a_tool_is_pointed_elsewhere(hub, save):
    save(url="here")
    call = approved(hub)
    save(url="there")
    assert hub.run(call).status == "queued"
    sweep.follow_tools()
    assert hub.get(call).status == "pending"


def test_a_waiting_call_does_not_follow_its_name_to_another_kind_of_tool(hub, save):
    save()
    of_stored = hub.submit("far", {})
    stored_tools.remove("far", "http", actor=OPERATOR)
    hub.offer(define_tool(lambda: None, name="far"))
    sweep.follow_tools()
    assert hub.get(of_stored).status == "denied"

    of_python = approved(hub)
    hub.offer()
    save()
    sweep.follow_tools()
    assert hub.get(of_python).status == "denied"


def test_a_removal_before_a_call_was_made_does_not_end_it(hub, save):
    save(url="first")
    stored_tools.remove("far", "http", actor=OPERATOR)
    save(url="second")
    call = approved(hub)
    save(url="third")
    sweep.follow_tools()
    assert hub.get(call).status == "pending"


def test_a_server_registers_a_tool_that_its_release_builds_differently(hub, save):
    save(url="here")
    StoredTool.objects.update(spec={"url": "there"}, revision=uuid.uuid4())
    hub.offer()
    assert catalogue.current("far").origin["url"] == "there"
    assert hub.run(approved(hub)).status == "succeeded"


def test_a_held_tool_is_neither_offered_nor_run(hub, save):
    save()
    call = approved(hub)
    stored_tools.hold("far", "It has changed.", actor=OPERATOR)
    assert message_for(hub.run(call)).startswith("Denied: It has changed.")
    with pytest.raises(UnknownTool, match="It has changed"):
        hub.submit("far", {})
    with pytest.raises(UnknownTool, match="There is no tool"):
        hub.submit("far", {}, agent=hub.add_agent("other", "lookup"))


def test_a_name_stays_with_the_tool_that_had_it_first(hub, save, caplog):
    with pytest.raises(Conflict, match="python"):
        save("refund")
    with pytest.raises(Refusal, match="a name is"):
        save("no spaces")
    save()
    hub.offer(define_tool(lambda: None, name="far"))
    assert catalogue.find("far").origin == catalogue.current("far").origin == {"kind": "http"}
    assert "already named far" in caplog.text


@pytest.mark.parametrize(
    ("raises", "status", "advice"),
    [("OutcomeUnknown", "unknown", "Do not retry"), ("NotSent", "failed", "It was not run")],
)
@pytest.mark.parametrize("idempotent", [False, True])
def test_a_tool_can_say_whether_its_request_left(hub, save, raises, status, advice, idempotent):
    save(raises=raises, idempotent=idempotent)
    call = hub.run(approved(hub))
    assert call.status == status
    assert message_for(call).startswith("The line went dead.") and advice in message_for(call)


def test_a_worker_does_not_import_the_mcp_sdk_to_start():
    script = (
        "import django, sys; django.setup(); "
        "import toolhub.worker.supervisor, toolhub.worker.pool.process, toolhub.sources.mcp.tool; "
        "sys.exit('mcp' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
