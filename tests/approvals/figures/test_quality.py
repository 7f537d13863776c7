import itertools
import re

import pytest

from approvals.models import Opening
from tests.approvals.dashboard.call.test_question_form import QUESTIONS
from tests.approvals.dashboard.edit.test_form import review, step
from tests.approvals.dashboard.governed import ask, member
from tests.approvals.dashboard.reading import words
from tests.approvals.figures.playing import links, page, rows
from tests.conftest import OPERATOR
from toolhub.builtin import ask_user_question
from toolhub.calls import sweep
from toolhub.history import erasure

_orders = itertools.count()
NO_TIME = "\N{EN DASH}"


@pytest.fixture
def desk(clock, hub):
    return Desk(hub, clock)


class Desk:
    def __init__(self, hub, clock):
        self.hub, self.clock = hub, clock
        self.first, self.second = member(hub, "first", "finance"), member(hub, "second", "finance")
        self.auditor = member(hub, "auditor", roles=["auditor"])

    def submit(self, amount=500):
        return self.hub.submit(arguments={"order_id": f"A-{next(_orders)}", "amount": amount})

    def open(self, client, call, *, for_seconds):
        client.get(call.get_absolute_url())
        self.clock.advance(seconds=for_seconds)

    def review(self, client, call, seconds, decision="approve"):
        self.open(client, call, for_seconds=seconds)
        form = {"decision": decision, "digest": call.digest, "comment": "Seen."}
        assert client.post(call.get_absolute_url(), form).status_code == 302
        self.hub.run(call)

    def table(self, name):
        return rows(page(self.auditor, "/quality"), name)


def test_time_runs_from_each_reviewers_first_opening_to_their_decision(hub, desk):
    ask(hub, approvals=2)
    call = desk.submit()
    desk.clock.advance(hours=1)
    desk.open(desk.first, call, for_seconds=30)
    desk.review(desk.first, call, 10)
    desk.review(desk.second, call, 3, "reject")

    people = desk.table("reviewers")
    assert list(people["first"].values()) == ["1", "100%", "0", "0", "1", "40 s", "0%"]
    assert list(people["second"].values()) == ["1", "0%", "0", "1", "1", "3 s", "100%"]
    assert list(desk.table("rules")["large"].values()) == ["1", "0%", "0", "1", "2", "3 s", "50%"]


def test_decisions_in_bulk_over_rest_or_refused_on_the_page_have_no_time(hub, desk):
    in_bulk, by_api = desk.submit(), desk.submit()
    for call in in_bulk, by_api:
        desk.open(desk.first, call, for_seconds=1)
    stale = {"decision": "approve", "digest": "0" * 64}
    assert desk.first.post(by_api.get_absolute_url(), stale).status_code == 409
    desk.first.post("/calls/bulk", {**stale, "call": f"{in_bulk.id}:{in_bulk.digest}"})
    body = {"decision": "approve", "digest": by_api.digest}
    hub.api(desk.first.person).post(
        f"/api/v1/calls/{by_api.id}/decisions", body, "application/json"
    )
    for call in in_bulk, by_api:
        hub.run(call)

    row = desk.table("rules")["refund asked by the tool 1 approved in bulk"]
    assert "first 1 approved in bulk" in desk.table("reviewers")
    assert list(row.values()) == ["2", "100%", "0", "0", "0", NO_TIME, NO_TIME]


def test_only_someone_who_could_decide_and_has_the_call_in_view_opens_it(hub, desk):
    call = desk.submit()
    desk.auditor.get(call.get_absolute_url())
    desk.auditor.post(f"/calls/{call.id}/opened")
    assert f'hx-post="/calls/{call.id}/opened"' in desk.first.get("/").text
    assert not Opening.objects.exists()
    desk.first.post(f"/calls/{call.id}/opened")
    assert Opening.objects.get().reviewer == desk.first.person


def test_an_edit_counts_for_the_rule_that_it_takes_the_call_out_of(hub, desk):
    ask(hub)
    call = desk.submit()
    desk.open(desk.first, call, for_seconds=20)
    step(desk.first, call, review(desk.first, call, amount="40"))
    hub.run(call)
    for row in desk.table("rules")["large"], desk.table("reviewers")["first"]:
        assert list(row.values()) == ["1", "0%", "1", "0", "1", "20 s", "0%"]


def test_an_erased_call_still_counts_and_a_question_never_does(hub, desk):
    hub.offer(ask_user_question)
    call, question = desk.submit(), hub.submit("ask_user_question", {"questions": QUESTIONS})
    for one in call, question:
        desk.review(desk.first, one, 2, "reject")
    assert erasure.erase_call(call.id, actor=OPERATOR)
    assert list(desk.table("rules")) == ["refund asked by the tool"]
    assert desk.table("reviewers")["first"]["Rejected"] == "1"


def test_a_rule_and_a_reviewer_lead_to_the_calls_that_they_count(hub):
    first = member(hub, "first")
    ask(hub)
    decided, _pending = (hub.submit(arguments={"order_id": n, "amount": 500}) for n in "AB")
    hub.run(hub.decide(decided, by=first.person))
    urls = dict(links(page(first, "/quality")))
    assert len(urls) == 4
    for url in urls:
        assert set(re.findall(r'href="/calls/([\w-]{36})', page(first, url))) == {str(decided.id)}


def test_a_call_that_expires_short_of_approvals_is_neither_approved_nor_rejected(hub, desk):
    ask(hub, approvals=2)
    desk.review(desk.first, desk.submit(), 1)
    desk.clock.advance(days=2)
    sweep.expire()
    row = desk.table("rules")["large"]
    assert (row["Calls"], row["Approved"], row["Rejected"]) == ("1", NO_TIME, "0")


def test_a_rule_is_flagged_while_it_is_always_approved_within_seconds(hub, desk):
    def findings():
        markup = page(desk.auditor, "/quality")
        return list(rows(markup, "rules")), "Always approved within seconds: large" in words(markup)

    ask(hub)
    for seconds in [5] * 5 + [60] * 4:
        desk.review(desk.first, desk.submit(), seconds)
    assert findings() == (["large"], False)
    desk.review(desk.first, desk.submit(), 60)
    assert findings() == (["large Always approved in seconds"], True)
    hub.apply([])
    assert findings() == (["large no longer asks Always approved in seconds"], False)
    ask(hub)
    desk.review(desk.first, desk.submit(), 6)
    assert findings() == (["large Always approved"], False)
    desk.review(desk.first, desk.submit(), 1, "reject")
    assert findings() == (["large"], False)


def test_a_reviewer_sees_no_colleagues_figures(hub, desk):
    assert "No reviews in this period" in page(desk.first, "/quality")
    for client in desk.first, desk.second:
        desk.review(client, desk.submit(), 1)
    own = page(desk.first, "/quality")
    assert list(rows(own, "reviewers")) == ["first"]
    assert "reviewer=second" not in own
    for overseer in desk.auditor, member(hub, "admin", roles=["admin"]):
        assert list(rows(page(overseer, "/quality"), "reviewers")) == ["first", "second"]
