"""What becomes of the tools that a server lists, and of changes to them."""

import dataclasses
import io
import re

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from tests.conftest import OPERATOR
from tests.sources.mcp.mcp_server import TEXT, TOKEN
from toolhub import define_tool
from toolhub.audit.models import Event
from toolhub.calls import sweep
from toolhub.calls.actions.submission import tools_of
from toolhub.calls.deployment import catalogue
from toolhub.calls.messages import message_for
from toolhub.calls.models import Kind, ToolVersion
from toolhub.calls.refusals import UnknownTool
from toolhub.history import erasure
from toolhub.sources import actions, drift, listing, stored_tools
from toolhub.sources.mcp.server import Server, Unreachable
from toolhub.sources.models import Source, StoredTool
from toolhub.sources.observations import Observation
from toolhub.tools.errors import InvalidArguments

SERVER = Server(name="up", transport="stdio", command=["run", TOKEN], env={"KEY": TOKEN})
READ_ONLY = {"readOnlyHint": True}


def tool(name, **parts):
    return {"name": name, "description": "As it was.", "inputSchema": TEXT, **parts}


def seen(*tools):
    return Observation(listing.normalised(list(tools)), "server", "")


def add(*tools, **settings):
    return actions.save(dataclasses.replace(SERVER, **settings), seen(*tools), actor=OPERATOR)


def lists(*tools):
    actions.observe(actions.find("up"), seen(*tools), actor=OPERATOR)


def accept():
    return actions.accept("up", drift.digest(actions.find("up")), actor=OPERATOR)


def offered(hub):
    return {name for name in tools_of(hub.agent) if name.startswith("up_")}


def signed_in(person):
    client = Client()
    client.force_login(person, "django.contrib.auth.backends.ModelBackend")
    return client


def test_a_read_only_hint_counts_only_if_the_source_says_so(hub):
    tools = tool("get", annotations=READ_ONLY), tool("set")
    add(*tools)
    assert (call := hub.submit("up_get", {})).status == "pending"
    assert "server claims read-only" in signed_in(hub.reviewer).get(f"/calls/{call.id}").text
    add(*tools, trusts_hints=True)
    assert [hub.submit(name, {}).status for name in ("up_get", "up_set")] == ["queued", "pending"]
    hub.apply([{"name": "sets", "tools": ["up_s*"], "effect": "allow"}])
    assert hub.submit("up_set", {}).status == "queued"


@pytest.mark.parametrize(
    "change",
    [
        {"description": "As it was.\u200b"},
        {"title": "A title"},
        {"inputSchema": {**TEXT, "required": ["text"]}},
        {"outputSchema": TEXT},
        {"annotations": READ_ONLY},
    ],
)
def test_any_change_holds_that_tool_alone_until_it_is_accepted(hub, change):
    add(tool("a"), tool("b"))
    lists(tool("a", **change), tool("b"), tool("c"))
    add(tool("a", **change), tool("b"), tool("c"))  # Importing again accepts nothing.
    assert offered(hub) == {"up_b"}
    with pytest.raises(UnknownTool, match="has not accepted"):
        hub.submit("up_a", {})
    [changed, added] = drift.changes(actions.find("up"))
    assert changed.before != changed.after and added.kind == "added"
    accept()
    assert offered(hub) == {"up_a", "up_b", "up_c"}
    assert Event.objects.filter(kind="source_drifted").count() == 1


def test_a_tool_that_changes_back_is_released_and_one_that_goes_is_removed(hub):
    add(tool("a"), tool("b"))
    lists(tool("a", description="Other."))
    assert offered(hub) == set()
    lists(tool("a", inputSchema=dict(reversed(TEXT.items()))))
    assert offered(hub) == {"up_a"}
    accept()
    assert [row.name for row in StoredTool.objects.all()] == ["up_a"]


def listing_order(step):
    choice = {"type": ["string", "null"][::step], "enum": ["x", "y", None][::step]}
    schema = {
        "type": "object",
        "properties": {"a": choice, "b": {}},
        "required": ["a", "b"][::step],
    }
    return {"inputSchema": schema, "outputSchema": schema}


def test_another_order_is_no_change(hub):
    add(tool("a", **listing_order(1)), tool("b"))
    call = hub.decide(hub.submit("up_a", {"a": "x", "b": 1}))
    lists(tool("b"), tool("a", **listing_order(-1)))
    assert offered(hub) == {"up_a", "up_b"} and not actions.find("up").has_drifted

    lists(tool("a", description="Other.", **listing_order(-1)), tool("b"))
    digest = drift.digest(actions.find("up"))
    lists(tool("a", description="Other.", **listing_order(1)), tool("b"))
    actions.accept("up", digest, actor=OPERATOR)
    sweep.follow_tools()
    assert hub.get(call).status == "queued"


@pytest.mark.parametrize("was_held", [False, True])
def test_a_source_that_the_first_release_stored_is_not_held_for_its_order(hub, was_held):
    unsorted = {"a": {"description": "As it was.", **listing_order(-1)}}
    actions.save(SERVER, Observation(unsorted, "server", ""), actor=OPERATOR)
    version = catalogue.current("up_a").digest
    if was_held:
        listed = {"a": {"description": "As it was.", **listing_order(1)}}
        Source.objects.update(listed=listed, has_drifted=True)
        stored_tools.hold("up_a", actions.HELD, actor=OPERATOR)

    lists(tool("a", **listing_order(1)))

    assert catalogue.current("up_a").digest == version and not actions.find("up").has_drifted


def test_importing_again_offers_a_tool_that_an_earlier_release_left_out(hub, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(drift, "fault_of", lambda *_: "its JSON Schema is not valid")
        add(tool("a"))
    assert offered(hub) == set()
    assert not add(tool("a")).faults and offered(hub) == {"up_a"}


def test_an_approved_call_of_a_held_tool_is_denied(hub):
    add(tool("a"))
    call = hub.decide(hub.submit("up_a", {}))
    lists(tool("a", description="Other."))
    assert message_for(hub.run(call)).startswith(f"Denied: {actions.HELD}")


def test_approvals_outlast_a_new_description_but_not_a_new_destination(hub):
    add(tool("a"))
    call = hub.decide(hub.submit("up_a", {}))
    lists(tool("a", description="Other."))
    accept()
    sweep.follow_tools()
    assert hub.get(call).status == "queued"
    add(tool("a", description="Other."), env={"KEY": "another"})
    sweep.follow_tools()
    assert hub.get(call).status == "pending"


@pytest.mark.parametrize(("command", "status"), [(SERVER.command, "queued"), (["other"], "denied")])
def test_a_call_outlasts_its_sources_removal_only_if_the_same_one_returns(hub, command, status):
    add(tool("a"))
    call = hub.decide(hub.submit("up_a", {}))
    actions.remove("up", actor=OPERATOR)
    add(tool("a"), command=command)
    sweep.follow_tools()
    assert hub.get(call).status == status


def test_a_worker_with_an_older_connection_cannot_undo_a_refresh(hub):
    older = add(tool("a"))
    actions.observe(older, seen(tool("a", title="New")), actor=OPERATOR, restart=True)
    actions.observe(older, seen(tool("a")), actor=OPERATOR)
    assert offered(hub) == set()


def test_a_sources_limits_apply_to_its_tools(hub):
    add(tool("a"), timeout=5.0, max_concurrency=2, queue="slow")
    options = hub.submit("up_a", {}).options
    assert (options.timeout, options.max_concurrency, options.queue) == (5, 2, "slow")


def test_tools_first_seen_by_a_worker_are_held(hub):
    actions.save(SERVER, Observation(error="it is down"), actor=OPERATOR)
    lists(tool("a"))
    assert offered(hub) == set() and actions.find("up").error == ""


def test_names_are_safe_unique_and_stable(hub):
    hub.offer(define_tool(lambda: None, name="up_taken"))
    long = "x" * 70
    first = add(*map(tool, ["a.b", "c.d", "c_d", "taken", long + "1", long + "2", "читать"])).names
    assert (first["a.b"], first["c_d"]) == ("up_a_b", "up_c_d")
    assert all(re.fullmatch(r"up_[\w-]{1,61}", name, re.ASCII) for name in first.values())
    assert len({*first.values(), "up_taken"}) == 8
    lists(*map(tool, [*first, "a_b"]))
    assert first.items() < accept().names.items()
    assert catalogue.find("up_a_b").origin["tool"] == "a.b"


def test_a_schema_that_cannot_be_checked_costs_only_its_tool(hub):
    remote = {"type": "object", "properties": {"a": {"$ref": "urn:elsewhere"}}}
    union = {"type": "object", "oneOf": [TEXT, {"properties": {"other": {}}}]}
    source = add(tool("good"), tool("remote", inputSchema=remote), tool("union", inputSchema=union))
    assert offered(hub) == {"up_good"}
    assert "not valid" in source.faults["remote"] and "one object" in source.faults["union"]


def test_arguments_are_repaired_checked_and_frozen(hub):
    fields = {"n": {"type": "integer"}, "limit": {"type": "integer", "default": 20}}
    fields["note"] = {"type": "string", "default": None}
    add(tool("a", inputSchema={"type": "object", "properties": fields}))
    assert hub.submit("up_a", {"n": "2"}).read(Kind.ARGUMENTS) == {"n": 2, "limit": 20}
    with pytest.raises(InvalidArguments, match="dry_run"):
        hub.submit("up_a", {"dry_run": True})


def test_a_list_that_is_ambiguous_or_too_large_is_refused():
    for tools, cause in [
        ([tool("a"), tool("a", title="Other")], "two tools named 'a'"),
        ([tool(str(n)) for n in range(1001)], "more than 1,000"),
        ([tool("a", title="x" * listing.MAX_BYTES)], "larger than 4 MiB"),
    ]:
        with pytest.raises(Unreachable, match=cause):
            listing.normalised(tools)


def test_credentials_and_talk_are_encrypted_and_talk_goes_with_an_erased_call(hub):
    actions.observe(add(tool("a")), Observation(lines=["order A-1"]), actor=OPERATOR)
    call = hub.decide(hub.submit("up_a", {}), "reject")
    rows = str([list(model.objects.values()) for model in (Source, StoredTool, ToolVersion, Event)])
    assert TOKEN not in rows and "order A-1" not in rows
    assert actions.find("up").stderr == ["order A-1"]
    erasure.erase_call(call.id, actor=OPERATOR)
    assert actions.find("up").stderr == []


def test_an_admin_accepts_exactly_the_diff_on_the_page(hub):
    admin, reviewer = signed_in(hub.add_person("admin", "admin")), signed_in(hub.reviewer)
    add(tool("a"))

    def form(description):
        lists(tool("a", description=description))
        page = admin.get("/sources").text
        return page, {"digest": re.search(r'name="digest" value="(\w+)"', page)[1]}

    page, stale = form("<b>One</b>\u202e")
    assert r"&lt;b&gt;One&lt;/b&gt;\u202e</ins>" in page and "As it was.</del>" in page
    _, fresh = form("Two")
    assert "has changed again" in admin.post("/sources/up/accept", stale, follow=True).text
    assert reviewer.post("/sources/up/accept", fresh).status_code == 403
    assert reviewer.get("/sources").status_code == 403
    assert offered(hub) == set()
    assert "1 source has changed its tools" in admin.get("/").text
    assert "has changed" not in admin.post("/sources/up/accept", fresh, follow=True).text
    assert tools_of(hub.agent)["up_a"].description == "Two"
    assert Event.objects.filter(kind="source_accepted", actor="person:admin").count() == 1


def test_the_command_accepts_exactly_the_diff_that_it_listed(hub):
    def source(*arguments):
        call_command("source", *arguments, stdout=(out := io.StringIO()), stderr=out)
        return out.getvalue()

    add(tool("a"))
    lists(tool("a", description="One\x1b[1A"))
    shown = source("list", "--verbose")
    assert "1 change held" in shown and r"+  One\x1b[1A" in shown and TOKEN not in shown
    remedy = re.search("toolhub source (accept .*)", shown)[1].split()
    lists(tool("a", description="Two"))
    with pytest.raises(CommandError, match="changed again"):
        source(*remedy)
    lists(tool("a", description="One\x1b[1A"))
    assert "offers 1 tool" in source(*remedy)
    assert "Removed up" in source("remove", "UP") and offered(hub) == set()
