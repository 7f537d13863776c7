"""One of everything that a route can name."""

from datetime import timedelta

from agents.runs import actions as runs
from approvals.granting import Terms
from approvals.notifications import destinations
from tests.browser.test_reviewing import QUESTIONS
from tests.conftest import OPERATOR
from toolhub import define_agent, define_tool
from toolhub.builtin import ask_user_question
from toolhub.calls import catalogue
from toolhub.calls.keeper import Keeper
from toolhub.calls.models import Grant
from toolhub.sources.http import actions as http_tools
from toolhub.sources.http.tool import Spec
from toolhub.sources.mcp import actions as sources
from toolhub.sources.mcp import drift
from toolhub.sources.mcp.server import Server
from toolhub.sources.mcp.sighting import Sighting
from toolhub.tools.errors import OutcomeUnknown


@define_tool(needs_approval=False)
def vanish():
    raise OutcomeUnknown("No answer came.")


def add_drifted_source(url):
    server = Server(name="upstream", transport="http", url=url)
    for words in ("Before.", "After."):
        seen = Sighting(
            tools={
                "ping": {"name": "ping", "description": words, "inputSchema": {"type": "object"}}
            }
        )
        source = sources.save(server, seen, actor=OPERATOR)
    return source


def build(hub, service_url):
    """Gives the values of the names in the table."""
    hub.offer(ask_user_question, vanish, define_agent("support", "test", tools=["lookup"]))
    spec = Spec(url=service_url, input_schema={"type": "object"})
    http_tools.register("remote", spec, {}, actor=OPERATOR)
    source = add_drifted_source(service_url)
    Keeper(hub.worker, 1).announce()
    policy, pending = (
        hub.apply([{"name": "all", "tools": ["refund"], "effect": "ask"}]),
        hub.submit(),
    )
    granted = hub.submit(arguments={"order_id": "A-9"})
    done = hub.run(hub.decide(granted, grant=Terms(timedelta(hours=1), 1, ["order_id"])))
    calls = {"calls": [{"tool": "refund", "arguments": {"order_id": "A-3"}}]}
    batch = hub.api(hub.agent).post("/api/v1/batches", calls, "application/json").json()
    url = service_url.replace("http", "json", 1)
    return {
        "service": service_url,
        "policy": policy.id,
        "pending": pending.id,
        "digest": pending.digest,
        "done": done.id,
        "grant": Grant.objects.get().id,
        "unknown": hub.run(hub.submit("vanish", {})).id,
        "question": hub.submit("ask_user_question", {"questions": QUESTIONS}).id,
        "batch": batch["id"],
        "batched": batch["calls"][0]["id"],
        "run": runs.start(hub.agent, "support", "Hello.", reason="", context={}, key=None)[0].id,
        "version": catalogue.current("refund").digest,
        "behaviour": catalogue.current("refund").behaviour,
        "drift": drift.digest(source),
        "destination": destinations.add_destination(url, group="", name="", actor=OPERATOR).id,
    }
