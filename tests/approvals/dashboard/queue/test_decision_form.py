"""A reviewer's text arrives whole, and what a reviewer reads is in plain words."""

import pytest

from agents.mcp.results import result_of
from approvals import editing
from tests.approvals.dashboard.reading import words
from toolhub.builtin import ask_user_question
from toolhub.calls.messages import text_for_model
from toolhub.calls.models import Kind

LONGEST = "line\n" * 1999 + "done."
AS_SENT = LONGEST.replace("\n", "\r\n")


def reject(hub, reviewer, route, call, comment):
    said = {"decision": "reject", "comment": comment}
    if route == "bulk":
        return reviewer.post("/calls/bulk", said | {"call": f"{call.id}:{call.digest}"})
    said["digest"] = call.digest
    if route == "page":
        return reviewer.post(call.get_absolute_url(), said)
    url = f"/api/v1/calls/{call.id}/decisions"
    return hub.api(hub.reviewer).post(url, said, "application/json")


@pytest.mark.parametrize("route", ["page", "bulk", "rest"])
def test_the_longest_reason_is_told_whole_and_a_longer_one_is_refused(hub, reviewer, route):
    call = hub.submit()

    refused = reject(hub, reviewer, route, call, AS_SENT + "!")
    assert (refused.status_code, hub.get(call).status) == (422, "pending")
    assert "10000 characters" in refused.text.replace(",", "")
    reject(hub, reviewer, route, call, AS_SENT)

    for one in (hub.get(call), hub.submit()):
        assert LONGEST in hub.api(hub.agent).get(f"/api/v1/calls/{one.id}").json()["message"]
        assert LONGEST in result_of(one, "")["content"][0]["text"]
        assert LONGEST in text_for_model(one)


def test_the_longest_settling_note_is_kept_whole(hub, reviewer):
    call = hub.lose(hub.decide(hub.submit()))

    reviewer.post(f"/calls/{call.id}/settle", {"finding": "no-effect", "comment": AS_SENT})

    assert hub.get(call).read(Kind.COMMENT) == LONGEST


def test_the_longest_answer_and_note_arrive_whole(hub):
    hub.offer(ask_user_question)
    options = [{"label": label, "description": ""} for label in "AB"]
    question = {"question": "Which?", "header": "Pick", "options": options}
    call = hub.submit("ask_user_question", {"questions": [question]})
    said = {"answers": {"Which?": AS_SENT}, "annotations": {"Which?": {"notes": AS_SENT}}}
    said |= {"decision": "approve", "digest": call.digest}

    hub.api(hub.reviewer).post(f"/api/v1/calls/{call.id}/decisions", said, "application/json")

    given = hub.get(call).read(Kind.ANSWERS)
    assert (given["answers"]["Which?"], given["annotations"]["Which?"]["notes"]) == (LONGEST,) * 2


@pytest.mark.parametrize("route", ["page", "bulk"])
def test_a_stale_page_is_refused_with_no_talk_of_digests(hub, reviewer, route):
    call = hub.submit()
    editing.edit(call.id, {"order_id": "B"}, digest=call.digest, by=hub.reviewer, approving="")

    page = words(reject(hub, reviewer, route, call, "No.").text)

    assert "This call has changed since you saw it" in page
    assert "digest" not in page.lower()
