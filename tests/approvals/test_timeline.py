from django.test import Client

from agents import person_actions
from approvals import editing
from tests.approvals.reading import words
from tests.conftest import OPERATOR


def test_the_timeline_says_what_each_reviewer_saw_and_their_groups_then(hub):
    first = hub.add_person("first", "reviewer", groups=["finance"])
    hub.apply([{"name": "two", "effect": "ask", "approvals": 2}])
    call = hub.decide(hub.submit("refund", {"order_id": "A-1", "amount": 90}), by=first)
    editing.edit(call.id, {"order_id": "A-1", "amount": 40}, digest=call.digest, by=hub.reviewer)
    person_actions.change_person(
        first, roles=["reviewer"], groups=["sales"], email="", actor=OPERATOR
    )
    client = Client()
    client.force_login(first)

    timeline = words(client.get(call.get_absolute_url()).text).partition("Timeline")[2]

    assert "Policy version 1: two." in timeline
    assert "Groups then: finance. What they saw" in timeline
    assert "90" in timeline.partition("What they saw")[2].partition("Arguments edited")[0]
    assert "Groups then: none. Saw the call as this page shows it." in timeline
