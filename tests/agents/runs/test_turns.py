import json

import pytest

from tests.agents.runs.provider import says
from tests.conftest import OPERATOR
from toolhub import ToolRegistry, define_tool
from toolhub.audit.models import Event
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Call
from toolhub.sources import stored_tools

REFUND, LOOKUP = ("refund", {"order_id": "A-1"}), ("lookup", {"order_id": "A-1"})


def offered(provider):
    return [tool["function"]["name"] for tool in provider.asked[-1].get("tools", [])]


def test_a_run_waits_for_a_person_and_then_answers(hub, runs, provider):
    provider.script = [says("Let me see.", LOOKUP, REFUND), says("Refunded.")]
    run = runs.start(reason="A ticket.", context={"ticket": 7})

    waiting = runs.advance(run)
    assert (waiting["status"], hub.ran, len(provider.asked)) == ("pending", [], 1)
    call = Call.objects.get(tool="refund")
    assert (call.agent, call.batch.run_id) == (hub.agent, run.id)
    assert (call.read("reason"), call.read("context")) == ("A ticket.", {"ticket": 7})

    hub.decide(call)
    done = runs.advance(run)

    assert (done["status"], done["output"], done["error"]) == ("succeeded", "Refunded.", None)
    assert done["usage"] == {"input_tokens": 200, "output_tokens": 40}
    assert [call["status"] for call in done["calls"]] == ["succeeded"] * 2
    assert hub.ran == [("A-1", 10)]
    system, user, reply, *_ = provider.asked[1]["messages"]
    assert (system["content"], user["content"]) == ("Be brief.", "Refund order A-1.")
    assert [call["id"] for call in reply["tool_calls"]] == ["call_0", "call_1"]
    assert list(map(json.loads, provider.told())) == [{"order_id": "A-1"}, {"refunded": 10}]
    assert [event.kind[4:] for event in Event.objects.filter(chain=run.chain).order_by("seq")] == [
        *("started", "asking", "replied", "submitted", "answered", "asking", "replied", "succeeded")
    ]


def test_invalid_arguments_errors_and_rejections_go_back_to_the_model(hub, runs, provider):
    @define_tool(read_only=True)
    def broken() -> None:
        """Fails."""
        raise OSError("no disk")

    runs.define(broken)
    mistakes = {
        '{"order_id": "A", "amount": "many"}': "amount: expected number",
        '{"order_id": "A"': "not valid JSON",
        '{"order_id": "A", "amount": 1, "amount": 900}': "duplicate key",
        '{"order_id": "A", "amount": NaN}': "finite",
        '{"order_id": "\ud83d\0"}': "U+D83D",
    }
    calls = [*(("refund", text) for text in mistakes), ("broken", ""), ("n\0", {}), REFUND]
    provider.script = [says("\0\ud83d", *calls), says("Sorry.")]
    runs.advance(run := runs.start())
    hub.decide(Call.objects.get(status="pending"), "reject", comment="Not eligible")

    assert runs.advance(run)["output"] == "Sorry."

    causes = [*mistakes.values(), "OSError: no disk", "no tool named", "Not eligible"]
    assert [c for c, told in zip(causes, provider.told(), strict=True) if c not in told] == []
    assert hub.ran == []


@pytest.mark.parametrize(("allow", "given"), [("lookup", "*"), ("*", "look*")])
def test_calls_stay_within_both_the_allow_list_and_the_tools(hub, runs, provider, allow, given):
    runs.define(tools=[given])
    provider.script = [says(None, REFUND, ("refunds", {})), says("I cannot.")]

    runs.advance(runs.start(by=hub.add_agent("narrow", allow)))

    assert offered(provider) == ["lookup"]
    assert not Call.objects.exists()
    assert ["Use one of those given" in told for told in provider.told()] == [True, True]


def test_a_tool_added_to_a_registry_is_offered_in_the_next_turn(hub, runs, provider):
    runs.define(tools=[hub.tools[0], registry := ToolRegistry()])
    provider.script = [says(None, REFUND), says(None, ("late", {})), says("Done.")]
    runs.advance(run := runs.start())
    assert offered(provider) == ["refund"]

    registry.add(define_tool(lambda: "here", name="late", description="New.", read_only=True))
    catalogue.register()
    hub.decide(Call.objects.get())
    runs.advance(run)

    assert (offered(provider), provider.told()[-1]) == (["late", "refund"], "here")


def test_a_pattern_reaches_a_stored_tool_unless_it_is_held(hub, runs, provider, monkeypatch):
    monkeypatch.setitem(stored_tools.BUILDERS, "http", "tests.sources.test_stored_tools.build")
    runs.define(tools=["far_*"])
    for name in ("far_one", "far_two"):
        stored_tools.save(name, "http", {}, {"from": name}, actor=OPERATOR)
    stored_tools.hold("far_two", "It has changed.", actor=OPERATOR)
    provider.script = [says(None, ("far_one", {}), ("far_two", {})), says("Done.")]
    runs.advance(run := runs.start())

    hub.decide(Call.objects.get())
    runs.advance(run)

    assert (offered(provider), provider.told()[0]) == (["far_one"], '{"from":"far_one"}')


def test_it_ends_at_max_turns(runs, provider):
    runs.define(max_turns=2)
    provider.script = [says(None, LOOKUP)] * 3

    done = runs.advance(runs.start())

    assert (done["status"], done["error"]["type"], done["turns"]) == ("failed", "MaxTurns", 2)
    assert (len(provider.asked), len(done["calls"])) == (2, 2)


def test_a_reply_that_was_cut_off_is_neither_run_nor_taken_for_an_answer(runs, provider):
    provider.script = [says(None, LOOKUP, REFUND, finish="length"), says("I wo", finish="length")]

    done = runs.advance(runs.start())

    assert [call["tool"] for call in done["calls"]] == ["lookup"]
    assert "cut off" in provider.told()[1]
    assert (done["status"], done["error"]["type"], done["output"]) == (
        "failed",
        "AnswerCut",
        "I wo",
    )


@pytest.mark.parametrize("limit", ["MAX_BATCH_CALLS", "MAX_PENDING_CALLS"])
def test_the_model_is_told_when_a_turn_passes_a_limit(runs, provider, settings, limit):
    setattr(settings, limit, 1)
    provider.script = [says(None, REFUND, REFUND), says("Too many.")]

    assert runs.advance(runs.start())["status"] == "succeeded"

    assert [limit in told for told in provider.told()] == [True, True]
    assert not Call.objects.exists()


def test_a_long_result_is_cut_for_the_model(runs, provider):
    runs.define(define_tool(lambda: "x" * 150_000, name="big", description="Big.", read_only=True))
    provider.script = [says(None, ("big", {})), says("Read.")]

    runs.advance(runs.start())

    assert provider.told() == ["x" * 100_000 + "… [cut: the result has 150,000 characters]"]
