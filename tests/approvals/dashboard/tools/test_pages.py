import dataclasses
import re
from typing import Literal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel, Field, SecretStr

from agents.models import Agent
from approvals.dashboard.tools.schema_table import MOST_ROWS, SchemaTable
from tests.approvals.dashboard.conftest import signed_in_as
from toolhub import define_tool
from toolhub.audit.models import Event
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Call, Kind
from toolhub.calls.refusals import Forbidden


class Part(BaseModel):
    sku: str = Field(pattern=r"^\w+$", description="Its <b>code</b>")
    parts: list["Part"] = []


class Shipment(BaseModel):
    part: Part
    count: int = Field(gt=0)
    token: SecretStr
    speed: Literal["slow", "fast"] | None = None


@define_tool(input=Shipment)
def ship(args):
    """Ship a <i>part</i>."""
    return args.token.get_secret_value() == "a hidden word"


def hidden_in(reply):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', reply.text))


def try_call(client, tool, entries):
    url = f"/tools/{tool}/try"
    return client.post(url, hidden_in(client.get(url)) | entries)


def test_a_schema_reads_as_a_table():
    rows = SchemaTable(ship.definition.input_schema).rows

    assert [(row.within + row.name, row.type, row.is_required, row.limits) for row in rows] == [
        ("part", "object", True, []),
        ("part.sku", "string", True, [r"Matches ^\w+$"]),
        ("part.parts", "array of object", False, ["Default: []"]),
        ("count", "integer", True, ["More than 0"]),
        ("token", "secret", True, []),
        ("speed", "string or null", False, ['One of "slow", "fast"', "Default: null"]),
    ]


@pytest.mark.parametrize(
    "field",
    [
        True,
        False,
        {"$ref": "#"},
        {"type": ["array", "null"], "items": True},
        {"type": "array", "items": [{"type": "string"}]},
        {"type": "array", "items": {"$ref": "#/properties/a"}},
        {"anyOf": [{"$ref": "#"}, {"type": "object", "properties": {"b": {"const": 1}}}]},
    ],
)
def test_an_odd_schema_has_a_row_and_an_end(field):
    rows = SchemaTable({"type": "object", "properties": {"a": field}}).rows
    assert rows[0].name == "a"
    assert len(rows) < 10


def test_a_huge_schema_is_cut_and_says_so():
    table = SchemaTable({"type": "object", "properties": {str(n): {} for n in range(5000)}})
    assert (len(table.rows), table.is_cut) == (MOST_ROWS, True)


def test_a_tools_words_stay_text_and_the_catalogue_is_searched(hub, admin):
    hub.offer(ship)
    for url in ("/tools", "/tools/ship", "/tools/ship/try"):
        text = admin.get(url).text
        assert ("&lt;i&gt;part" in text, "<i>" in text, "<b>" in text) == (True, False, False)
    assert [tool.name for tool, *_ in admin.get("/tools?q=+PART+ship").context["rows"]] == ["ship"]


def test_a_version_shows_what_changed_and_a_removed_tool_keeps_its_page(hub, admin):
    hub.offer(define_tool(lambda: 1, name="count", description="Count."))
    hub.submit("count", {})
    hub.offer(define_tool(lambda: 1, name="count", description="Count.", timeout=5))
    reply = admin.get(f"/tools/count/versions/{catalogue.current('count').digest}")
    assert re.findall("<(?:ins|del)>(.*?)</", reply.text) == ["timeout: 5.0"]

    hub.offer()
    page = admin.get("/tools/count").context
    assert (page["tool"].state, page["usage"].names) == ("Removed", [("agent", 1)])


def test_only_admins_read_where_a_tool_has_moved(hub, admin):
    for url in ("https://old.example", "https://new.example"):
        hub.offer(dataclasses.replace(ship, origin={"kind": "http", "url": url}))
    page = f"/tools/ship/versions/{catalogue.current('ship').digest}"
    texts = [client.get(page).text for client in (admin, signed_in_as(hub.reviewer))]

    assert all("Where it runs" in text for text in texts)
    assert ["new.example" in text for text in texts] == [True, False]


def test_a_tried_call_is_governed_and_its_submitter_cannot_approve_it(hub, admin, boss):
    reply = try_call(admin, "refund", {"f-0": "A-7", "reason": "A check"})
    call = Call.objects.get()

    assert (reply.url, call.agent.name) == (call.get_absolute_url(), "dashboard")
    assert (call.status, call.read(Kind.REASON)) == ("pending", "A check")
    assert Event.objects.get(chain=call.chain).actor == "person:boss"
    with pytest.raises(Forbidden, match="on your behalf"):
        hub.decide(call, by=boss)
    hub.run(hub.decide(call))
    assert hub.ran == [("A-7", 10)]


def test_the_dashboards_agent_obeys_rules_and_its_allow_list_and_gets_no_key(hub, admin):
    hub.apply([{"name": "no-trials", "agents": ["dashboard"], "effect": "deny"}])
    try_call(admin, "lookup", {"f-0": "A-1"})
    admin.post("/agents/dashboard", {"do": "change", "allow": "refund", "hold_seconds": "3"})

    assert try_call(admin, "lookup", {"f-0": "A-1"}).status_code == 409
    assert Call.objects.get().status == "denied"
    assert admin.post("/agents/dashboard", {"do": "rotate"}).status_code == 409
    assert not Agent.objects.get(name="dashboard").keys.exists()


def test_a_form_sent_twice_makes_one_call_and_a_changed_one_another(admin):
    form = hidden_in(admin.get("/tools/refund/try"))
    urls = [admin.post("/tools/refund/try", form | {"f-0": one}).url for one in "AAB"]

    assert (urls[0], Call.objects.count()) == (urls[1], 2)


def test_a_fault_is_shown_at_its_field_and_the_secret_survives_it_unseen(hub, admin):
    hub.offer(ship)
    entries = {"f-0-0": "bolt", "f-1": "0", "f-2": "a hidden word", "f-3": "1"}
    refused = try_call(admin, "ship", entries)
    assert [one.path for one in refused.context["form"].fields if one.errors] == [("count",)]
    assert "a hidden word" not in refused.text

    admin.post("/tools/ship/try", hidden_in(refused) | entries | {"f-1": "2", "f-2": ""})

    call = hub.run(hub.decide(Call.objects.get()))
    assert (call.read(Kind.RESULT), call.read(Kind.ARGUMENTS)["speed"]) == (True, "fast")


def test_a_form_for_an_older_schema_submits_nothing(hub, admin):
    form = hidden_in(admin.get("/tools/refund/try"))
    hub.offer(define_tool(lambda account: 1, name="refund"))

    assert admin.post("/tools/refund/try", form | {"f-0": "A-1"}).status_code == 409
    assert not Call.objects.exists()


def test_the_catalogue_takes_the_same_queries_however_many_tools(hub):
    client, counts = signed_in_as(hub.reviewer), []
    for size in (1, 30):
        hub.offer(*(define_tool(lambda: 1, name=f"tool{number}") for number in range(size)))
        client.get("/tools")
        with CaptureQueriesContext(connection) as queries:
            assert len(client.get("/tools").context["rows"]) == size + 2
        counts.append(len(queries))

    assert counts[0] == counts[1]
