import re
import uuid

import pytest
from django.test import Client
from django.utils import timezone

from tests.approvals.dashboard.reading import words
from toolhub import define_agent, define_tool
from toolhub.calls.actions import attempts
from toolhub.calls.actions.attempts import WorkerIdentity
from toolhub.calls.deployment import catalogue, workers
from toolhub.calls.models import Worker
from toolhub.tools.loading import Toolbox
from toolhub.worker.leases import LeaseKeeper

BANNER = "Approved calls have no worker."


@pytest.fixture
def admin(hub):
    client = Client()
    client.force_login(hub.add_person("admin", "admin"))
    return client


def announce(name, *offers):
    catalogue.set_toolbox(Toolbox(offers))
    LeaseKeeper(WorkerIdentity(uuid.uuid4(), name), 2).announce()


def rows(client):
    page = client.get("/workers").text
    return [words(row) for row in re.findall(r"<tr>\s.*?</tr>", page, re.DOTALL)]


def test_each_worker_is_listed_with_its_load_queues_and_definitions(hub, admin):
    refund, lookup = hub.tools
    slow = define_tool(refund.fn, name="refund", queue="slow")
    announce("<old>", refund, define_tool(lookup.fn, name="unheard_of"))
    announce("talker", define_agent("support", "openai:gpt-4o", tools=[slow]))
    hub.offer(slow)
    attempts.claim(hub.submit("lookup").id, hub.worker)
    hub.submit("lookup")
    LeaseKeeper(hub.worker, 8).announce()

    assert (
        rows(admin)
        == [
            f"<old> Differs 0 of 2 default Out of date: refund {refund.definition.digest[:8]}. "
            "Restart it with the servers’ tools. 1 definition that no server has offered. "  # noqa: RUF001
            "Give it and the servers the same files.",
            "talker 0 of 2 default, slow refund The built-in agent support",
            "worker 1 of 8 default, slow lookup, refund",
            f"lookup {lookup.definition.digest[:8]} default 1 1 1",
            f"refund {slow.definition.digest[:8]} slow 2",
        ]
    )


def test_a_silent_worker_is_not_listed(hub, admin):
    LeaseKeeper(hub.worker, 8).announce()
    Worker.objects.update(alive_until=timezone.now())

    assert "No worker is running" in admin.get("/workers").text
    assert ["No worker" in row for row in rows(admin)] == [True, True]


def test_the_banner_shows_while_an_approved_call_has_no_worker_for_its_tool(hub, admin):
    reviewer = Client()
    reviewer.force_login(hub.reviewer)
    call = hub.submit()
    assert BANNER not in admin.get("/").text

    hub.decide(call)
    announce("other", hub.tools[1])
    assert f"{BANNER} They wait until one has loaded their tool. See" in words(
        admin.get("/policy").text
    )
    assert BANNER in reviewer.get("/").text
    assert "/workers" not in reviewer.get("/").text

    announce("right", hub.tools[0])
    assert BANNER not in admin.get("/").text


def test_the_banner_costs_one_query_while_nothing_is_queued(hub, django_assert_num_queries):
    with django_assert_num_queries(1):
        assert not workers.calls_lack_a_worker()
