"""Erasing a call reaches every copy that Toolhub made of its content."""

import pytest
from django.db import connection
from django.utils import timezone

from agents.mcp import resends
from agents.runs.models import Passage
from approvals.notifications import destinations
from tests.agents.runs.conftest import provider, runs  # noqa: F401
from tests.agents.runs.provider import says
from tests.conftest import OPERATOR
from tests.history.test_erasure import PERSONAL, tables_holding
from toolhub.calls.actions import batches, unknown_outcomes
from toolhub.calls.actions.submission import Request
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict
from toolhub.calls.search import tokenizer
from toolhub.history import erasure, retention
from toolhub.verification.record import verify

ARGUMENTS = {"order_id": f"order {PERSONAL}"}


def places_holding_it():
    """With the search index, which holds hashes, and the transcripts, which are encrypted."""
    places = tables_holding(PERSONAL)
    with connection.cursor() as cursor:
        term = tokenizer.indexed(f'"{PERSONAL}"').split()[0]
        if cursor.execute(
            "SELECT 1 FROM calls_terms WHERE calls_terms MATCH %s", [term]
        ).fetchall():
            places.append("the search index")
    return places + [str(one) for one in Passage.objects.all() if PERSONAL in repr(one.value)]


@pytest.fixture
def rejected(hub):
    return hub.decide(hub.submit("refund", ARGUMENTS), "reject", comment=f"Not for {PERSONAL}.")


@pytest.fixture
def resubmit(monkeypatch):
    monkeypatch.setattr(unknown_outcomes, "timeout_of", lambda call: call.created_at)
    return lambda call: unknown_outcomes.resubmit(call.id, note=PERSONAL, actor=OPERATOR)


def test_a_rejection_goes_from_its_repeats_however_they_came(hub, runs, provider):  # noqa: F811
    destinations.add_destination("json://127.0.0.1:9/", group="", name="", actor=OPERATOR)
    call = hub.decide(hub.submit("refund", ARGUMENTS), "reject", comment=f"Not for {PERSONAL}.")
    hub.submit("refund", ARGUMENTS, key="again")
    resends.submit(hub.agent, Request("refund", ARGUMENTS), arrived=timezone.now())
    items = [batches.Item("1", "refund", ARGUMENTS), batches.Item("2", "refund", {PERSONAL: 1})]
    batches.submit_batch(hub.agent, batches.BatchRequest(items, "", "", {}), key=None)
    provider.script = [says(None, ("refund", ARGUMENTS)), says(f"They said: {PERSONAL}.")]
    runs.advance(runs.start())
    other = hub.submit()
    assert Call.objects.filter(status="denied").count() == 4
    assert {"calls_payload", "calls_batchentry", "the search index"} < set(places_holding_it())

    erasure.erase_call(call.id, actor=OPERATOR)

    assert places_holding_it() == []
    assert list(Call.objects.filter(erased_at=None)) == [other]
    assert sum(verify())


@pytest.mark.parametrize("is_repeat_old", [True, False])
def test_retention_takes_a_repeat_with_the_rejected_call(hub, rejected, is_repeat_old):
    moment = timezone.now()
    repeat = hub.submit("refund", ARGUMENTS)

    list(retention.erase_before(timezone.now() if is_repeat_old else moment, actor=OPERATOR))

    assert places_holding_it() == []
    assert hub.get(repeat).revision == 2
    assert sum(verify())


@pytest.mark.parametrize(
    "tidy",
    [
        lambda call: retention.Retention()(),
        lambda call: list(retention.erase_before(retention.cutoff(90), actor=OPERATOR)),
        lambda call: erasure.erase_call(call.id, actor=OPERATOR),
    ],
    ids=["a server starts", "by age", "on request"],
)
def test_a_repeat_that_the_first_release_left_is_erased(hub, rejected, monkeypatch, tidy):
    hub.submit("refund", ARGUMENTS)
    with monkeypatch.context() as patch:
        patch.setattr(erasure, "repeats_of", lambda call: [])
        erasure.erase_call(rejected.id, actor=OPERATOR)
    assert places_holding_it()

    tidy(rejected)

    assert places_holding_it() == []
    assert not erasure.erase_call(rejected.id, actor=OPERATOR)
    assert sum(verify())


def test_a_repeat_that_came_after_the_erasure_quotes_nothing_and_stays(hub):
    call = hub.decide(hub.submit(), "reject", comment=PERSONAL)
    erasure.erase_call(call.id, actor=OPERATOR)

    repeat = hub.submit()
    retention.Retention()()

    assert (repeat.status, hub.get(repeat).erased_at, places_holding_it()) == ("denied", None, [])


@pytest.mark.parametrize("which", range(3))
def test_a_call_and_its_retries_are_erased_together(hub, resubmit, which):
    first = hub.lose(hub.decide(hub.submit("refund", ARGUMENTS, reason=PERSONAL)))
    second = hub.lose(hub.decide(resubmit(first)))
    third = hub.run(hub.decide(resubmit(second)))

    assert erasure.erase_call([first, second, third][which].id, actor=OPERATOR)

    assert places_holding_it() == []
    assert sum(verify())


def test_a_call_is_not_erased_while_its_retry_still_needs_the_same_content(hub, resubmit):
    first = hub.lose(hub.decide(hub.submit("refund", ARGUMENTS)))
    retry = resubmit(first)
    unknown_outcomes.settle(first.id, took_effect=False, note="Not there.", actor=OPERATOR)

    with pytest.raises(Conflict, match=f"{retry.id} holds the same arguments.*Cancel it"):
        erasure.erase_call(first.id, actor=OPERATOR)

    assert not Call.objects.exclude(erased_at=None)
