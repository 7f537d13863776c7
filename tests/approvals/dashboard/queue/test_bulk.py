import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals import editing
from tests.approvals.dashboard.governed import offer_previewed
from tests.approvals.dashboard.reading import section, words
from toolhub import define_tool

URL = "/calls/bulk"


def select(client, decision, calls):
    return client.get(URL, {"decision": decision, "call": [call.id for call in calls]}).text


def ticked(page):
    return re.findall(r'name="call" value="([^"]+)" checked', page)


def statuses(hub, calls):
    return [hub.get(call).status for call in calls]


def test_calls_are_shown_in_full_and_each_gets_its_own_outcome(hub, reviewer):
    offer_previewed(hub, lambda: "Deletes 3 rows")
    long = "x" * 5000 + " the end"
    calls = [hub.run(hub.submit("previewed", {"label": long}, reason="Trust me")), hub.submit()]
    page = select(reviewer, "approve", calls)
    for part in ("Deletes 3 rows", "Why it needs approval", long, "Trust me"):
        assert part in page
    other = {"order_id": "A-2", "amount": 10}
    editing.edit(calls[1].id, other, digest=calls[1].digest, by=hub.reviewer, approving="")
    reply = reviewer.post(URL, {"decision": "approve", "call": ticked(page)}).text
    assert (reply.count("You approved it"), reply.count("Not decided")) == (1, 1)
    assert statuses(hub, calls) == ["queued", "pending"]


def test_one_reason_rejects_them_all(hub, reviewer):
    calls = [hub.submit(), hub.submit()]
    form = {"decision": "reject", "call": ticked(select(reviewer, "reject", calls))}
    refused = reviewer.post(URL, form)
    assert (refused.status_code, ticked(refused.text)) == (422, form["call"])
    reviewer.post(URL, form | {"comment": "Not today"})
    assert statuses(hub, calls) == ["rejected"] * 2
    assert [hub.get(call).read("comment") for call in calls] == ["Not today"] * 2


def test_a_request_for_a_grant_is_not_taken_for_a_rejection(hub, reviewer):
    call = hub.submit()

    reply = reviewer.post(URL, {"decision": "grant", "call": f"{call.id}:{call.digest}"})

    assert (reply.status_code, hub.get(call).status) == (422, "pending")


def test_a_call_that_needs_its_own_page_is_never_approved_with_others(hub, reviewer):
    @define_tool(requires_user_interaction=True)
    def personal() -> None:
        """Need a person."""

    hub.offer(personal)
    call = hub.submit("personal", {})
    page = select(reviewer, "approve", [call])
    assert (ticked(page), "on its own page" in words(section(page, "left-out"))) == ([], True)
    reviewer.post(URL, {"decision": "approve", "call": f"{call.id}:{call.digest}"})
    assert hub.get(call).status == "pending"


def test_nothing_is_approved_unshown_or_by_a_non_reviewer(hub, reviewer, sign_in):
    call = hub.submit()
    reviewer.post(URL, {"decision": "approve", "call": [call.id, "nonsense"]})
    form = {"decision": "approve", "call": f"{call.id}:{call.digest}"}
    reviewer.get(URL, form)
    assert sign_in("admin").post(URL, form).status_code == 403
    assert hub.get(call).status == "pending"


def test_at_most_twenty_are_approved_at_once_and_shown_in_as_many_queries_as_two(hub, reviewer):
    calls, counts = [hub.submit() for _ in range(21)], []
    for some in (calls[:2], calls):
        with CaptureQueriesContext(connection) as queries:
            page = select(reviewer, "approve", some)
        counts.append(len(queries))
    assert (len(ticked(page)), counts[1]) == (20, counts[0])
    assert "The other 1 that you selected stays" in page
    every = [f"{call.id}:{call.digest}" for call in calls]
    assert reviewer.post(URL, {"decision": "approve", "call": every}).status_code == 422
    assert set(statuses(hub, calls)) == {"pending"}
