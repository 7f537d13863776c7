import json
import re

import pytest
from django.core.management import CommandError, call_command
from pydantic import BaseModel, SecretStr

from approvals import editing
from tests.approvals.dashboard.reading import section, words
from tests.calls.review.conftest import rule
from tests.conftest import OPERATOR
from toolhub import Deny, ToolContext, ToolError, define_tool
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.actions import attempts
from toolhub.calls.actions.pause import set_tool_enabled
from toolhub.calls.actions.preview_tools import set_preview
from toolhub.calls.models import Call, Registration
from toolhub.verification.record import verify


@pytest.fixture
def order(hub):
    """Makes `get_order`, which returns this, the preview of `refund`."""
    order = {"state": "delivered", "lines": [{"sku": "mug"}, {"sku": "cup"}], "seen": 1}

    def get_order(order_id: str, detailed: bool = False):
        return {"id": order_id, **order}

    hub.offer(define_tool(get_order, read_only=True))
    call_command("tool", "preview", "refund", "--by", "get_order")
    return order


@pytest.fixture
def previewed_by(hub):
    """Makes a function the preview of `refund`, and returns a call that it has previewed."""

    def submit(function, *watch, bound=None, **options):
        tool = define_tool(function, name="other", read_only=True, **options)
        hub.offer(tool.bind(**bound or {}))
        set_preview("refund", "other", watch, actor=OPERATOR)
        return hub.run(hub.submit())

    return submit


def test_the_reviewer_sees_the_thing_and_the_call_comes_back_if_it_changes(hub, order, client):
    client.force_login(hub.reviewer)
    call = hub.run(hub.submit())
    assert 'state"delivered"' in words(client.get(call.get_absolute_url()).text)
    hub.decide(call)
    order["state"] = "refunded"

    back = hub.run(call)

    assert (back.status, hub.ran) == ("pending", [])
    said = words(client.get(call.get_absolute_url()).text)
    assert 'no longer count. state Approved "delivered" Now "refunded" What it' in said
    assert hub.run(hub.decide(back)).status == "succeeded"
    assert Call.objects.count() == 1


@pytest.mark.parametrize(
    ("watch", "change", "status"),
    [
        (["state", " lines.sku "], {"seen": 2}, "succeeded"),
        (["state", "lines.sku"], {"lines": [{"sku": "mug"}]}, "pending"),
        (["lines.0.sku"], {"lines": [{"sku": "mug"}]}, "succeeded"),
        (["lines.1.sku"], {"lines": [{"sku": "mug"}]}, "pending"),
        (["state", "misspelt"], {"seen": 2}, "pending"),
    ],
)
def test_only_watched_fields_count_unless_one_is_missing(hub, order, watch, change, status):
    call_command(
        "tool", "preview", "refund", "--by=get_order", *(f"--watch={one}" for one in watch)
    )
    call = hub.decide(hub.run(hub.submit()))
    order.update(change)

    assert hub.run(call).status == status


def test_json_in_text_is_read_and_a_change_beyond_what_is_shown_is_noticed(hub, previewed_by):
    order = {"notes": "x" * 300_000, "state": "delivered"}
    call = hub.decide(previewed_by(lambda order_id: json.dumps(order)))
    order["state"] = "refunded"

    assert "only its start is shown" in call.read("preview")["text"]
    assert hub.run(call).status == "pending"
    watched = previewed_by(lambda order_id: json.dumps(order), "state")
    assert watched.read("preview")["fingerprint"] == {"state": "refunded"}


def test_no_route_shows_the_result_to_the_agent(hub, order):
    agent, person = hub.api(hub.agent), hub.api(hub.reviewer)
    body = {"calls": [{"tool": "refund", "arguments": {"order_id": "A-1"}}]}
    batch = agent.post("/api/v1/batches", body, "application/json").json()
    call = hub.run(hub.decide(hub.run(Call.objects.get())))

    for path in f"calls/{call.id}", f"calls/{call.id}/events", "calls", f"batches/{batch['id']}":
        assert "delivered" in person.get(f"/api/v1/{path}").text
        assert not re.search("delivered|get_order", agent.get(f"/api/v1/{path}").text)
    assert agent.get("/api/v1/calls?q=delivered").json()["results"] == []


def test_the_result_is_never_a_fact(hub, order):
    fact = {"order": {"tool": "get_order", "arguments": {"order_id": "args.order_id"}}}
    hub.apply([rule("seen", "allow", facts=fact, when='facts.order.state == "delivered"')])
    hub.run(hub.submit())

    assert hub.submit().status == "pending"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda hub: set_tool_enabled("get_order", False, actor=OPERATOR), "is disabled"),
        (lambda hub: hub.offer(), "has been removed"),
        (lambda hub: hub.offer(define_tool(hub.tools[0].fn, name="get_order")), "is not read-only"),
        (lambda hub: call_command("tool", "preview", "refund", "--remove"), "has removed"),
    ],
)
def test_a_tool_that_may_no_longer_run_fails_the_preview_and_the_call_comes_back(
    hub, order, spoil, said
):
    call = hub.decide(hub.run(hub.submit()))
    spoil(hub)

    back = hub.run(call)

    assert (back.status, hub.ran) == ("pending", [])
    assert said in back.read("preview")["error"]["message"]
    assert hub.run(hub.decide(back)).status == "succeeded"


def test_the_other_tools_error_does_not_say_that_the_call_would_fail(previewed_by):
    def get_order(order_id: str, ctx: ToolContext):
        raise ToolError(f"{ctx.bound['key']} cannot read it")

    preview = previewed_by(get_order, bound={"key": "key-123"}).read("preview")

    assert preview["error"]["message"] == "other raised ToolError: ********** cannot read it"
    assert "would_fail" not in preview


def test_the_other_tools_permission_check_holds(hub, previewed_by):
    def check(args, ctx):
        return Deny(f"Not for {ctx.agent}.")

    call = previewed_by(lambda order_id: hub.ran.append("read"), check_permissions=check)

    assert "Not for agent." in call.read("preview")["error"]["message"]
    assert hub.ran == []


def test_of_a_long_result_the_watched_fields_come_first(hub, previewed_by, client):
    call = previewed_by(lambda order_id: {"notes": "x" * 500, "state": "paid"}, "state")
    client.force_login(hub.reviewer)

    said = words(client.get(call.get_absolute_url()).text)

    assert 'showed it state"paid" The whole resultnotes' in said
    assert "Watched for changes: state" in said


def test_a_shared_secret_is_passed_on_and_masked(hub):
    def close(token: SecretStr) -> None: ...
    def peek(token: str) -> str:
        return f"{token} is {len(token)} long"

    hub.offer(define_tool(close), define_tool(peek, read_only=True))
    set_preview("close", "peek", actor=OPERATOR)

    preview = hub.run(hub.submit("close", {"token": "hünter2"})).read("preview")

    assert preview["before"] == "********** is 7 long"
    assert "nter2" not in json.dumps(preview)


def test_an_edit_and_a_call_that_already_waits_get_the_preview_too(hub):
    call = hub.submit()
    set_preview("refund", "lookup", actor=OPERATOR)
    call = hub.run(call)
    assert call.read("preview")["before"] == {"order_id": "A-1"}

    editing.edit(call.id, {"order_id": "B-2"}, digest=call.digest, by=hub.reviewer)

    assert hub.run(call).read("preview")["before"] == {"order_id": "B-2"}


def test_calls_on_the_same_thing_take_turns(hub, order):
    calls = [hub.decide(hub.run(hub.submit("refund", {"order_id": one}))) for one in "AAB"]

    assert [bool(attempts.claim(call.id, hub.worker)) for call in calls] == [True, False, True]


class Order(BaseModel):
    state: str


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("nothing --by lookup", "no tool named 'nothing'"),
        ("refund --by nothing", "no tool named 'nothing'"),
        ("lookup --by refund", "refund is not read-only"),
        ("lookup --by lookup", "its own preview"),
        ("own --by lookup", "in its own code"),
        ("refund --by needy", "needs region, which refund does not take"),
        ("refund --by elsewhere", "another queue"),
        ("refund --by typed --watch status", "no field status, only state"),
        ("refund --watch state", "--by --remove is required"),
        ("refund --by=", "use --remove"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(hub, arguments, said):
    refund, lookup = (tool.fn for tool in hub.tools)
    hub.offer(
        define_tool(refund, name="own", preview=lambda args, ctx: "p"),
        define_tool(lambda order_id, region: 1, name="needy", read_only=True),
        define_tool(lookup, name="elsewhere", read_only=True, queue="other"),
        define_tool(lookup, name="typed", read_only=True, output=Order),
    )

    with pytest.raises(CommandError, match=said):
        call_command("tool", "preview", *arguments.split())


def test_an_admin_chooses_it_on_the_tools_page_and_undoes_nobody_elses_choice(hub, client):
    client.force_login(hub.add_person("admin", "admin"))
    form = section(client.get("/tools/refund").text, "preview")
    assert "lookup(order_id)" in form
    assert 'name="seen" data-basis' in form  # Or a restored draft would pass for a fresh form.
    seen = json.dumps({"by": [], "watch": []})

    saved = client.post(
        "/tools/refund", {"seen": seen, "by": "lookup", "watch": "a, b"}, follow=True
    )
    stale = client.post("/tools/refund", {"seen": seen, "by": "", "watch": "c"})

    assert "what lookup returns. A call comes back for review if a or b" in words(saved.text)
    assert (stale.status_code, Registration.objects.get(name="refund").watched) == (409, ["a", "b"])


def test_a_choice_that_was_changed_with_no_event_fails_verification(order):
    Registration.objects.update(preview_by="")
    with pytest.raises(BrokenRecord, match="preview of refund"):
        sum(verify())
    Registration.objects.filter(name="refund").update(preview_by="get_order")
