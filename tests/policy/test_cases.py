"""Reading a file of cases."""

from datetime import UTC, datetime

import pytest

from toolhub.calls.status import Status
from toolhub.policy import cases, file_schemas
from toolhub.policy.errors import PolicyError
from toolhub.tools import jsontext

START = "cases:\n  - name: one\n    tool: refund\n    expect: allow\n"


def call_with(line):
    [case] = cases.parse(f"{START}    {line}\n")
    return case.call


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[20, -3, 20.0, .5, 1e3, 1_000]", [20, -3, 20.0, 0.5, 1000.0, 1000]),
        ("9007199254740993", 9007199254740993),
        ("['20', !!str 20, ' a ', '', \"null\"]", ["20", "20", " a ", "", "null"]),
        ("[true, False, null, ~]", [True, False, None, None]),
        ("[no, 007, 2026-03-14, '12:30', 1.2.3]", ["no", "007", "2026-03-14", "12:30", "1.2.3"]),
        ("{1: {}, Case: []}", {"1": {}, "Case": []}),
    ],
)
def test_a_value_is_read_as_the_json_that_it_looks_like(written, value):
    assert jsontext.same(call_with(f"args: {{x: {written}}}").args, {"x": value})


@pytest.mark.parametrize(
    "written", ["2026-03-14T09:30:00Z", "2026-03-14 10:30:00+01:00", "'2026-03-14 09:30'"]
)
def test_a_time_is_in_utc_unless_it_has_an_offset(written):
    assert call_with(f"now: {written}").now == datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


def test_a_case_can_take_its_other_keys_from_an_earlier_one():
    first, second = cases.parse(
        "cases:\n"
        "  - &base {name: a, tool: refund, args: &args {id: A, amount: 1}, expect: allow}\n"
        "  - {name: b, <<: *base, args: {<<: *args, amount: 900}}\n"
    )

    assert (second.name, second.expect, second.call.tool) == ("b", "allow", "refund")
    assert (first.call.args["amount"], second.call.args) == (1, {"id": "A", "amount": 900})


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("arguments: {a: 1}", "unknown key 'arguments'"),
        ("args: [1]", "expected `key: value` pairs"),
        ("args: {a: 1, a: 2}", "duplicate key 'a'"),
        ("args: {a: 1,200}", "write numbers without commas"),
        ("args: {a:1}", "put a space after a colon"),
        ("args: {a: .nan}", "no call can hold"),
        ("args: {a: 1e999}", "no call can hold"),
        ("args: {[a]: 1}", "a key must be text"),
        ("args: {<<: 1}", "the alias of a mapping"),
        ("args: {a: " + "[" * 80 + "]" * 80 + "}", "nested more deeply"),
        ("now: 03/04/2026", "is not a time"),
        ("earlier: fetch_page", "expected a list"),
        ("earlier: [{status: failed}]", "add `tool:`"),
        ("earlier: [{tool: a, status: done}]", "'done' is not one of"),
        ("expect: deny", "duplicate key expect"),
    ],
)
def test_a_faulty_case_is_refused_with_its_line(line, problem):
    with pytest.raises(PolicyError, match=r"^line 5: ") as refusal:
        call_with(line)

    assert problem in refusal.value.message


@pytest.mark.parametrize("text", ["", "cases:", "- name: a", "rules: []", "cases: [{name: a}]"])
def test_a_file_without_whole_cases_is_refused(text):
    with pytest.raises(PolicyError, match=r"^line 1: "):
        cases.parse(text)


def test_an_earlier_call_can_have_any_status_of_a_real_one():
    assert set(file_schemas.STATUSES) == set(Status)
