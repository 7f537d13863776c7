import gc
import tracemalloc

import pytest

from agents.identity import keys
from agents.models import Agent
from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.calls import policies
from toolhub.calls.actions.pause import set_paused
from toolhub.server.edge.handlers import ApiHandler

SIZE = 1_000_000


@pytest.fixture
def handler(monkeypatch):
    monkeypatch.setattr("django.db.connection.close_if_unusable_or_obsolete", lambda: None)
    return ApiHandler()


def get(call, caller):
    key = f"Bearer {keys.issue(caller)[0]}".encode()
    scope = {"method": "GET", "path": f"/api/v1/calls/{call.id}", "query_string": b""}
    return scope | {"http_version": "1.1", "headers": [(b"authorization", key)]}


def test_the_reply_after_a_wait_is_what_a_get_gives_though_no_view_runs(hub, handler):
    scope = get(call := hub.submit(), hub.agent)
    held = handler(scope | {"query_string": b"wait=60"}, b"")
    hub.run(hub.decide(call))

    last = handler.after_wait(scope, held.reread)

    assert (last.status, last.headers, last.body) == (200, [], handler(scope, b"").body)
    assert last.body != held.body


def test_a_wait_that_ends_with_no_change_reads_no_content_but_tells_of_a_pause(
    hub, handler, django_assert_num_queries
):
    scope = get(hub.submit(), hub.agent)
    held = handler(scope | {"query_string": b"wait=60"}, b"")

    with django_assert_num_queries(2):
        assert handler.after_wait(scope, held.reread).body == held.body

    set_paused(True, actor=OPERATOR)
    policies.in_force()  # The sweep does this twice a second.
    assert b"paused" in handler.after_wait(scope, held.reread).body


def test_a_key_that_is_revoked_during_a_wait_reads_nothing(hub, handler):
    scope = get(hub.submit(), hub.agent)
    held = handler(scope, b"")

    keys.end(hub.agent.keys.all())

    assert handler.after_wait(scope, held.reread).status == 401


def test_a_reviewer_who_loses_sight_of_a_call_during_a_wait_reads_nothing(hub, handler):
    scope = get(hub.submit(), hub.reviewer)
    held = handler(scope, b"")

    Agent.objects.update(team="others")

    assert (held.status, handler.after_wait(scope, held.reread).status) == (200, 404)


def test_large_replies_do_not_pile_up_between_garbage_collections(hub, handler):
    hub.offer(define_tool(lambda: "x" * SIZE, name="large", description="Large.", read_only=True))
    scope = get(hub.run(hub.submit("large", {})), hub.agent)
    handler(scope, b"")

    gc.disable()
    tracemalloc.start()
    try:
        sizes = [len(handler(scope, b"").body) for _ in range(5)]
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()

    assert kept < SIZE < min(sizes)
