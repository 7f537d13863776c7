from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals import editing
from tests.approvals.dashboard.governed import ask, large_refund, member
from tests.approvals.dashboard.reading import polled, words
from tests.conftest import OPERATOR
from toolhub.calls.models import Call, Grant, Registration
from toolhub.calls.review import judging
from toolhub.calls.transitions import locked
from toolhub.history import erasure


def approve(client, call, **more):
    form = {"decision": "approve", "digest": call.digest, **more}
    return client.post(call.get_absolute_url(), form, follow=True)


def test_a_vote_moves_the_call_to_the_queues_of_others(hub):
    ask(hub, reviewers=["finance"], approvals=2)
    ann, bob = member(hub, "ann", "finance"), member(hub, "bob", "finance")
    call = large_refund(hub)
    page = words(approve(ann, call).text)
    assert "It waits for others to approve as well" in page
    assert "Nothing is waiting for you 1 call is waiting for others" in page
    page = words(bob.get("/").text)
    assert "Approved by ann · Needs 1 more from finance" in page
    assert "2 from finance 1 of 2 Rule large Approved by ann" in page
    assert "Policy version 1 · rule large" in page
    assert "Approved, with more approvals to come by ann" in page
    assert "You have approved this call already" in ann.get(call.get_absolute_url()).text


def test_the_next_call_skips_those_for_other_groups(hub, reviewer):
    ask(hub, reviewers=["finance"])
    first, theirs, last = hub.submit(), large_refund(hub), hub.submit()
    assert approve(reviewer, first).request["PATH_INFO"] == last.get_absolute_url()
    page = reviewer.get(theirs.get_absolute_url()).text
    assert ("Only a reviewer in finance" in page, 'id="decision"' in page) == (True, False)


def test_the_empty_page_learns_of_calls_for_others(hub, reviewer):
    ask(hub, reviewers=["finance"])
    poll = polled(reviewer.get("/").text, "queue")
    large_refund(hub)
    assert "1 call is waiting for others" in reviewer.get(poll).text


def test_a_requester_is_told_why_and_can_still_reject(hub, reviewer):
    call = hub.submit(context={"on_behalf_of": "REVIEWER"})
    page = reviewer.get(call.get_absolute_url()).text
    assert "made on your behalf" in page
    assert [f'id="{one}"' in page for one in ("approve", "edit", "reject")] == [False, False, True]
    assert approve(reviewer, call).status_code == 403
    assert reviewer.get(f"{call.get_absolute_url()}/edit").status_code == 403
    approve(reviewer, call, decision="reject", comment="I did not mean it.")
    assert hub.get(call).status == "rejected"


def test_an_escalation_is_announced_and_then_shown(hub):
    ask(hub, reviewers=["finance"], escalate_after="1h", escalate_to=["leads"])
    lead, call = member(hub, "lead", "leads"), large_refund(hub)
    assert "Escalates to leads" in lead.get(call.get_absolute_url()).text
    Call.objects.update(held_at=call.held_at - timedelta(hours=2))
    with locked(call.id) as held:
        judging.escalate(held, actor=OPERATOR)
    page = lead.get("/").text
    assert '<span class="tag risk">Escalated</span>' in page
    assert "Now also open to leads." in page


@pytest.mark.parametrize(("role", "is_told"), [("admin", True), ("auditor", False)])
def test_admins_see_a_quorum_that_cannot_be_met(hub, sign_in, role, is_told):
    ask(hub, approvals=2)
    page = words(sign_in(role).get(large_refund(hub).get_absolute_url()).text)
    assert ("This cannot be met: only 1 person may approve" in page) == is_told


def test_a_disabled_tool_is_warned_of(hub, reviewer):
    hub.submit()
    Registration.objects.update(is_enabled=False)
    assert "This tool is disabled" in reviewer.get("/").text


def test_the_queries_do_not_grow_with_voted_and_edited_rows(hub):
    ask(hub, approvals=3)
    ann, counts = member(hub, "ann"), []
    for more in (2, 8):
        for _ in range(more):
            call = large_refund(hub)
            changed = {"order_id": "A-1", "amount": 400}
            editing.edit(call.id, changed, digest=call.digest, by=hub.reviewer)
        with CaptureQueriesContext(connection) as queries:
            page = ann.get("/").text
        counts.append(len(queries))
    assert (page.count(">Edited</span>"), counts[1]) == (10, counts[0])


def test_a_grant_holds_the_ticked_arguments_the_same(hub, reviewer):
    call = hub.submit()
    assert "Approve and grant" in reviewer.get("/").text
    approve(reviewer, call, decision="grant", minutes="60", uses="2", same=["0"])
    grant = Grant.objects.get()
    assert (grant.values, grant.uses) == ({"order_id": "A-1"}, 2)
    lifted = hub.submit(arguments={"order_id": "A-1", "amount": 3})
    assert f"Grant {grant.id}</a>" in reviewer.get(lifted.get_absolute_url()).text


def test_a_plain_approval_makes_no_grant_and_bad_terms_decide_nothing(hub, reviewer):
    call = hub.submit()
    refused = approve(reviewer, call, decision="grant", minutes="60", uses="many")
    assert (refused.status_code, 'value="many"' in refused.text) == (422, True)
    approve(reviewer, call, minutes="60", uses="many")
    assert (hub.get(call).status, Grant.objects.count()) == ("queued", 0)


def test_no_grant_stands_in_for_a_quorum(hub, reviewer):
    ask(hub, approvals=2)
    call = large_refund(hub)
    assert "Approve and grant" not in reviewer.get("/").text
    assert approve(reviewer, call, decision="grant", minutes="60", uses="2").status_code == 422
    assert hub.get(call).votes == []


def test_no_grant_is_made_from_an_old_page_of_an_erased_call(hub, reviewer):
    call = hub.decide(hub.submit(), "reject", comment="No")
    erasure.erase_call(call.id, actor=OPERATOR)

    assert approve(reviewer, call, decision="grant", minutes="60", uses="2").status_code == 409
