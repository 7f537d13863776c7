from datetime import timedelta

import pytest
from django.utils import timezone

from tests.calls.caller_runs.conftest import end_lease
from tests.conftest import OPERATOR
from toolhub.calls import locks, sweep
from toolhub.calls.actions import cancellation, unknown_outcomes
from toolhub.calls.models import Call, Kind
from toolhub.history import retention
from toolhub.server import after_restore


@pytest.fixture
def running(caller):
    return caller.submit(1, claim="mine")


def test_an_outcome_is_safe_to_send_twice_and_the_first_stands(hub, caller, running):
    assert caller.post(running, "outcome", "yours", result=1).status_code == 409
    first, second = (caller.post(running, "outcome", result=None).json() for _ in range(2))
    assert (first["status"], second) == ("succeeded", first)
    revision = hub.get(running).revision
    assert caller.post(running, "outcome", error={"type": "Oops"}).status_code == 409
    assert hub.get(running).revision == revision


@pytest.mark.parametrize("body", [{}, {"result": 1, "error": {"type": "E"}}, {"error": "no"}])
def test_a_report_has_exactly_one_outcome(caller, running, body):
    assert caller.post(running, "outcome", **body).status_code == 422


@pytest.mark.parametrize(
    ("kind", "status", "advice"),
    [
        ("ValueError", "failed", "may have done part"),
        ("NotSent", "failed", "safe to retry"),
        ("OutcomeUnknown", "unknown", "Do not retry"),
        ("CancelledError", "failed", "may have done part"),
    ],
)
def test_an_error_is_recorded(caller, running, kind, status, advice):
    for _ in range(2):
        said = caller.post(running, "outcome", error={"type": kind, "message": "No\0"}).json()
        assert (said["status"], said["error"]["message"]) == (status, "No\\u0000")
    assert advice in said["message"]


def test_finished_work_is_recorded_whatever_its_result_holds(caller, running, settings):
    deep = []
    for _ in range(200):
        deep = [deep]
    said = caller.post(running, "outcome", result=[float("nan"), "\ud83d", deep]).json()
    assert said["result"][:2] == ["NaN", "\\ud83d"]
    settings.MAX_RESULT_BYTES = 100
    for body in {"result": "x" * 200}, {"result": "x…", "result_truncated": True}:
        said = caller.post(caller.submit(1, claim="mine"), "outcome", **body).json()
        assert (said["status"], said["result_truncated"]) == ("succeeded", True)


def test_a_heartbeat_renews_the_lease_and_tells_of_a_cancel(hub, caller, running):
    end_lease(running)
    assert caller.post(running, "heartbeat", "yours").status_code == 409
    assert not caller.post(running, "heartbeat").json()["cancel_requested"]
    sweep.recover_lost_calls()
    assert cancellation.cancel(running.id, actor=OPERATOR).status == "running"
    assert caller.post(running, "heartbeat").json()["cancel_requested"]
    stopped = caller.post(running, "outcome", error={"type": "ToolCancelled"})
    assert stopped.json()["status"] == "cancelled"


def test_a_silent_caller_leaves_an_unknown_outcome_and_a_late_one_is_recorded(caller, running):
    assert caller.vanish(running).status == "unknown"
    assert list(unknown_outcomes.unsettled()) == [running]
    for action in "claim", "heartbeat":
        assert caller.post(running, action).status_code == 409
    said = caller.post(running, "outcome", result="late").json()
    assert (said["status"], said["result"]) == ("succeeded", "late")


def test_a_late_outcome_that_contradicts_a_person_is_recorded_once(hub, caller, running):
    caller.vanish(running)
    unknown_outcomes.settle(running.id, took_effect=False, note="Not there.", actor=OPERATOR)
    for _ in range(2):
        assert caller.post(running, "outcome", result=1).json()["status"] == "failed"
    call = hub.get(running)
    assert call.contradicted
    assert [one.kind for one in call.stored].count(Kind.LATE) == 1


def test_a_retry_is_reviewed_afresh_and_is_the_callers_to_claim(hub, caller):
    call = caller.approved(preview="Pay", rejoin=True)
    caller.post(call, "claim", preview="Pay")
    caller.vanish(call)
    with pytest.raises(Exception, match="may still be running"):
        unknown_outcomes.resubmit(call.id, note="", actor=OPERATOR)
    Call.objects.update(lease_until=timezone.now() - timedelta(hours=1), held_until=None)
    retry = unknown_outcomes.resubmit(call.id, note="", actor=OPERATOR)
    assert (retry.status, retry.run_by, retry.version_id) == ("pending", "caller", call.version_id)
    assert caller.api.get(f"/api/v1/calls/{call.id}").json()["retried_as"] == str(retry.id)
    assert caller.submit(preview="Pay", rejoin=True) == retry
    assert caller.post(hub.decide(retry), "claim", "next", preview="Pay").status_code == 200


def test_an_optional_outcome_troubles_nobody_and_is_erased_by_age(hub, caller):
    call = caller.vanish(caller.submit(1, claim="mine", preview="Pay", outcome_optional=True))
    assert call.status == "unknown"
    assert not unknown_outcomes.unsettled().exists()
    assert locks.taken() == []
    assert sum(retention.erase_before(timezone.now(), actor=OPERATOR)) == 1
    assert caller.post(call, "outcome", result="private").json()["status"] == "succeeded"
    assert hub.get(call).stored == []


def test_after_a_restore_nothing_can_be_claimed_but_a_claimant_can_report(hub, caller, running):
    queued = caller.approved()
    after_restore.end_unfinished_work(actor=OPERATOR)
    for call in queued, running:
        assert caller.post(call, "claim").status_code == 409
    assert caller.post(queued, "outcome", result=1).status_code == 409
    assert caller.post(running, "outcome", result=1).json()["status"] == "succeeded"
