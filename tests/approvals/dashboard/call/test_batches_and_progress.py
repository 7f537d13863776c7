import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from approvals.dashboard.queue.rows import Queue
from tests.approvals.dashboard.reading import polled, section, words
from toolhub import define_tool
from toolhub.calls.actions import submission
from toolhub.calls.actions.batches import BatchRequest, Item, submit_batch
from toolhub.calls.models import Progress


def batch_of(hub, *calls):
    items = [Item("", tool, arguments) for tool, arguments in calls]
    batch, _ = submit_batch(hub.agent, BatchRequest(items, "", "", {}), key=None)
    return [entry.call for entry in batch.entries.all()]


def test_the_queue_keeps_a_batch_together_around_a_call_that_came_between(
    hub, reviewer, monkeypatch
):
    between, prepare = [], submission.prepare

    def prepare_after_another(agent, request):
        if request.arguments == {"order_id": "B"}:
            between.append(hub.submit())
        return prepare(agent, request)

    monkeypatch.setattr(submission, "prepare", prepare_after_another)
    first, second, third = batch_of(hub, *(("refund", {"order_id": name}) for name in "ABC"))
    assert first.id < between[0].id < second.id
    page = reviewer.get("/").text
    grouped = re.search(r'<li class="batch">.*?</ol>', page, re.DOTALL)[0]
    assert re.findall(r'id="row-([\w-]+)"', grouped) == [str(c.id) for c in (first, second, third)]
    assert words(page).count("From one batch") == 1
    queue = Queue(hub.reviewer)
    assert queue.after(first) == second
    hub.decide(first), hub.decide(second), hub.decide(third)
    assert queue.after(third) in between


def test_a_calls_page_follows_its_batch_in_order_without_reading_results(hub, reviewer):
    order = {"order_id": "A"}
    done, _, _, held = batch_of(
        hub, ("lookup", order), ("no\u202e<i>", {}), ("refund", {}), ("refund", order)
    )
    hub.run(done)
    page = reviewer.get(done.get_absolute_url()).text
    listed = words(section(page, "batch"))
    assert re.search(
        r"1\. lookup this call Succeeded.*2\. noU\+202E<i> Invalid.*"
        r"3\. refund Invalid.*order_id.*4\. refund Pending",
        listed,
    )
    poll = polled(page, "batch")
    assert reviewer.get(poll).status_code == 204
    hub.decide(held, "reject", comment="No")
    with CaptureQueriesContext(connection) as queries:
        update = reviewer.get(poll).text
    assert ("4. refund Rejected" in words(update), "hx-get" in update) == (True, False)
    payloads = [query["sql"] for query in queries if "calls_payload" in query["sql"]]
    assert ["'arguments'" in sql for sql in payloads] == [True]


@pytest.fixture
def while_running(hub):
    """Runs a function of the call from inside a tool, and gives what it returned."""

    def run(look):
        seen = []

        @define_tool(read_only=True)
        def slow() -> None:
            """Take a while."""
            seen.append(look(hub.get(call)))

        hub.offer(slow)
        call = hub.submit("slow", {})
        assert hub.run(call).status == "succeeded"
        return seen[0]

    return run


def test_a_running_call_shows_its_interim_message_and_latest_notes(reviewer, while_running):
    def look(call):
        poll = polled(reviewer.get(call.get_absolute_url()).text, "follow")
        before = reviewer.get(poll).status_code
        notes = [("interim", "Still at it"), *(("progress", f"step-{n}.") for n in range(30))]
        notes += [("progress", {"done": "\u202e"}), ("progress", "x" * 9000)]
        for number, (kind, value) in enumerate(notes, start=3):
            Progress.objects.create(
                call=call, number=number, kind=kind, value=value, at=timezone.now()
            )
        return before, words(reviewer.get(poll).text)

    before, update = while_running(look)
    assert before == 204
    assert "the latest 10 of 32 notes Still at it" in update
    assert re.findall(r"step-(\d+)", update) == [str(n) for n in range(22, 30)]
    assert '{"done": "U+202E"}' in update
    assert re.findall("x{9,}…", update) == ["x" * 500 + "…"]
