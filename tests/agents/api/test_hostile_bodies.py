"""Invalid requests of the largest size get a short, useful answer."""

from agents.api import provider_formats
from toolhub import define_tool
from toolhub.tools.schemas import time_limit


def test_a_body_of_unknown_fields_is_told_the_first_of_them(post):
    reply = post("/calls", {"tool": "refund", **{f"k{n}": 1 for n in range(50_000)}})

    assert [one["path"] for one in reply.json()["errors"]] == [f"k{n}" for n in range(20)]


def test_a_batch_of_too_many_calls_is_refused_before_they_are_read(post, monkeypatch):
    monkeypatch.delattr(provider_formats, "_item")

    assert "has 1,000 calls" in post("/batches", {"calls": [{}] * 1000}).json()["detail"]


def test_the_calls_of_a_batch_share_their_time_and_a_valid_one_still_passes(hub, post, monkeypatch):
    granted = []
    slow = {"properties": {"x": {"pattern": r"^(?=a)(a|a)+\1$"}}}

    timeout = time_limit.Deadline.timeout
    monkeypatch.setattr(
        time_limit.Deadline, "timeout", lambda one: granted.append(timeout(one)) or granted[-1]
    )
    hub.offer(define_tool(lambda args: 1, name="slow", input=slow))
    calls = [{"tool": "slow", "arguments": {"x": "a" * 60 + "!"}}] * 10
    calls.append({"tool": "refund", "arguments": {"order_id": "A-1"}})

    *refused, last = post("/batches", {"calls": calls}).json()["calls"]
    assert all("takes too long" in one["message"] for one in refused)
    assert last["status"] == "pending"
    assert granted[0] > 10 * granted[-1]
