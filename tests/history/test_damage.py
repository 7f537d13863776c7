"""A payload that was damaged in the database is marked and left out, and breaks no page."""

import json

import pytest
from django.db import connection, transaction
from django.db.models import F

from agents.mcp.results import result_of
from approvals import editing
from tests.approvals.dashboard.call.test_question_form import QUESTIONS
from tests.approvals.dashboard.governed import member, offer_previewed
from tests.approvals.dashboard.reading import words
from tests.conftest import OPERATOR
from tests.history.test_export import download
from tests.verification.tampering import drop_triggers
from toolhub import define_tool
from toolhub.builtin import ask_user_question
from toolhub.calls import damaged_payloads
from toolhub.calls.actions import attempts
from toolhub.calls.models import Call, Kind, Payload
from toolhub.calls.status import Status
from toolhub.history import erasure, replay
from toolhub.verification import record as verification

DAMAGE = {
    "cut off": '{"order_id": "A',
    "another shape": '[[1], {"stance": 2}]',
    "other keys": '{"stance": 2, "table": 7, "answers": 1}',
    "half a character": '"\\ud83d"',
    "not UTF-8": b"\xff\xfe{",
    "gone": None,
}


@pytest.fixture
def everyone(hub):
    client = member(hub, "everyone", roles=["reviewer", "auditor", "admin"])
    client.api = hub.api(client.person)
    return client


@pytest.fixture
def calls(hub):
    """Between them they have a payload of every kind."""

    @define_tool(read_only=True)
    def fail() -> None:
        """Fail."""
        raise RuntimeError("No.")

    offer_previewed(hub, lambda: "It would.")
    pending = hub.run(hub.submit("previewed", {}, reason="Why.", context={"a": 1}))
    hub.offer(fail, ask_user_question)
    done = hub.submit(arguments={"order_id": "A-1", "amount": "5"})
    done = editing.edit(
        done.id, {"order_id": "B"}, digest=done.digest, by=hub.reviewer, comment="c"
    )
    asked = hub.submit("ask_user_question", {"questions": QUESTIONS[:1]})
    hub.decide(asked, answers={QUESTIONS[0]["question"]: "Anything."})
    lost = hub.lose(hub.decide(hub.submit(arguments={"order_id": "L"})))
    late = attempts.Outcome(Status.CANCELLED, {Kind.ERROR: {"type": "E", "message": "m"}})
    attempts.finish(lost.id, 1, late, actor=OPERATOR)
    return [pending, hub.run(done), asked, lost, hub.run(hub.submit("fail", {}))]


def spoil(payloads, text):
    drop_triggers()
    if text is None:
        payloads.delete()
        return
    for payload_id in payloads.values_list("id", flat=True):
        with connection.cursor() as cursor:
            change = "UPDATE calls_payload SET text = CAST(%s AS TEXT), size = %s WHERE id = %s"
            cursor.execute(change, [text, len(text), payload_id])


def look_everywhere(client, call, kind):
    page, api = call.get_absolute_url(), f"/api/v1{call.get_absolute_url()}"
    for path in page, f"/history?q={call.id}":
        assert "damaged in the database" in client.get(path).text, path
    for path in "/", f"/live{page}", f"{page}/result", f"{page}/edit", f"{page}/receipt":
        assert client.get(path).status_code < 500, path
    for path in api, f"{api}/events", f"/api/v1/audit?q={call.id}":
        assert client.api.get(path).status_code == 200, path
    [listed] = client.api.get(f"/api/v1/calls?q={call.id}").json()["results"]
    assert "damaged in the database" in listed["message"]
    [row] = download(client, "calls.csv", f"/history/export?q={call.id}")
    assert row["damaged"] == kind
    json.dumps(result_of(Call.objects.get(id=call.id), ""), ensure_ascii=False).encode()


def test_each_kind_of_payload_is_marked_and_breaks_nothing(everyone, calls):
    ways = list(DAMAGE.values())
    for number, kind in enumerate(Kind.values):
        call = next(one for one in calls if one.payloads.filter(kind=kind).exists())
        with transaction.atomic():
            spoil(call.payloads.filter(kind=kind), ways[number % len(ways)])
            look_everywhere(everyone, call, kind)
            transaction.set_rollback(True)


@pytest.mark.parametrize("way", DAMAGE)
def test_with_everything_damaged_lists_open_and_actions_are_done_or_refused(
    hub, everyone, calls, way
):
    waiting, other = hub.submit(), hub.submit(arguments={"order_id": "O"})
    hub.apply([{"name": "all", "effect": "ask"}])
    spoil(Payload.objects.all(), DAMAGE[way])
    bulk = f"/calls/bulk?decision=approve&call={waiting.id}"
    for path in "/", "/live/queue", "/unknown", "/tools/refund", "/agents/agent", "/stuck", bulk:
        assert everyone.get(path).status_code == 200, path
    for call in calls:
        assert "damaged in the database" in everyone.get(call.get_absolute_url()).text
    assert {row["damaged"] > "" for row in download(everyone, "events.jsonl")} == {True, False}
    assert everyone.api.get(f"/api/v1/calls/{waiting.id}/receipt").status_code == 409

    form = {"decision": "approve", "digest": waiting.digest, "comment": "Seen."}
    assert everyone.post(waiting.get_absolute_url(), form).status_code == 409
    everyone.post("/calls/bulk", {**form, "call": f"{waiting.id}:{waiting.digest}"})
    assert hub.get(waiting).status == "pending"
    edit = {**form, "arguments": {"order_id": "B"}}
    edited = everyone.api.post(f"/api/v1/calls/{waiting.id}/decisions", edit, "application/json")
    assert (edited.status_code, "damaged" in edited.json()["detail"]) == (409, True)
    everyone.post(f"/calls/{other.id}/cancel")
    everyone.post(f"/calls/{other.id}/erase")
    assert hub.get(other).erased_at
    assert "damaged" not in everyone.get(f"/history?q={other.id}").text


@pytest.mark.parametrize("way", DAMAGE)
def test_a_policy_can_be_backtested_and_applied_past_a_damaged_call(hub, everyone, way):
    intact, *spoilt = hub.submit(), hub.submit(), hub.run(hub.submit("lookup"))
    spoil(Payload.objects.filter(call__in=spoilt), DAMAGE[way])
    assert [one.id for one in replay.oldest_first(replay.latest()) if one] == [intact.id]
    limit = {"window": "1h", "sum": "args.amount", "over": 5000}
    hub.apply(
        [{"name": "limit", "effect": "deny", "limit": limit}, {"name": "all", "effect": "ask"}]
    )
    assert hub.decide(intact).status == "queued"


def test_a_call_whose_arguments_cannot_be_read_can_still_be_rejected(hub):
    call = hub.submit()
    spoil(call.payloads.filter(kind=Kind.ARGUMENTS), DAMAGE["not UTF-8"])

    assert hub.decide(call, "reject").status == "rejected"


def test_a_changed_value_is_not_shown_and_its_call_can_still_be_rejected(hub, everyone):
    call = hub.submit(arguments={"order_id": "apple"})
    arguments = call.payloads.filter(kind=Kind.ARGUMENTS)
    spoil(arguments, arguments.get().text.replace("apple", "grape"))
    page = everyone.get(call.get_absolute_url()).text
    assert "grape" not in page
    assert "left out: arguments" in words(page)
    form = {"decision": "reject", "digest": call.digest, "comment": "Damaged."}
    everyone.post(call.get_absolute_url(), form)
    assert hub.get(call).status == "rejected"


def test_unreadable_arguments_that_were_approved_do_not_run(hub):
    call = hub.decide(hub.submit())
    spoil(call.payloads.filter(kind=Kind.ARGUMENTS), "{")
    assert (hub.run(call).status, hub.ran) == ("failed", [])


def test_a_large_payload_is_checked_on_its_page_and_in_an_export(hub, everyone):
    call = hub.run(hub.submit("lookup", {"order_id": "x " * damaged_payloads.SMALL}))
    drop_triggers()
    call.payloads.filter(kind=Kind.RESULT).update(text="[" * 20_000, size=F("size"))
    assert "left out: result" in everyone.get(call.get_absolute_url()).text
    [record] = download(everyone, "calls.jsonl")
    assert (record["damaged"], record["result"]) == ("result", None)
    assert record["arguments"] == call.read(Kind.ARGUMENTS)
    assert everyone.api.get("/api/v1/calls").status_code == 200


def test_an_erasure_while_a_call_is_being_read_is_not_damage(hub):
    call = hub.run(hub.submit("lookup"))
    erasure.erase_call(call.id, actor=OPERATOR)
    damaged_payloads.load(call)
    assert (call.damaged, call.stored) == ((), [])


@pytest.mark.parametrize("way", ["cut off", "not UTF-8", "gone"])
def test_verification_links_to_the_call_that_it_names(hub, everyone, way):
    call = hub.submit()
    spoil(call.payloads.filter(kind=Kind.ARGUMENTS), DAMAGE[way])
    verification.note(verification.examine([], lambda *_: None), actor=OPERATOR)
    for path in "/record", "/events":
        assert (
            f'<a href="/calls/{call.id}">{call.chain}</a>: its arguments' in everyone.get(path).text
        )
