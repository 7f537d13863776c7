import io
from contextlib import redirect_stderr
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from agents.models import Agent, Person
from approvals import editing, granting
from tests.approvals.dashboard.governed import apply, every_row, refund, rules
from tests.conftest import OPERATOR
from toolhub.calls.actions import pause
from toolhub.calls.models import Call, Payload
from toolhub.history import replay
from toolhub.history.backtest import Backtest, Change
from toolhub.policy.parsing import parse

SMALL = "name: small, tools: refund, when: args.amount < 50, effect: allow"
ANY = "name: any, effect: allow"
DAILY = "name: daily, effect: ask, limit: {window: 24h, sum: args.amount, over: 100}"


@pytest.fixture
def command(hub, tmp_path):
    """Gives the exit status, the standard output and the talk."""

    def run(text, action="backtest"):
        (file := tmp_path / "draft.yaml").write_text(text)
        out, err = io.StringIO(), io.StringIO()
        try:
            call_command("policy", action, str(file), stdout=out, stderr=err)
        except CommandError as error:
            return error.returncode, out.getvalue(), str(error)
        return 0, out.getvalue(), err.getvalue()

    return run


def counts(text, last=None):
    backtest = Backtest(parse(text))
    list(backtest.replay(replay.oldest_first(replay.latest(last))))
    return dict(backtest.counts)


def test_calls_that_a_person_said_no_to_come_first_and_no_row_changes(hub, command, capsys):
    rejected, edited, approved, large = (refund(hub, amount) for amount in (1, 2, 3, 500))
    hub.decide(rejected, "reject")
    hub.decide(large, "reject")
    hub.decide(approved)
    editing.edit(edited.id, {"order_id": "B", "amount": 70}, digest=edited.digest, by=hub.reviewer)
    before = every_row()
    status, out, _ = command(rules(SMALL))
    assert (status, every_row()) == (1, before)
    assert out.splitlines()[1:] == [
        f"  {rejected.id}  refund by agent, rejected by reviewer; let through by small",
        f"  {edited.id}  refund by agent, edited by reviewer; let through by small",
        "  2 in all",
        "",
        "Reviews saved: 3",
        "        3  refund: small",
        "Reviews added: 0",
        "Newly denied: 0",
        "No longer denied: 0",
        "Unchanged: 1",
        "Calls in all: 4",
    ]
    assert "4/4" in capsys.readouterr().err


def test_the_progress_bar_ends_before_the_report_begins(hub, tmp_path):
    refund(hub, 1)
    (file := tmp_path / "draft.yaml").write_text(rules(SMALL))

    with redirect_stderr(io.StringIO()) as screen:
        call_command("policy", "backtest", str(file), stdout=screen)

    assert "would let it through:\n  none\n" in screen.getvalue().partition("1/1")[2]


def test_each_change_is_counted_by_rule_and_tool(hub, command):
    apply(rules("name: old, tools: refund, when: args.amount > 900, effect: deny"))
    for amount in (1000, 5):
        refund(hub, amount)
    hub.submit("lookup")
    status, out, _ = command(
        rules(SMALL.replace("allow", "deny"), "name: look, tools: lookup, effect: ask")
    )
    assert status == 0
    assert " ".join(out.split()).endswith(
        "none Reviews saved: 0 Reviews added: 1 1 lookup: look Newly denied: 1 1 refund: small "
        "No longer denied: 1 1 refund: no rule (was old) Calls in all: 3"
    )


def test_an_empty_history_passes_and_a_bad_draft_is_refused_with_its_line(command):
    assert command(rules(SMALL))[0] == 0
    status, out, talk = command(rules(SMALL, "name: x, effect: maybe"))
    assert (status, out, "line 3" in talk) == (1, "", True)


def test_no_escape_reaches_the_terminal(hub, command):
    hub.decide(hub.submit(arguments={"order_id": "\x1b[2J"}, reason="\x1b[2J"), "reject")
    Person.objects.update(name="é\x1b[2J")
    out = command(rules(ANY))[1]
    assert ("\x1b" in out, r"rejected by é\x1b[2J" in out) == (False, True)


def test_the_policy_that_was_in_force_changes_nothing(hub, monkeypatch):
    monkeypatch.setattr(replay, "_CALLS_AT_ONCE", 2)
    cap = "name: cap, effect: deny, limit: {window: 1h, count: 6, per: all}"
    apply(text := rules(ANY, DAILY, cap))
    other = hub.add_agent("other")
    calls = [refund(hub, 60), refund(hub, 50), refund(hub, 10), refund(hub, 90, agent=other)]
    hub.decide(calls[1], "reject")
    calls += [refund(hub, amount) for amount in (30, 0.01, 1, 2)]
    assert " ".join(call.status for call in calls) == (
        "queued pending pending queued queued pending pending denied"
    )
    assert counts(text) == {Change.SAME: 8}
    assert counts(rules(ANY), last=3) == {Change.SAVED: 2, Change.UNDENIED: 1}


def test_a_limit_forgets_calls_that_left_its_window_or_that_it_denied(hub):
    old, *_ = (refund(hub, amount) for amount in (100, 90, 20, 10))
    Call.objects.filter(id=old.id).update(created_at=timezone.now() - timedelta(hours=25))
    assert counts(rules(ANY, DAILY.replace("ask", "deny"))) == {Change.SAVED: 3, Change.DENIED: 1}


def test_a_rejected_call_that_the_draft_would_have_run_counts_towards_limits(hub):
    hub.decide(refund(hub, 90), "reject")
    refund(hub, 20)
    assert counts(rules(ANY, DAILY)) == {Change.SAVED: 1, Change.TIGHTENED: 1}


def test_now_is_the_time_of_the_call_and_the_context_is_its_own(hub):
    call = refund(hub, 1, context={"env": "test"})
    Call.objects.update(created_at=call.created_at.replace(year=2020))
    when = "now.getFullYear() == 2020 && context.env == 'test'"
    assert counts(rules(f'name: then, when: "{when}", effect: allow')) == {Change.SAVED: 1}


@pytest.mark.parametrize(
    ("draft", "change"),
    [
        ("rules: []", {Change.SAME: 1, Change.GRANTED: 1}),
        (rules(ANY), {Change.SAVED: 1, Change.GRANT_UNNEEDED: 1}),
        (rules("name: new, effect: ask"), {Change.SAME: 1, Change.ADDED: 1}),
    ],
)
def test_a_call_that_a_grant_let_through_is_told_apart(hub, draft, change):
    hub.decide(refund(hub, 1), grant=granting.Terms(timedelta(hours=1), 5))
    assert refund(hub, 2).grant_id
    assert counts(draft) == change


def test_calls_that_no_rule_denied_or_that_were_erased_are_not_compared(hub):
    Payload.objects.filter(call=refund(hub, 1)).delete()
    pause.set_tool_enabled("refund", False, actor=OPERATOR)
    refund(hub, 2)
    assert counts(rules(ANY)) == {Change.ERASED: 1, Change.NOT_POLICY: 1}


def test_applying_warns_of_a_rule_with_too_few_reviewers(hub, command):
    hub.add_person("one", "reviewer", groups=["finance"])
    hub.add_person("two", "auditor", groups=["finance"])
    talk = command(rules("name: big, effect: ask, reviewers: finance, approvals: 2"), "apply")[2]
    assert "rule big asks for 2 approvals, but there is 1 active reviewer in finance" in talk


def asking(*terms):
    return rules(*(f"name: r{n}, effect: ask, {one}" for n, one in enumerate(terms)))


ESCALATING = "reviewers: a, escalate_after: 2h, escalate_to: b"


@pytest.fixture
def groups(hub):
    Person.objects.update(groups=["a", "b", "c"])


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (["approvals: 2"], ["approvals: 1"]),
        (["approvals: 3"], ["approvals: 2"]),
        (["approvals: 2"], []),
        (["reviewers: a"], ["reviewers: [a, b]"]),
        (["reviewers: a"], ["approvals: 1"]),
        (["approvals: 1"], ["allow_self_approval: true"]),
        (["reviewers: a"], [ESCALATING]),
        ([ESCALATING], [ESCALATING.replace("2h", "1h")]),
        ([ESCALATING], [ESCALATING.replace("to: b", "to: [b, c]")]),
        ([ESCALATING], ["reviewers: [a, b]"]),
        (["reviewers: a", "reviewers: b"], ["reviewers: a"]),
        (["limit: {window: 1h, count: 0}"], ["approvals: 1"]),
    ],
    ids=str,
)
def test_each_way_to_change_who_must_approve_is_told_in_both_directions(hub, groups, strict, loose):
    strict, loose = asking(*strict), asking(*loose) if loose else "rules: []"
    for text in strict, loose:
        apply(text)
        refund(hub, 1)

    assert counts(loose) == {Change.LOOSENED: 1, Change.SAME: 1}
    assert counts(strict) == {Change.SAME: 1, Change.TIGHTENED: 1}


@pytest.mark.parametrize(
    ("draft", "change"),
    [
        (["approvals: 1", "reviewers: [b, a], approvals: 2"], Change.SAME),
        (["reviewers: [a, b], approvals: 2, escalate_after: 1h, escalate_to: a"], Change.SAME),
        (["reviewers: [a, c], approvals: 3"], Change.LOOSENED),
        (["reviewers: a", "reviewers: b"], Change.LOOSENED),  # One person can be in both.
    ],
)
def test_a_draft_is_judged_by_who_could_approve_and_not_by_its_wording(hub, groups, draft, change):
    apply(asking("reviewers: [a, b], approvals: 2"))
    refund(hub, 1)
    assert counts(asking(*draft)) == {change: 1}


def test_the_command_and_the_page_say_how_a_review_is_loosened(hub, groups, command, sign_in):
    apply(asking("reviewers: a, approvals: 2"))
    refund(hub, 1)
    draft = asking("reviewers: [a, b]")

    status, out, _ = command(draft)
    page = sign_in("admin").post("/policy", {"action": "backtest", "text": draft}).text

    assert status == 0 and "makes 1 call easier to approve" in page
    assert "Reviews loosened: 1" in out and "Reviews loosened</span> <strong>1<" in page
    for said in out, page:
        assert "eeded 2 approvals from a" in said
        assert "ould need a grant, or 1 approval from a or b" in said


def test_a_grant_for_ones_own_agent_no_longer_serves_without_self_approval(hub):
    Agent.objects.update(owner=hub.reviewer)
    hub.agent.refresh_from_db()
    apply(text := asking("allow_self_approval: true"))
    hub.decide(refund(hub, 1), grant=granting.Terms(timedelta(hours=1), 5))
    assert refund(hub, 2).grant_id

    assert counts(text) == {Change.SAME: 1, Change.GRANTED: 1}
    assert counts(asking("approvals: 1")) == {Change.TIGHTENED: 1, Change.ADDED: 1}


@pytest.mark.parametrize("action", ["apply", "backtest"])
def test_a_name_or_pattern_that_fits_no_agent_gets_a_warning(hub, command, action):
    hub.add_agent("Support-EU")
    draft = asking("agents: [agnet, AGENT, support-*, sales-*, dashboard]")

    assert [line.partition("r0, ")[2] for line in command(draft, action)[2].splitlines()[:3]] == [
        "'agnet' fits no agent (did you mean agent?)",
        "'sales-*' fits no agent",
        *([""] if action == "apply" else []),
    ]
