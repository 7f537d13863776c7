"""A reply that holds many calls is bounded, and leaves a way to everything."""

import tracemalloc

import pytest

from toolhub import define_tool
from toolhub.calls import preloading
from toolhub.calls.actions import batches
from toolhub.calls.models import Batch, Call

SIZE = 100_000


@pytest.fixture
def api(hub, monkeypatch):
    @define_tool(read_only=True, parallel_safe=True)
    def large(size: int, padding: str = "") -> str:
        """Give a long text."""
        return "x" * size

    hub.offer(large)
    monkeypatch.setattr(preloading, "CONTENT_A_REPLY", 3 * SIZE)
    monkeypatch.setattr("agents.api.views.audit.CONTENT_A_REPLY", SIZE)
    return hub.api(hub.agent)


def run_batch(hub, api, sizes):
    uses = [{"id": f"{n}", "name": "large", "input": {"size": one}} for n, one in enumerate(sizes)]
    body = {"dialect": "anthropic", "tool_calls": uses}
    batch = api.post("/api/v1/batches", body, "application/json").json()
    for call in Call.objects.order_by("id"):
        hub.run(call)
    return batch["id"]


def pages(api, address):
    while address:
        page = api.get(address).json()
        address = page["next"]
        yield page["results"]


def test_a_batch_leaves_out_the_results_that_it_has_no_room_for(hub, api):
    sizes = [2 * SIZE, SIZE, 5, 2 * SIZE, SIZE + 1]

    reply = api.get(f"/api/v1/batches/{run_batch(hub, api, sizes)}").json()

    assert [len(call["result"] or "") for call in reply["calls"]] == [0, SIZE, 5, 0, SIZE + 1]
    for call, told, size in zip(
        reply["calls"], reply["messages"][0]["content"], sizes, strict=True
    ):
        assert bool(call["result_url"]) == call["result_truncated"] == (call["result"] is None)
        if call["result_url"]:
            assert f"read call {call['id']} alone" in told["content"] and not told["is_error"]
            assert api.get(call["result_url"]).json()["result"] == "x" * size
        else:
            assert told["content"] == call["result"]


def test_going_through_a_batch_holds_one_result_at_a_time(hub, api):
    batch = Batch.objects.get(id=run_batch(hub, api, [5 * SIZE] * 8))

    tracemalloc.start()
    lengths = [len(text) for text, _ in map(batches.answer_to, preloading.entries_of(batch))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (lengths, peak < sum(lengths)) == ([5 * SIZE] * 8, True)


def test_a_page_of_calls_ends_early_and_the_next_goes_on_from_there(hub, api):
    sizes = [SIZE, 4 * SIZE, SIZE, SIZE, SIZE]
    ids = [str(hub.submit("large", {"size": 1, "padding": "y" * size}).id) for size in sizes]

    found = [[call["id"] for call in page] for page in pages(api, "/api/v1/calls")]

    assert found == [[ids[4], ids[3]], [ids[2]], [ids[1]], [ids[0]]]


def test_a_page_of_events_ends_early_and_none_is_missed(hub, api):
    for _ in range(5):
        hub.submit("large", {"size": 1, "padding": "y" * 60_000})

    found = list(pages(hub.api(hub.add_person("auditor", "auditor")), "/api/v1/audit"))

    positions = [event["position"] for page in found for event in page]
    assert (len(found), positions) == (3, list(range(1, len(positions) + 1)))
    assert sum(event["kind"] == "submitted" for page in found for event in page) == 5
