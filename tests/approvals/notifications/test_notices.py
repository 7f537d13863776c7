import json
import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agents.identity.agent_actions import set_team
from approvals import editing
from approvals.models import Delivery
from approvals.notifications import apprise_process, outbox, sending, wording
from tests.conftest import OPERATOR
from toolhub import ToolError, define_tool
from toolhub.calls import sweep
from toolhub.calls.transitions import locked, record


def texts(channel):
    return [json.loads(request.body)["text"] for request in channel.requests]


def titles(channel):
    return [text.splitlines()[0].partition("Toolhub: ")[2] for text in texts(channel)]


def note(call, kind, **changes):
    with locked(call.id) as held:
        record(held, kind, actor=OPERATOR, **changes)


def test_an_arrival_is_told_with_a_link_and_none_of_the_agents_words(hub, post, settings):
    settings.PUBLIC_URL = "https://hub.example"
    channel, agent = post.channel(), hub.add_agent("x.@channel")
    call = hub.submit(arguments={"order_id": "<!here>"}, reason="@all", agent=agent)
    assert channel.requests == []
    post.after(seconds=3)
    assert texts(channel)[0].splitlines() == [
        "Toolhub: 1 call waits for review",
        f"Agent x(dot)(at)channel needs a decision on refund by {call.expires_at:%d %b %H:%M} UTC.",
        f"https://hub.example/calls/{call.id}",
    ]
    assert channel.requests[0].path == "/hooks/hidden0token"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("refund_order-2", "refund_order-2"),
        ("__loud__", "··loud··"),
        ("<!here>", "··here·"),
        ("a-@everyone", "a·(at)everyone"),
        ("www.example.com", "www(dot)example(dot)com"),
    ],
)
def test_a_name_cannot_ping_link_or_form_markup(name, shown):
    assert wording.inert(name) == shown


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        ({""}, [1, 0, 0]),
        ({"finance"}, [0, 1, 0]),
        ({"finance", "legal"}, [0, 1, 1]),
        ({"finance", "unserved"}, [1, 1, 0]),
        ({"", "unserved"}, [1, 0, 0]),
    ],
)
def test_a_call_goes_to_its_groups_or_else_to_all_reviewers(hub, post, audiences, asked, told):
    channels = [post.channel(group) for group in ("", "Finance ", "legal")]
    audiences.clear()
    audiences.update(asked)
    hub.submit()
    post.after(seconds=3)
    assert [len(channel.requests) for channel in channels] == told


@pytest.mark.parametrize("kind", ["escalated", "edited", "policy_changed", "tool_changed"])
def test_only_groups_that_are_newly_asked_are_told_of_a_change(hub, post, audiences, kind):
    everyone, legal = post.channel(), post.channel("legal")
    call = hub.submit()
    post.after(seconds=3)
    audiences.add("legal")
    for _ in range(2):
        note(call, kind)
        post.after(minutes=1)
    assert titles(everyone) == titles(legal) == ["1 call waits for review"]


def test_a_real_policy_routes_a_call_and_its_escalation(hub, post, monkeypatch):
    for group in ("finance", "leads"):
        hub.add_person(group, "reviewer", groups=[group])
    everyone, finance, leads = (post.channel(group) for group in ("", "finance", "leads"))
    escalation = {"escalate_after": "1h", "escalate_to": "leads"}
    hub.apply([{"name": "a", "effect": "ask", "reviewers": "finance", **escalation}])
    hub.submit()
    post.after(seconds=3)
    assert ("on refund from finance by" in texts(finance)[0], leads.requests) == (True, [])
    later = timezone.now() + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    sweep.sweep()
    post.after(seconds=3)
    assert [len(channel.requests) for channel in (everyone, finance, leads)] == [0, 1, 1]


def test_a_burst_is_one_message_and_the_next_waits_its_turn(hub, post):
    channel = post.channel()
    for number in range(12):
        hub.submit(arguments={"order_id": str(number)})
    post.after(seconds=3)
    assert (texts(channel)[0].count("/calls/"), "And 7 more" in texts(channel)[0]) == (5, True)
    hub.submit()
    post.after(seconds=3)
    assert titles(channel) == ["12 calls wait for review"]
    post.after(seconds=15)
    assert titles(channel)[1:] == ["1 call waits for review"]


def test_a_reminder_is_sent_once_and_only_for_a_call_that_still_waits(hub, post):
    channel = post.channel()
    waiting, decided = hub.submit(), hub.submit(arguments={"order_id": "B"})
    post.after(hours=22)
    hub.decide(decided)
    post.after(hours=1, minutes=1)
    note(waiting, "policy_changed")
    post.after(hours=24)
    assert titles(channel) == ["2 calls wait for review", "1 call expires soon"]
    assert str(waiting.id) in texts(channel)[1]
    assert Delivery.objects.filter(topic="expiring").count() == 1


def test_a_reminder_follows_a_changed_expiry(hub, post):
    channel, call = post.channel(), hub.submit()
    post.after(seconds=3)
    note(call, "policy_changed", expires_at=timezone.now() + timedelta(minutes=20))
    post.after(minutes=14)
    assert len(channel.requests) == 1
    post.after(minutes=1)
    assert titles(channel)[1:] == ["1 call expires soon"]


def test_a_call_that_comes_back_is_told_again_with_one_new_reminder(hub, post):
    channel, call = post.channel(), hub.submit()
    post.after(hours=1)
    hub.decide(call)
    hub.apply([{"name": "stricter", "effect": "ask", "approvals": 2}])
    post.after(hours=22, minutes=30)
    assert titles(channel)[1:] == ["1 approved call came back for review"]
    post.after(hours=1)
    assert titles(channel)[2:] == ["1 call expires soon"]


def test_a_notice_of_a_call_that_has_been_decided_is_dropped(hub, post):
    channel = post.channel()
    hub.decide(hub.submit())
    post.after(seconds=3)
    assert (channel.requests, post.log()) == ([], [("arrived", "dropped", 0)])


def test_a_refused_message_is_tried_again(hub, post, real_apprise):
    channel = post.channel()
    channel.answer = lambda request: (500 if len(channel.requests) == 1 else 200, b"", {})
    hub.submit()
    post.after(seconds=3)
    assert Delivery.objects.get(topic="arrived").detail == "The service answered HTTP 500."
    post.after(seconds=15)
    assert post.log() == [("arrived", "sent", 2)]


def test_a_service_that_never_answers_is_given_up_on(hub, post, real_apprise, monkeypatch):
    channel, released = post.channel(), threading.Event()
    channel.answer = lambda request: released.wait(30) and None
    monkeypatch.setattr(apprise_process, "SECONDS", 1)
    hub.submit()
    post.after(seconds=3)
    released.set()
    assert Delivery.objects.get(topic="arrived").detail == "No answer in 1 s."


def test_a_fault_in_the_outbox_does_not_fail_the_call(hub, post, monkeypatch, caplog):
    post.channel()
    monkeypatch.setattr(outbox, "_notice", lambda *_: Delivery(topic="arrived"))
    assert hub.get(hub.submit()).status == "pending"
    assert "Nobody will be notified" in caplog.text


def test_with_nothing_configured_a_call_and_a_round_cost_little(hub, django_assert_num_queries):
    with CaptureQueriesContext(connection) as queries:
        assert hub.run(hub.submit("lookup")).status == "succeeded"
    assert not any('"approvals_destination"."id"' in query["sql"] for query in queries)
    sender = sending.Sender()
    sender()
    with django_assert_num_queries(1):
        sender()


def test_nobody_hears_of_a_call_until_its_preview_has_not_refused_it(hub, post):
    def preview(args, ctx):
        if args.order_id == "gone":
            raise ToolError("There is no such order.")
        return f"Refunds {args.amount}."

    hub.offer(define_tool(hub.tools[0].fn, preview=preview, preview_refuses=True))
    post.channel(), post.receiver(topics=["call.pending"])
    refused, held = hub.submit(arguments={"order_id": "gone"}), hub.submit()
    hub.run(refused)
    assert not Delivery.objects.exists()

    held = hub.run(held)
    assert sorted(topic for topic, *_ in post.log()) == ["arrived", "call.pending"]

    editing.edit(held.id, {"order_id": "A-2"}, digest=held.digest, by=hub.reviewer)
    hub.run(held)
    assert len(post.log()) == 2


def test_a_teams_notices_go_to_its_destinations_and_never_fall_back(hub, post):
    everyone, support = post.channel(), post.channel("support")
    hub.add_person("ana", "reviewer", groups=["finance"])
    hub.apply(
        [{"name": "large", "when": "args.amount > 99", "effect": "ask", "reviewers": "finance"}]
    )
    hub.submit()
    hub.submit(arguments={"order_id": "A-1", "amount": 500})  # Both notices are now in the outbox.

    set_team(hub.agent, "sales", actor=OPERATOR)
    hub.submit(arguments={"order_id": "A-2", "amount": 500})
    post.after(seconds=3)
    assert (titles(everyone), titles(support)) == ([], [])

    set_team(hub.agent, "support", actor=OPERATOR)
    post.after(minutes=5)
    assert (titles(everyone), titles(support)) == ([], ["1 call waits for review"])
