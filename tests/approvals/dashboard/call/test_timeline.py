import pytest
from django.test import Client

from agents.identity import person_actions
from tests.approvals.dashboard.edit.test_form import review, step
from tests.approvals.dashboard.reading import section, words
from tests.conftest import OPERATOR
from tests.verification.tampering import drop_triggers
from tests.verification.test_columns import first_break
from toolhub.audit.models import Event
from toolhub.calls.review.decision_channels import Channel, Via


def test_the_timeline_says_what_each_reviewer_saw_and_their_groups_then(hub, reviewer):
    first = hub.add_person("first", "reviewer", groups=["finance"])
    hub.apply([{"name": "two", "effect": "ask", "approvals": 2}])
    call = hub.decide(
        hub.submit("refund", {"order_id": "A-1", "amount": 90}), by=first, via=Via(Channel.PAGE)
    )
    step(reviewer, call, review(reviewer, call, amount="40"))
    person_actions.change_person(
        first, roles=["reviewer"], groups=["sales"], email="", actor=OPERATOR
    )
    client = Client()
    client.force_login(first)

    timeline = words(client.get(call.get_absolute_url()).text).partition("Timeline")[2]

    assert "Policy version 1: two." in timeline
    assert (
        "Their groups at the time: finance. Decided on the call's page. What they saw" in timeline
    )
    assert "90" in timeline.partition("What they saw")[2].partition("Arguments edited")[0]
    assert "Their groups at the time: none. Saw the call as this page shows it." in timeline
    assert "Approved by editing it on the call's page." in timeline


@pytest.mark.parametrize(
    ("way", "via", "told"),
    [
        ("page", {"channel": "page", "signed_in": "password"}, "Decided on the call's page."),
        ("bulk", {"channel": "bulk", "signed_in": "password"}, "Decided in bulk"),
        ("api", {"channel": "api", "signed_in": "token"}, "Decided over the API."),
        (
            "edit",
            {"channel": "api", "by_edit": True, "signed_in": "token"},
            "Approved by editing it over the API.",
        ),
        ("unsaid", None, "The decision was on the call as this page shows it."),
    ],
)
def test_it_claims_only_what_the_record_says_of_how_a_decision_was_made(
    hub, reviewer, way, via, told
):
    call, api = hub.submit(), hub.api(hub.reviewer)
    form, route = (
        {"decision": "approve", "digest": call.digest},
        f"/api/v1/calls/{call.id}/decisions",
    )
    {
        "page": lambda: reviewer.post(call.get_absolute_url(), form),
        "bulk": lambda: reviewer.post("/calls/bulk", {**form, "call": f"{call.id}:{call.digest}"}),
        "api": lambda: api.post(route, form, "application/json"),
        "edit": lambda: api.post(
            route, {**form, "arguments": {"order_id": "B"}}, "application/json"
        ),
        "unsaid": lambda: hub.decide(call),
    }[way]()

    timeline = words(section(reviewer.get(call.get_absolute_url()).text, "timeline"))

    assert Event.objects.get(kind="approved").data.get("via") == via
    assert told in timeline
    assert ("saw" in timeline.lower()) == (way == "page")
    assert first_break() == ""


def test_verification_finds_a_bulk_approval_that_was_made_to_look_like_another(hub):
    call = hub.decide(hub.submit(), via=Via(Channel.BULK))
    drop_triggers()
    event = Event.objects.filter(kind="approved")
    event.update(body=event.get().body.replace('"bulk"', '"page"'))
    assert call.chain in first_break()
