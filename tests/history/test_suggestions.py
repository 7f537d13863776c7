"""Rules are suggested from people's own decisions, and let through nothing that one objected to."""

import io
import itertools
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from django.core.management import call_command
from pydantic import SecretStr

from approvals import editing, granting
from approvals.dashboard.overview import pages
from tests.approvals.dashboard.governed import member
from tests.calls.caller_runs.conftest import Caller
from tests.conftest import OPERATOR
from toolhub import Ask, define_tool
from toolhub.calls.models import Call, PolicyVersion
from toolhub.calls.review.decision_channels import Channel, Via
from toolhub.history import erasure
from toolhub.history.suggestions import decisions, learning, report
from toolhub.history.suggestions.conditions import values_of
from toolhub.history.suggestions.decisions import Example
from toolhub.history.suggestions.report import Suggestions
from toolhub.policy.parsing import parse
from toolhub.policy.variables import Variables

_orders = itertools.count()
SMALL = "args.amount >= 0 && args.amount <= 40"


@pytest.fixture
def few(monkeypatch):
    """Let four approvals in each half be enough, since each call costs time."""
    for module in decisions, learning, report:
        monkeypatch.setattr(module, "ENOUGH", 4)


def refund(hub, amount):
    return hub.submit(arguments={"order_id": f"A-{next(_orders)}", "amount": amount})


def history(hub, rounds=2, **details):
    for amount in [10, 90, 20, 30, 40] * rounds:
        hub.decide(refund(hub, amount), "approve" if amount <= 40 else "reject", **details)


def suggested(calls=None):
    """Return the conditions, and the comments as one line."""
    text = Suggestions(Call.objects.all() if calls is None else calls).text
    comments = [line.strip(" #") for line in text.splitlines() if line.lstrip().startswith("#")]
    return [rule.when for rule in parse(text).rules], " ".join(comments)


def test_the_command_prints_a_shadow_rule_once_the_history_is_long_enough(hub):
    history(hub, 7)
    assert suggested() == ([], "Too few approvals for refund: a rule needs 30.")
    history(hub, 1)
    call_command("policy", "suggest", stdout=(out := io.StringIO()))

    [rule] = parse(out.getvalue()).rules
    assert (rule.tools, rule.agents, rule.when) == (("refund",), ("agent",), SMALL)
    assert rule.effect == "allow" and rule.shadow
    for evidence in (
        "from 16 approved",
        "it fits 16",
        "8 rejected",
        "at most 17.1%",
        "args.order_id",
    ):
        assert evidence in suggested()[1]
    assert not PolicyVersion.objects.exists()

    hub.apply(out.getvalue())
    assert suggested()[0] == []
    assert "32 covered by an allow rule" in suggested()[1]


@pytest.mark.parametrize("how", ["reject", "edit"])
def test_an_objection_among_the_newer_calls_withdraws_the_rule(hub, few, how):
    history(hub)
    call = refund(hub, 35)
    if how == "edit":
        editing.edit(call.id, {"order_id": "B", "amount": 900}, digest=call.digest, by=hub.reviewer)
    else:
        hub.decide(call, "reject")
    assert suggested() == (
        [],
        "For refund, a rule was dropped, as it fits a call that a person objected to.",
    )


def test_an_objection_older_than_the_approvals_that_are_read_still_counts(hub, few, monkeypatch):
    hub.decide(refund(hub, 25), "reject")
    history(hub, 3)
    monkeypatch.setattr(decisions, "MOST_READ", 8)
    assert suggested()[0] == []


def test_objections_that_were_not_read_are_admitted(hub, few, monkeypatch):
    for _ in range(7):
        hub.decide(refund(hub, 500), "reject")
    history(hub)
    monkeypatch.setattr(decisions, "MOST_READ", 8)
    assert "Backtest it out of shadow" in suggested()[1]


def test_a_rule_for_a_tool_that_callers_run_always_names_its_agents(hub, few, monkeypatch):
    monkeypatch.setattr(learning, "MOST_CHOICES", 1)
    callers = [Caller(hub, hub.add_agent(name)) for name in ("ann", "bob")]
    for number, caller in enumerate(callers * 8):
        caller.approved(arguments={"amount": 20, "note": str(number)})

    rules = parse(Suggestions(Call.objects.all()).text).rules

    assert sorted(rule.agents for rule in rules) == [("ann",), ("bob",)]


def test_bulk_approvals_are_no_evidence(hub, few):
    history(hub, via=Via(Channel.BULK))
    assert suggested()[0] == []
    assert "8 approved in bulk" in suggested()[1]


def test_calls_under_a_grant_are_no_evidence(hub, few):
    hub.decide(refund(hub, 10), grant=granting.Terms(timedelta(hours=1), 20))
    assert all(refund(hub, amount).grant_id for amount in [10, 20] * 4)
    assert suggested()[0] == []


def test_one_call_that_is_approved_again_and_again_counts_once(hub, few):
    for _ in range(8):
        hub.decide(hub.submit())
    assert suggested()[0] == []
    assert "7 repeated on the same day" in suggested()[1]


def test_one_approval_of_two_is_no_evidence(hub, few):
    hub.apply([{"name": "two", "effect": "ask", "approvals": 2}])
    history(hub)
    assert "8 not fully approved" in suggested()[1]


def test_an_ask_rule_that_would_still_hold_the_calls_is_named(hub, few):
    hub.apply([{"name": "allow-refund", "when": "args.amount > 25", "effect": "ask"}])
    history(hub)
    assert suggested()[0] == [SMALL]
    assert "The rule allow-refund asks for approval of 4 of these calls" in suggested()[1]
    assert "name: allow-refund-2" in Suggestions(Call.objects.all()).text


def test_nothing_is_suggested_for_calls_that_no_allow_rule_could_release(hub, few):
    history(hub)
    hub.apply([{"name": "never", "effect": "deny"}])
    assert "8 denied by the policy now" in suggested()[1]
    hub.apply([])

    @define_tool(check_permissions=lambda args, ctx: Ask("Always."))
    def wire(amount: int) -> None:
        """Send money."""

    hub.offer(wire)
    for amount in range(8, 0, -1):
        hub.decide(hub.submit("wire", {"amount": amount}))
    assert suggested()[0] == [SMALL]
    assert "8 held by the tool itself" in suggested()[1]


def test_only_approvals_after_an_erased_objection_count(hub, few):
    history(hub)
    erasure.erase_call(hub.decide(refund(hub, 35), "reject").id, actor=OPERATOR)
    assert suggested()[0] == []
    history(hub)
    assert suggested()[0] == [SMALL]
    assert "could not be checked against 1 rejected or edited call" in suggested()[1]


def test_only_the_given_calls_are_read(hub, few):
    history(hub)
    assert suggested(Call.objects.exclude(agent=hub.agent)) == (
        [],
        "Too few approvals: a rule needs 8.",
    )


def test_the_page_shows_an_agents_text_as_text_and_no_secret(hub, few, monkeypatch):
    @define_tool
    def pay(amount: Decimal, label: str, pin: SecretStr) -> None:
        """Pay."""

    hub.offer(pay)
    for amount in "40", "10.50", "20", "30", "39.99", "11", "21", "31":
        hub.decide(hub.submit("pay", {"amount": amount, "label": '<b>" || true', "pin": "s3cret"}))
    assert suggested()[0] == [SMALL + ' && args.label == "<b>\\" || true"']

    reviewer = member(hub, "reader")
    page = reviewer.get("/quality").text
    assert "&lt;b&gt;" in page and "<b>" not in page and "s3cret" not in page
    monkeypatch.setattr(pages, "SUGGEST_UNASKED", 7)
    assert "allow-pay" not in reviewer.get("/quality").text
    assert "allow-pay" in reviewer.get("/quality?suggest=1").text


def variables(args, agent="agent"):
    return Variables("tool", agent, args, {}, datetime(2026, 1, 1, tzinfo=UTC), {})


def example(args, is_approved=True):
    return Example(values_of(variables(args)), date(2026, 1, 1), is_approved)


def learnt(examples):
    texts = [report._as_yaml("rule", "tool", one) for one in learning.learn(examples)]
    return [parse(f"rules:\n{text}").rules[0].when for text in texts]


def test_two_arguments_are_combined_and_a_second_rule_covers_the_rest():
    examples = [
        example({"env": env, "body": {"rows": rows}}, env != "live" or rows <= 20)
        for env in ("live", "test", "dev")
        for rows in range(1, 61)
    ]
    assert learnt(examples) == [
        'args.env in ["dev", "test"] && args.body.rows >= 0 && args.body.rows <= 60',
        'args.body.rows >= 0 && args.body.rows <= 20 && args.env == "live"',
    ]


def test_a_rule_stays_within_what_people_saw_and_names_no_id():
    examples = [example({"amount": n + 0.37, "env": "test", "userId": "u1"}) for n in range(50)]
    assert learnt(examples) == ['args.amount >= 0 && args.amount <= 49 && args.env == "test"']


def test_a_domain_is_allowed_only_for_a_single_address():
    examples = [example({"to": f"p{n}@example.com"}) for n in range(20)]
    [conditions] = learning.learn([*examples, example({"to": "p@example.org"}, False)])
    policy = parse(f"rules:\n{report._as_yaml('rule', 'tool', conditions)}")
    assert policy.match(variables({"to": "new@example.com"}))
    for other in "a@example.org,b@example.com", "a@example.com.org", "a@exampleXcom":
        assert not policy.match(variables({"to": other}))


@pytest.mark.parametrize("seed", range(25))
def test_a_printed_rule_fits_just_the_calls_that_it_was_learnt_for(seed):
    chance = random.Random(seed)
    texts = [
        '"',
        "'",
        "\\",
        "a\nb",
        "x: y #z",
        "\u202e",
        "é😀",
        "// c",
        " ",
        "",
        "1.0",
        "a.0",
        "in",
    ]
    pools = [[*chance.sample(texts, 2), True, None], [-1e-7, 0, 1, 2.5, 125, 1e21, "1", [1]]]
    names = dict(zip(chance.sample(texts, 2), pools, strict=True))
    calls = [{name: chance.choice(pool) for name, pool in names.items()} for _ in range(200)]
    refused = chance.choice(list(names)), chance.choice(calls)
    examples = [
        example(one, repr(one[refused[0]]) != repr(refused[1][refused[0]])) for one in calls
    ]

    for conditions in learning.learn(examples):
        text = report._as_yaml("rule", "tool", conditions)
        policy = parse(
            f"rules:\n{report._comments(list(report._cautions(conditions, examples)))}{text}"
        )
        for args, one in zip(calls, examples, strict=True):
            is_allowed = any(match.applies for match in policy.match(variables(args)))
            assert is_allowed == learning.fits(conditions, one), (text, args)
            assert one.is_approved or not is_allowed


def test_the_bound_is_the_rate_at_which_so_many_clean_calls_become_unlikely():
    assert (1 - report.error_bound(300, 1)) ** 300 == pytest.approx(0.05)
    assert (1 - report.error_bound(300, 10)) ** 300 == pytest.approx(0.005)
