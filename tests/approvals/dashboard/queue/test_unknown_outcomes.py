from datetime import timedelta

import pytest
from django.utils import timezone
from pydantic import SecretStr

from tests.approvals.dashboard.reading import polled, words
from toolhub import define_tool
from toolhub.audit.models import Event
from toolhub.calls.actions import attempts, unknown_outcomes
from toolhub.calls.actions.attempts import Outcome
from toolhub.calls.messages import message_for, text_for_model
from toolhub.calls.models import Call, Kind
from toolhub.calls.status import Status
from toolhub.verification import record as verification

SUCCESS = Outcome(Status.SUCCEEDED, {Kind.RESULT: {"receipt": "R-77"}})
FAILURE = Outcome(Status.FAILED, {Kind.ERROR: {"type": "ValueError", "message": "declined"}})


@pytest.fixture
def lost(hub):
    return hub.lose(hub.decide(hub.submit(reason="Asked for.", context={"ticket": 7})))


@pytest.fixture
def after_its_timeout(monkeypatch):
    real = timezone.now
    return lambda: monkeypatch.setattr(timezone, "now", lambda: real() + timedelta(minutes=6))


def say(client, call, finding, note="Looked in the ledger."):
    return client.post(f"/calls/{call.id}/settle", {"finding": finding, "comment": note})


def arrive(hub, call, outcome):
    attempts.finish(call.id, 1, outcome, actor=hub.worker.actor)
    return hub.get(call)


def test_the_queue_says_what_is_known_of_each(hub, lost, sign_in):
    lost.progress.create(number=9, kind="progress", value="<b>sent</b>", at=timezone.now())

    page = words(sign_in("auditor").get("/unknown").text)

    for fact in (
        'order_id: "A-1"',
        "on worker",
        "its process died",
        "<b>sent</b>",
        "still be running",
    ):
        assert fact in page


@pytest.mark.parametrize(
    ("finding", "status", "told"),
    [("took-effect", "succeeded", "Do not retry"), ("no-effect", "failed", "did not take effect")],
)
def test_a_person_settles_it_with_a_note(hub, lost, reviewer, finding, status, told):
    assert "The outcome of 1 call is unknown" in reviewer.get("/").text

    say(reviewer, lost, finding)

    assert "is unknown" not in reviewer.get("/").text
    call = hub.get(lost)
    assert call.status == status and told in message_for(call) == text_for_model(call)
    assert "Looked in the ledger." in reviewer.get(call.get_absolute_url()).text
    assert Event.objects.filter(chain=call.chain).latest("seq").actor == "person:reviewer"
    assert "Every outcome is known" in reviewer.get("/unknown").text
    assert not hub.api(hub.agent).get(f"/api/v1/calls/{call.id}").json()["result_truncated"]
    assert say(reviewer, lost, "took-effect").status_code == 409
    assert sum(verification.verify())


def test_it_takes_a_note_and_the_right_person(hub, sign_in, reviewer):
    finance = hub.add_person("treasurer", "reviewer", groups=["finance"])
    hub.apply([{"name": "money", "effect": "ask", "reviewers": ["finance"]}])
    call = hub.lose(hub.decide(hub.submit(), by=finance))
    admin = sign_in("admin")

    assert say(sign_in("auditor"), call, "no-effect").status_code == 403
    assert say(reviewer, call, "no-effect").status_code == 403
    assert "Say how you know" in say(admin, call, "no-effect", "  ").text
    assert "Looked in the ledger." in say(admin, call, "perhaps").text
    assert hub.get(call).status == "unknown"


def test_it_is_submitted_again_only_after_its_timeout_and_only_once(
    hub, lost, reviewer, after_its_timeout
):
    assert "may still be running" in say(reviewer, lost, "again").text
    after_its_timeout()

    assert say(reviewer, lost, "again").status_code == 302
    assert say(reviewer, lost, "again").status_code == 409

    retry = Call.objects.get(retry_of=lost)
    assert (retry.status, retry.agent, hub.get(lost).status) == ("pending", hub.agent, "unknown")
    for kind in Kind.ARGUMENTS, Kind.REASON, Kind.CONTEXT:
        assert retry.read(kind) == lost.read(kind)
    assert "This repeats an earlier call" in words(reviewer.get(retry.get_absolute_url()).text)
    assert str(retry.id) in message_for(hub.get(lost))
    assert not unknown_outcomes.unsettled().exists()
    assert sum(verification.verify())

    hub.decide(retry, "reject", comment="No.")
    assert list(unknown_outcomes.unsettled()) == [lost]


def test_a_retry_gets_the_secrets_and_the_first_call_keeps_the_key(hub, after_its_timeout):
    @define_tool(needs_approval=False, idempotency_key=lambda args: "one")
    def pay(card: SecretStr) -> None:
        """Pay."""
        hub.ran.append(card.get_secret_value())

    hub.offer(pay)
    lost = hub.lose(hub.submit("pay", {"card": "4100-1"}))
    after_its_timeout()

    hub.run(unknown_outcomes.resubmit(lost.id, note="", actor=hub.reviewer.actor))
    unknown_outcomes.settle(lost.id, took_effect=False, note="Not there.", actor=hub.reviewer.actor)

    assert hub.ran == ["4100-1"]
    assert hub.submit("pay", {"card": "4100-1"}).id == lost.id


@pytest.mark.parametrize("news", ["late result", "person"])
def test_a_waiting_retry_is_cancelled_if_the_first_call_took_effect(
    hub, lost, reviewer, after_its_timeout, news
):
    after_its_timeout()
    retry = unknown_outcomes.resubmit(lost.id, note="", actor=hub.reviewer.actor)

    say(reviewer, lost, "took-effect") if news == "person" else arrive(hub, lost, SUCCESS)

    assert (hub.get(lost).status, hub.get(retry).status) == ("succeeded", "cancelled")
    assert not hub.get(lost).contradicted


def test_admins_are_alerted_if_both_it_and_its_retry_ran(hub, lost, after_its_timeout):
    after_its_timeout()
    hub.run(hub.decide(unknown_outcomes.resubmit(lost.id, note="", actor=hub.reviewer.actor)))

    assert arrive(hub, lost, SUCCESS).contradicted


@pytest.mark.parametrize(
    ("finding", "outcome", "contradicts"),
    [
        ("no-effect", SUCCESS, True),
        ("took-effect", FAILURE, True),
        ("no-effect", FAILURE, False),
        ("took-effect", SUCCESS, False),
    ],
)
def test_a_late_outcome_is_recorded_and_alerts_admins_if_it_contradicts(
    hub, lost, reviewer, sign_in, finding, outcome, contradicts
):
    admin = sign_in("admin")
    say(reviewer, lost, finding)
    status = hub.get(lost).status

    assert arrive(hub, lost, outcome).status == status
    assert ("R-77" if outcome is SUCCESS else "declined") in admin.get(f"/calls/{lost.id}").text
    assert ("A late outcome contradicts" in admin.get("/").text) == contradicts
    assert say(reviewer, lost, "seen").status_code == 403
    say(admin, lost, "seen")
    assert "A late outcome contradicts" not in admin.get("/").text
    assert sum(verification.verify())


def test_an_open_page_gains_the_form_when_the_call_is_lost(hub, reviewer):
    call = hub.decide(hub.submit())
    address = polled(reviewer.get(call.get_absolute_url()).text, "follow")

    hub.lose(call)

    assert "It took effect" in reviewer.get(address).text


def test_a_call_that_took_effect_after_all_has_no_error(hub, reviewer):
    call = hub.decide(hub.submit())
    attempts.claim(call.id, hub.worker)
    arrive(hub, call, Outcome(Status.UNKNOWN, FAILURE.payloads))

    say(reviewer, call, "took-effect")

    assert hub.api(hub.agent).get(f"/api/v1/calls/{call.id}").json()["error"] is None
