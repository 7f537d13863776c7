from datetime import timedelta

import pytest
from django.utils import timezone

from agents.identity import agent_actions, person_actions
from approvals.eligibility import queue_of
from approvals.reviewer_shortages import shortfalls
from tests.calls.review.conftest import LARGE, amount, rule
from tests.conftest import OPERATOR
from toolhub.builtin import ask_user_question
from toolhub.calls import sweep
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict, Forbidden

OPTIONS = [{"label": label, "description": ""} for label in "AB"]
ASKED = {"questions": [{"question": "Which?", "header": "H", "options": OPTIONS}]}


@pytest.fixture
def large(hub, finance):
    hub.apply([LARGE])
    return lambda **request: hub.submit("refund", amount(900), **request)


def test_two_approvals_must_come_from_two_people_of_the_group(hub, finance, large):
    call = large()

    with pytest.raises(Forbidden, match="in finance"):
        hub.decide(call)
    assert hub.run(hub.decide(call, by=finance[0])).status == "pending"
    with pytest.raises(Conflict, match="already"):
        hub.decide(call, by=finance[0])
    assert hub.ran == []
    assert hub.run(hub.decide(call, by=finance[1])).status == "succeeded"


def test_one_rejection_ends_it_but_not_an_outsiders(hub, finance, large):
    call = hub.decide(large(), by=finance[0])

    with pytest.raises(Forbidden):
        hub.decide(call, "reject")
    assert hub.decide(call, "reject", by=finance[1]).status == "rejected"


def test_every_matching_ask_must_be_met(hub, finance):
    legal = hub.add_person("legal", "reviewer", groups=["legal"])
    hub.apply([rule("a", "ask", reviewers="finance"), rule("b", "ask", reviewers="legal")])
    call = hub.decide(hub.submit(), by=finance[0])

    assert (call.status, call.audiences) == ("pending", {"legal"})
    assert (list(queue_of(finance[1])), list(queue_of(legal))) == ([], [call])
    assert hub.decide(call, by=legal).status == "queued"


@pytest.mark.parametrize(
    "context",
    [
        {"on_behalf_of": "FINANCE-1"},
        {"on_behalf_of": " F1@Example.com\u200b "},
        {"on_behalf_of": "Someone <f1@example.com>"},
        {"on_behalf_of": "Someone (accounts) <f1@example.com>"},
        {"on_behalf_of": ["other", "finance-1"]},
        {"On_Behalf_Of": {"email": "f1@example.com"}},
    ],
)
def test_nobody_approves_a_call_made_on_their_own_behalf(hub, finance, large, context):
    call = large(context=context)

    with pytest.raises(Forbidden, match="on your behalf"):
        hub.decide(call, by=finance[0])
    assert (list(queue_of(finance[0])), list(queue_of(finance[1]))) == ([], [call])
    assert hub.decide(call, "reject", by=finance[0]).status == "rejected"


def test_an_owner_approves_their_agents_call_only_where_the_rule_allows(hub):
    agent_actions.set_owner(hub.agent, hub.reviewer, actor=OPERATOR)
    call = hub.submit()
    with pytest.raises(Forbidden, match="that you own"):
        hub.decide(call)
    assert not queue_of(hub.reviewer).exists()

    hub.apply([rule("mine", "ask", allow_self_approval=True)])

    assert list(queue_of(hub.reviewer)) == [call]
    assert hub.run(hub.decide(call)).status == "succeeded"


def test_a_person_may_answer_a_question_asked_on_their_behalf(hub):
    hub.offer(ask_user_question)
    call = hub.submit("ask_user_question", ASKED, context={"on_behalf_of": "reviewer"})

    assert hub.decide(call, answers={"Which?": "A"}).status == "queued"


def test_a_queue_holds_what_its_reviewer_may_still_decide(hub, finance, large):
    plain, voted = hub.submit(), hub.decide(large(), by=finance[0])

    queues = [set(queue_of(person)) for person in (hub.reviewer, *finance[:2])]

    assert queues == [{plain}, {plain}, {plain, voted}]
    assert set(queue_of(hub.add_person("auditor", "auditor"))) == {plain, voted}


@pytest.mark.parametrize("change", ["disabled", "moved"])
def test_the_vote_of_someone_who_is_disabled_or_leaves_stops_counting(hub, finance, large, change):
    call = hub.decide(hub.decide(large(), by=finance[0]), by=finance[1])

    if change == "disabled":
        person_actions.disable_person(finance[0], actor=OPERATOR)
    else:
        details = {"roles": ["reviewer"], "groups": [], "email": ""}
        person_actions.change_person(finance[0], **details, actor=OPERATOR)

    assert (hub.get(call).status, hub.get(call).votes[0].groups) == ("pending", ["finance"])
    assert hub.run(hub.decide(call, by=finance[2])).status == "succeeded"


def test_the_shortest_expiry_of_the_matching_rules_holds(hub):
    hub.apply([rule("a", "ask", expires_after="4h"), rule("b", "ask", expires_after="3d")])
    call = hub.submit()

    assert call.expires_at - call.held_at == timedelta(hours=4)


def test_escalation_opens_a_call_to_more_groups_once_its_time_has_come(hub, finance, monkeypatch):
    boss = hub.add_person("boss", "reviewer", groups=["leads"])
    hub.apply([rule("a", "ask", reviewers="finance", escalate_after="1h", escalate_to="leads")])
    call = hub.submit()
    sweep.sweep()
    with pytest.raises(Forbidden):
        hub.decide(call, by=boss)

    later = timezone.now() + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    sweep.sweep()
    sweep.sweep()

    assert (hub.get(call).audiences, hub.get(call).revision) == ({"finance", "leads"}, 2)
    assert hub.run(hub.decide(call, by=boss)).status == "succeeded"


def test_a_quorum_that_cannot_be_met_is_found(hub, finance, large):
    person_actions.disable_person(finance[2], actor=OPERATOR)
    large()
    stuck = large(context={"on_behalf_of": "finance-1"})

    found = shortfalls(Call.objects.all())

    assert [(one.call, one.available) for one in found] == [(stuck, 1)]


def test_an_escalation_that_completes_the_quorum_queues_the_call(hub, finance, monkeypatch):
    boss = hub.add_person("boss", "reviewer", groups=["leads"])
    slow = rule("a", "ask", reviewers="finance", escalate_after="1h", escalate_to="leads")
    hub.apply([slow, rule("b", "ask")])
    call = hub.decide(hub.submit(), by=boss)

    later = timezone.now() + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    sweep.sweep()

    assert hub.run(call).status == "succeeded"


def test_two_people_who_must_both_answer_must_agree(hub, finance):
    hub.offer(ask_user_question)
    hub.apply([rule("two", "ask", approvals=2)])
    call = hub.decide(hub.submit("ask_user_question", ASKED), answers={"Which?": "A"})

    with pytest.raises(Conflict, match="differently"):
        hub.decide(call, by=finance[0], answers={"Which?": "B"})
    assert hub.decide(call, by=finance[0], answers={"Which?": "a"}).status == "queued"
