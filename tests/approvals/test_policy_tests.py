"""`toolhub policy test`, which checks a policy against cases with no installation."""

import json
import os
import subprocess
import sys

import pytest

from approvals import policy_tests
from tests.rig.stack import ROOT
from toolhub.calls.models import Kind
from toolhub.policy import file_schemas

POLICY = """\
rules:
  - {name: small, tools: refund, when: args.amount <= 50, effect: allow}
  - {name: huge, tools: refund, when: args.amount > 1000, effect: deny}
  - {name: trial, tools: refund, when: args.amount == 60, effect: allow, shadow: true}
"""


def case(name, expect, amount=10, **more):
    return {"name": name, "tool": "refund", "args": {"amount": amount}, "expect": expect, **more}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the command's exit code, or its error, and the lines that it printed."""
    monkeypatch.chdir(tmp_path)

    def test(policy, cases, *options):
        (tmp_path / "policy.yaml").write_text(policy)
        lines = "".join(f"  - {json.dumps(one)}\n" for one in cases)
        (tmp_path / "cases.yaml").write_text(f"cases:\n{lines}")
        try:
            policy_tests.main(["test", "policy.yaml", "cases.yaml", *options])
        except SystemExit as stop:
            return stop.code, "".join(capsys.readouterr()).splitlines()
        return 0, "".join(capsys.readouterr()).splitlines()

    return test


def test_each_failing_case_is_named_with_its_reasons_and_so_is_each_rule_not_reached(run):
    cases = [case("fine", "allow"), case("too \x1b much", "allow", 60), case("low", "deny", 5)]

    assert run(POLICY, cases) == (
        1,
        [
            "FAILED too \\x1b much (cases.yaml, line 3)",
            "  Expected allow, but the verdict is ask.",
            "  No rule decides it, so it needs approval.",
            "FAILED low (cases.yaml, line 4)",
            "  Expected deny, but the verdict is allow.",
            "  The rule small allows it, as args.amount <= 50.",
            "No case reaches the rule huge (policy.yaml, line 3)",
            "1 of 3 cases passed, and 2 of 3 rules took effect in some case.",
        ],
    )


def test_a_quoted_number_is_pointed_out_when_a_condition_trips_on_it(run):
    _, lines = run(POLICY, [case("quoted", "allow", "12.50")])

    assert "  args.amount is text here. If it is a number, write it without quotes." in lines


def test_a_rule_that_is_not_reached_fails_only_a_strict_test(run):
    some = [case("a", "allow"), case("b", "ask", 60)]

    assert run(POLICY, some)[0] == 0
    assert run(POLICY, some, "--strict")[0] == 1
    assert run(POLICY, [*some, case("c", "deny", 2000)], "--strict")[0] == 0


def test_a_faulty_or_missing_file_is_named(run):
    assert run("rules:\n  - name: a", [])[0].startswith("policy.yaml, line 2: this rule has no")
    assert run(POLICY, [case("a", "run")])[0].startswith("cases.yaml, line 2: expect: 'run'")
    assert run(POLICY, [case("a", "allow")], "more.yaml")[0].startswith("more.yaml cannot be read")


def test_a_case_gives_its_facts_earlier_calls_agent_and_time(run):
    policy = """\
rules:
  - name: within-total
    facts: {order: {tool: lookup}}
    when: args.amount <= facts.order.total
    effect: allow
  - {name: after-the-web, agents: web-*, effect: deny, when: 'earlier.exists(c, c.tool == "get")'}
  - {name: old, effect: deny, when: now.getFullYear() < 2000}
"""
    known = {"facts": {"order": {"total": 10}}}
    cases = [
        case("known", "allow", **known),
        case("as text", "allow", facts={"order": '{"total": 10}'}),
        case("above", "ask", 11, **known),
        case("misspelt", "ask", facts={"ordr": {"total": 10}}),
        case("fetched", "deny", agent="WEB-1", earlier=[{"tool": "get"}], **known),
        case("first", "allow", agent="web-1", context={"conversation_id": "c"}, **known),
        case("no conversation", "deny", agent="web-1", **known),
        case("long ago", "deny", now="1999-01-01", **known),
    ]

    code, (_, warning) = run(policy, cases, "--strict")

    assert code == 0
    assert warning.endswith("line 5: no rule has a fact named 'ordr' (did you mean order?)")


def test_cases_get_the_verdicts_that_the_same_calls_really_get(hub, run):
    limit = "{window: 1h, sum: args.amount, over: 100, per: args.order_id}"
    policy = f"{POLICY}  - {{name: total, tools: refund, effect: deny, limit: {limit}}}\n"
    hub.apply(policy)
    cases, earlier = [], []
    for order, amount in [("A", 2000), ("A", 60), ("B", 50), ("A", 41), ("A", 40), ("A", 0.01)]:
        args = {"order_id": order, "amount": amount}
        call = hub.submit("refund", args)
        cases.append(case(order, call.read(Kind.VERDICT)["effect"], args=args, earlier=earlier))
        earlier = [*earlier, {"tool": "refund", "arguments": args, "status": call.status}]

    assert [one["expect"] for one in cases] == ["deny", "ask", "allow", "deny", "allow", "deny"]
    assert run(policy, cases, "--strict")[0] == 0


def test_the_command_loads_no_django_and_makes_no_home(run, tmp_path):
    run(POLICY, [case("fine", "allow")])
    code = "import sys, toolhub.cli; toolhub.cli.main(); assert 'django' not in sys.modules"
    env = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "TOOLHUB_DATABASE_URL": "nonsense"}

    done = subprocess.run(
        [sys.executable, "-c", code, "policy", "test", "policy.yaml", "cases.yaml"],
        env={**os.environ, **env, "TOOLHUB_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(one.name for one in tmp_path.iterdir()) == ["cases.yaml", "policy.yaml"]


def test_each_schema_can_be_printed(capsys):
    for name, schema in [("policy", file_schemas.POLICY), ("cases", file_schemas.CASES)]:
        policy_tests.main(["schema", name])

        assert json.loads(capsys.readouterr().out) == schema
