from datetime import timedelta

import pytest
from django.utils import timezone

from agents.identity.agent_actions import set_allowed, set_runs_tools
from approvals import editing, granting
from tests.calls.caller_runs.conftest import ALLOW, end_lease
from tests.calls.test_query_counts import cost
from tests.conftest import OPERATOR
from toolhub.audit.models import Event
from toolhub.broker import wakeups
from toolhub.calls import sweep
from toolhub.calls.actions.pause import set_paused
from toolhub.calls.deployment.workers import calls_lack_a_worker
from toolhub.calls.models import Call, Grant, Kind, Payload

SECRET = {"amount": 50, "token": "s3cret-token"}


def edit(hub, call, amount):
    return editing.edit(call.id, {"amount": amount}, digest=call.digest, by=hub.reviewer)


def test_an_allowed_call_comes_back_claimed_and_does_not_wait(caller):
    reply = caller.send(1, claim="mine", lease_seconds=3600, query="?wait=30")
    said = reply.json()
    assert (reply.status_code, said["status"], said["claimed"]) == (201, "running", True)
    assert (said["run_by"], said["lease_seconds"]) == ("caller", 3600)
    assert "Toolhub-Hold" not in reply


def test_submitting_and_claiming_take_one_commit_and_a_fixed_number_of_queries(caller):
    caller.send(1)
    assert cost(lambda: caller.send(2, claim="mine")) == (12, 1)


def test_a_pending_call_cannot_be_claimed_or_reported(hub, caller):
    call = caller.submit(claim="mine")
    refused = caller.post(call, "claim?wait=5")
    assert refused.status_code == 409
    assert not {"Retry-After", "Toolhub-Again"} & set(refused.headers)
    assert caller.post(call, "outcome", result=1).status_code == 409
    assert caller.post(call, "heartbeat").status_code == 409
    assert hub.get(call).status == "pending"


def test_a_claim_has_one_winner_who_may_ask_again_while_its_lease_holds(hub, caller):
    call = caller.approved(key="once")
    replies = [caller.post(call, "claim", who) for who in ("mine", "yours", "mine")]
    assert [reply.status_code for reply in replies] == [200, 409, 200]
    resent = [caller.send(key="once", claim=who).json() for who in ("yours", "mine")]
    assert [(one["status"], one["claimed"]) for one in resent] == [
        ("running", False),
        ("running", True),
    ]
    end_lease(call)
    assert caller.post(call, "claim").status_code == 409
    assert hub.get(call).attempt == 1


def test_only_the_winning_reply_shows_secrets_and_nothing_shows_the_claim(hub, caller):
    call = caller.approved(arguments=SECRET, preview="Pay with s3cret-token")
    claim = {"claim": "my-own-claim", "preview": "Pay with s3cret-token"}
    assert caller.post(call, "claim", **claim).json()["arguments"] == {**SECRET, "note": "none"}
    later = [
        caller.post(call, "heartbeat", "my-own-claim").content,
        caller.post(call, "outcome", "my-own-claim", result="Used s3cret-token").content,
        *Payload.objects.values_list("text"),
        *Event.objects.values_list("body"),
        *Call.objects.values(),
    ]
    assert "s3cret" not in str(later)
    assert "my-own-claim" not in str(later)
    assert hub.get(call).read(Kind.RESULT) == "Used **********"


def test_workers_never_hear_of_or_take_a_callers_call(
    hub, caller, monkeypatch, django_capture_on_commit_callbacks
):
    heard = []
    monkeypatch.setattr(wakeups, "_carry", heard.append)
    with django_capture_on_commit_callbacks(execute=True):
        call = caller.approved()
        Call.objects.update(due_at=timezone.now())
        sweep.redispatch()
    assert [wakeup.kind for wakeup in heard] == ["changed", "ready"]
    assert hub.run(call).status == "queued"
    assert not calls_lack_a_worker()
    auditor = hub.api(hub.add_person("auditor", "auditor"))
    assert 'toolhub_oldest_call_seconds{status="queued"} 0.0\n' in auditor.get("/metrics").text


def test_a_call_that_toolhub_runs_cannot_be_claimed(hub, caller):
    call = hub.decide(hub.submit())
    assert caller.post(call, "claim").status_code == 409
    assert caller.post(call, "outcome", result=1).status_code == 409
    assert hub.run(call).status == "succeeded"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda hub: hub.apply([{"name": "no", "tools": ["pay"], "effect": "deny"}]), "denied"),
        (lambda hub: set_runs_tools(hub.agent, False, actor=OPERATOR), "denied"),
        (lambda hub: set_allowed(hub.agent, ["lookup"], actor=OPERATOR), "denied"),
        (lambda hub: Call.objects.update(expires_at=timezone.now()), "expired"),
        (lambda hub: type(hub.reviewer).objects.update(is_active=False), "pending"),
        (
            lambda hub: Payload.objects.filter(kind="arguments").update(text='{"amount":9}'),
            "failed",
        ),
    ],
)
def test_a_claim_makes_the_checks_of_a_worker(hub, caller, change, status):
    call = caller.approved()
    change(hub)
    assert caller.post(call, "claim").status_code == 409
    assert hub.get(call).status == status


def test_a_pause_makes_a_claim_wait(caller):
    set_paused(True, actor=OPERATOR)
    call = caller.submit(1, claim="mine")
    refused = caller.post(call, "claim")
    assert (call.status, refused.status_code, refused["Retry-After"]) == ("queued", 409, "1")
    assert "paused" in refused.json()["detail"]
    set_paused(False, actor=OPERATOR)
    assert caller.post(call, "claim").status_code == 200


def test_an_edit_is_validated_and_is_what_the_caller_gets(hub, caller):
    call = caller.submit()
    with pytest.raises(Exception, match="amount"):
        edit(hub, call, "many")
    said = caller.post(edit(hub, call, 20), "claim").json()
    assert (said["arguments"]["amount"], said["original_arguments"]["amount"]) == (20, 50)


def test_a_grant_covers_the_same_agent_and_schema_until_it_is_revoked(hub, caller, other):
    hub.decide(caller.submit(), grant=granting.Terms(timedelta(hours=1), 5, []))
    granted = caller.submit(60)
    assert granted.status == "queued"
    assert {other.submit().status, caller.submit(definition=None).status} == {"pending"}
    granting.revoke_grant(Grant.objects.get().id, actor=OPERATOR)
    assert caller.post(granted, "claim").status_code == 409


def test_limits_count_callers_calls(hub, caller):
    limit = {"window": "1h", "count": 2}
    hub.apply([ALLOW, {"name": "two", "tools": ["pay"], "effect": "deny", "limit": limit}])
    statuses = [caller.submit(1, claim="mine").status for _ in range(3)]
    assert statuses == ["running", "running", "denied"]


def test_a_changed_preview_goes_back_to_review(hub, caller):
    call = caller.approved(preview="100 left")
    assert caller.post(call, "claim").status_code == 422
    assert caller.post(call, "claim", preview="40 left").status_code == 409
    call = hub.get(call)
    assert (call.status, call.has_started) == ("pending", False)
    assert call.read(Kind.PREVIEW)["text"] == "40 left"
    assert caller.post(call, "outcome", result=1).status_code == 409
    assert caller.post(hub.decide(call), "claim", preview="40 left").status_code == 200


def test_a_preview_can_be_checked_again_once_the_lock_is_held(hub, caller):
    call = caller.approved(preview="100 left")
    previews = ("100 left", "100 left", "40 left")
    assert [caller.post(call, "claim", preview=one).status_code for one in previews] == [
        200,
        200,
        409,
    ]
    assert hub.get(call).status == "pending"


def test_with_a_fingerprint_only_that_is_compared_until_the_call_is_edited(hub, caller):
    before, after = ({"text": text, "fingerprint": 7} for text in ("Pay 50", "Pay 20"))
    assert caller.post(caller.approved(preview=before), "claim", preview=after).status_code == 200
    caller.post(Call.objects.get(), "outcome", result=None)
    edited = edit(hub, caller.submit(preview=before), 20)
    assert caller.post(edited, "claim", preview=after).status_code == 409
    assert caller.post(hub.decide(hub.get(edited)), "claim", preview=after).status_code == 200


def test_a_call_that_needs_no_approval_runs_with_its_newest_preview(caller):
    reply = caller.post(caller.submit(1, preview="old"), "claim", preview="new").json()
    assert (reply["claimed"], reply["preview"]["text"]) == (True, "new")


@pytest.mark.parametrize("preview", ["Pay", {"text": "Pay", "resource": "bill:1"}])
def test_a_lock_holds_among_an_agents_own_calls_only(hub, caller, other, preview):
    first, second = (caller.submit(1, preview=preview, claim="mine") for _ in range(2))
    assert (first.status, second.status) == ("running", "queued")
    assert other.submit(1, preview=preview, claim="mine").status == "running"
    assert caller.vanish(first).status == "unknown"
    assert "Retry-After" in caller.post(second, "claim", preview=preview)
    caller.post(first, "outcome", result=1)
    assert caller.post(second, "claim", preview=preview).status_code == 200


def test_rejoin_finds_the_call_until_it_is_claimed_even_after_an_edit(hub, caller, other):
    same = {"rejoin": True, "claim": "mine", "context": {"cwd": "/a"}}
    call = caller.submit(**same)
    assert caller.submit(**same) == call
    assert caller.submit(**{**same, "context": {"cwd": "/b"}}) != call
    assert other.submit(**same) != call
    edit(hub, call, 20)
    said = caller.send(**same).json()
    assert (said["id"], said["claimed"], said["arguments"]["amount"]) == (str(call.id), True, 20)
    assert caller.submit(**same) != call


def test_a_key_is_for_one_request_whatever_its_claim_or_preview(caller):
    call = caller.submit(key="k", preview="old", claim="mine")
    assert caller.submit(key="k", preview="new", claim="yours") == call
    assert caller.send(51, key="k").status_code == 409
    assert caller.send(key="k", run_by=None, definition=None).status_code == 409
