"""What people and agents can do with a call that a restore made unknown before it had started."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tests.approvals.dashboard.reading import words
from tests.conftest import OPERATOR
from toolhub.calls.actions import unknown_outcomes
from toolhub.calls.messages import message_for
from toolhub.calls.models import Call
from toolhub.calls.refusals import Conflict
from toolhub.calls.status import UNFINISHED
from toolhub.server import after_restore


def restore():
    return after_restore.mark_unknown(Call.objects.filter(status__in=UNFINISHED), actor=OPERATOR)


@pytest.fixture
def call(hub):
    pending = hub.submit()
    assert restore() == 1
    return hub.get(pending)


def let_its_timeout_pass(call):
    Call.objects.filter(id=call.id).update(finished_at=timezone.now() - timedelta(hours=1))


def test_its_agent_and_the_pages_say_why_it_is_in_doubt(hub, call):
    client = Client()
    client.force_login(hub.reviewer)

    assert message_for(call) == (
        "Toolhub was restored from a backup in which this call still waited for a person, but it "
        "may have been approved and run since. It is unknown whether it took effect. "
        "Do not retry until a person has checked."
    )
    for path in ("/unknown", call.get_absolute_url()):
        page = words(client.get(path).text)
        assert "a backup was restored in which it still waited for a person" in page
        assert "It started" not in page


def test_it_can_be_neither_approved_nor_run(hub, call):
    with pytest.raises(Conflict):
        hub.decide(call)
    assert (hub.run(call).status, hub.ran) == ("unknown", [])


def test_it_can_be_settled(call):
    settled = unknown_outcomes.settle(
        call.id, took_effect=True, note="In the shop.", actor=OPERATOR
    )

    assert (settled.status, settled.has_started) == ("succeeded", True)


def test_it_is_submitted_again_only_after_its_timeout_and_then_needs_approval(hub, call):
    with pytest.raises(Conflict, match="may still be running"):
        unknown_outcomes.resubmit(call.id, note="", actor=OPERATOR)
    let_its_timeout_pass(call)

    again = unknown_outcomes.resubmit(call.id, note="", actor=OPERATOR)

    assert again.status == "pending"
    assert hub.run(hub.decide(again)).status == "succeeded"


def test_a_repeat_that_a_restore_made_unknown_still_stands_for_the_first_call(call):
    let_its_timeout_pass(call)
    again = unknown_outcomes.resubmit(call.id, note="", actor=OPERATOR)

    restore()

    assert list(unknown_outcomes.unsettled()) == [again]
