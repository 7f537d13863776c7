"""Who sees and decides a team's calls, and what a change of team does to them."""

import random
from collections import Counter
from datetime import timedelta
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agents.identity import access, agent_actions, person_actions
from agents.models import Agent
from agents.runs import actions as runs
from agents.runs import turns
from agents.runs.messages import Reply
from agents.runs.sweep import submit_replies
from approvals import editing, policy_trial, reviewer_shortages
from approvals.dashboard.overview import periods
from approvals.dashboard.overview.activity import Activity
from approvals.eligibility import bar_to_settling, queue_of
from approvals.figures import summing
from approvals.granting import Terms
from approvals.models import Sum
from tests.conftest import OPERATOR
from toolhub import define_agent, define_tool
from toolhub.audit.models import Event
from toolhub.calls import policies, sweep
from toolhub.calls.actions import preview_tools, unknown_outcomes
from toolhub.calls.models import Call, Grant
from toolhub.calls.refusals import Forbidden, NotFound
from toolhub.calls.status import Status
from toolhub.history.backtest import Change
from toolhub.history.filters import Filters
from toolhub.history.search import Search
from toolhub.ops.doctor import people as doctor
from toolhub.policy.parsing import load
from toolhub.verification.record import examine

LARGE = {"name": "large", "when": "args.amount > 100", "effect": "ask", "tools": ["refund"]}
ASKS_FINANCE = LARGE | {"reviewers": ["finance"]}


@pytest.fixture
def people(hub):
    """Gives a reviewer in each group. The agent is the team support's."""
    groups = "support", "finance", "sales"
    found = {name: hub.add_person(name, "reviewer", groups=[name]) for name in groups}
    move(hub.agent, "support")
    return SimpleNamespace(**found)


def move(agent, team):
    agent_actions.set_team(agent, team, actor=OPERATOR)


def refund(hub, amount=10, order="A-1"):
    return hub.submit(arguments={"order_id": order, "amount": amount})


def browser_of(person):
    (client := Client()).force_login(person)
    return client


def sees(person, call):
    return access.visible_calls(person).filter(id=call.id).exists()


@pytest.mark.parametrize("rules", [[], [LARGE]], ids=["the tool", "a rule"])
def test_whatever_names_no_reviewers_asks_the_team(hub, people, rules):
    hub.apply(rules)
    call = refund(hub, 500)
    auditor = hub.add_person("auditor", "auditor", "reviewer")

    reply = hub.api(hub.agent).get(f"/api/v1/calls/{call.id}").json()
    assert [one["reviewers"] for one in reply["requirements"]] == [["support"]]
    assert (list(queue_of(people.support)), list(queue_of(auditor))) == ([call], [])
    with pytest.raises(NotFound):
        hub.decide(call, by=people.sales)
    with pytest.raises(NotFound):
        editing.edit(call.id, {"order_id": "B"}, digest=call.digest, by=hub.reviewer)
    with pytest.raises(Forbidden, match="Only a reviewer in support"):
        hub.decide(call, by=auditor)
    assert hub.run(hub.decide(call, by=people.support)).status == "succeeded"


def test_a_page_works_out_what_its_reader_sees_once_and_the_next_page_afresh(hub, people):
    move(hub.add_agent("other"), "sales")
    call, browser = refund(hub), browser_of(people.support)
    with CaptureQueriesContext(connection) as queries:
        assert str(call.id) in browser.get("/").text
    assert sum("min(asked)" in one["sql"] for one in queries) == 1
    move(hub.agent, "sales")
    assert str(call.id) not in browser.get("/").text


def test_an_empty_team_opens_nothing(hub, people):
    move(hub.agent, "nobody-here")
    call = refund(hub)

    assert not any(sees(person, call) for person in [hub.reviewer, *vars(people).values()])
    assert reviewer_shortages.stuck_ids() == [call.id]
    assert [one.text for one in doctor.teams() if one.level == "warn"] == [
        "No reviewer is in the group nobody-here, so nobody can decide a call that asks this team. "
        "Run `toolhub user change NAME --group nobody-here`."
    ]


def test_a_policy_is_checked_against_each_team_that_it_would_ask(hub, people):
    refund(hub, 500)
    move(hub.add_agent("reader", "lookup"), "sales")
    hub.apply([LARGE | {"approvals": 2}])

    assert list(reviewer_shortages.understaffed(policies.in_force().policy)) == [
        "line 1: rule large asks for 2 approvals, but there is 1 active reviewer in support"
    ]
    draft = load("rules: [{name: all, effect: ask, reviewers: [sales]}]")
    assert policy_trial.backtest_recent(draft).backtest.counts[Change.LOOSENED] == 1


def test_an_asked_group_sees_the_call_and_its_facts_but_not_its_batch_or_run(hub, people):
    @define_tool(read_only=True)
    def lookup(order_id: str) -> dict:
        return {"note": f"note {order_id[-1]} of two", "next": "ORD-1"}

    fact = {"order": {"tool": "lookup", "arguments": {"order_id": "args.order_id"}}}
    hub.offer(lookup, define_agent("helper", "test", tools=["*"]))
    hub.apply(
        [ASKS_FINANCE | {"facts": fact, "when": "args.amount > 100 && facts.order.next != ''"}]
    )
    read, other = (hub.run(hub.submit("lookup", {"order_id": one})) for one in ("ORD-1", "ORD-2"))
    run, _ = runs.start(hub.agent, "helper", "The user's words.", reason="", context={}, key=None)
    asked = [
        {"id": "1", "tool": "refund", "arguments": '{"order_id": "ORD-1", "amount": 500}'},
        {"id": "2", "tool": "refund", "arguments": '{"order_id": "SIBLING"}'},
    ]
    said = {"message": {}, "model": "m", "text": "", "finish_reason": "tool_call"}
    reply = Reply(**said, calls=asked, input_tokens=1, output_tokens=1)
    turns._record(turns._claim(run.id, hub.worker, 8)[0], reply, OPERATOR)
    submit_replies()
    call, sibling = run.calls.order_by("id")
    private = ["SIBLING", "s words.", "note 2 of two", str(run.id), f"/calls/{read.id}"]
    pages = [f"/calls/{one.id}" for one in (read, other, sibling)]
    pages += [f"/runs/{run.id}", f"/live/calls/{call.id}/batch"]
    routes = [f"/api/v1/batches/{call.batch_id}", f"/api/v1/runs/{run.id}"]

    for person, status in (people.support, 200), (people.finance, 404):
        browser, api = browser_of(person), hub.api(person)
        text = browser.get(call.get_absolute_url()).text
        assert "note 1 of two" in text
        assert "not yours to see" not in text
        assert [one for one in private if one in text] == (private if status == 200 else [])
        assert {browser.get(path).status_code for path in pages} == {status}
        assert {api.get(path).status_code for path in routes} == {status}
    listed = hub.api(people.finance).get(f"/api/v1/calls?run={run.id}").json()["results"]
    assert [one["id"] for one in listed] == [str(call.id)]
    with pytest.raises(Forbidden):
        hub.decide(call, by=people.support)
    assert sees(people.finance, hub.run(hub.decide(call, by=people.finance)))


def test_a_preview_by_another_tool_is_seen_with_its_call_only(hub, people):
    hub.apply([ASKS_FINANCE])
    preview_tools.set_preview("refund", "lookup", actor=OPERATOR)
    path = f"/api/v1/calls/{hub.run(refund(hub, 500)).id}"

    assert hub.api(people.finance).get(path).json()["preview"]["before"] == {"order_id": "A-1"}
    assert hub.api(people.sales).get(path).status_code == 404
    assert hub.api(people.sales).get("/api/v1/calls").json()["results"] == []


def test_a_group_sees_a_call_only_once_it_is_escalated_to_them(hub, people):
    hub.apply([LARGE | {"escalate_after": "1h", "escalate_to": ["finance"]}])
    call = refund(hub, 500)
    assert not sees(people.finance, call)

    then = timezone.now() - timedelta(hours=1)
    Call.objects.update(held_at=then, escalates_at=then)
    sweep.escalate()

    assert hub.get(call).audiences == {"support", "finance"}
    assert list(queue_of(people.finance)) == [call]


def test_a_group_that_is_no_longer_asked_keeps_sight_only_of_what_people_acted_on(hub, people):
    hub.apply([ASKS_FINANCE])
    untouched, edited = refund(hub, 500), refund(hub, 600)
    editing.edit(edited.id, {"order_id": "A-1"}, digest=edited.digest, by=people.finance)
    hub.apply([])

    assert hub.get(edited).audiences == {"support"}
    assert list(access.visible_calls(people.finance)) == [edited]
    assert sees(people.support, untouched)


def test_leaving_the_group_ends_sight_and_approvals(hub, people):
    call = hub.decide(refund(hub), by=people.support)
    leaver = people.support
    person_actions.change_person(leaver, roles=leaver.roles, groups=[], email="", actor=OPERATOR)

    assert (hub.run(call).status, sees(leaver, call)) == ("pending", False)


def test_a_new_team_takes_over_past_and_waiting_calls_on_the_record(hub, people):
    hub.apply([ASKS_FINANCE])
    terms = Terms(timedelta(hours=1), 5, ["order_id"])
    done = hub.run(hub.decide(refund(hub), by=people.support, grant=terms))
    granted, pending = refund(hub), refund(hub, order="B")
    approved = hub.decide(refund(hub, order="C"), by=people.support)
    lost = hub.lose(hub.decide(refund(hub, order="D"), by=people.support))
    by_finance = hub.decide(refund(hub, 500, "E"), by=people.finance, grant=terms)

    move(hub.agent, "sales")

    assert list(queue_of(people.sales).order_by("id")) == [granted, pending, approved]
    assert (hub.get(by_finance).status, sees(people.sales, done)) == ("queued", True)
    assert not access.visible_calls(people.support).exists()
    assert [one.state for one in Grant.objects.order_by("id")] == ["revoked", "active"]
    assert bar_to_settling(hub.get(lost), people.sales) is None
    change = Event.objects.filter(kind="agent_changed").latest("id").data
    assert change == {"agent": "agent", "team": "sales", "earlier_team": "support"}
    assert Event.objects.filter(kind="team_changed").count() == 3
    assert examine([], lambda *_: None).first_break == ""

    move(hub.agent, "")
    assert (hub.get(pending).audiences, sees(hub.reviewer, done)) == ({""}, True)


def test_a_call_that_missed_the_change_is_judged_again_before_anything_else(hub, people):
    approved = hub.decide(refund(hub), by=people.support)
    move(Agent.objects.get(), "sales")
    assert hub.decide(hub.get(approved), by=people.sales).status == "queued"
    Agent.objects.update(team="finance")  # The change was cut short.
    decided, swept = refund(hub, order="B"), refund(hub, order="C")  # These read the old team.

    assert hub.run(approved).status == "pending"
    assert hub.decide(decided, by=people.finance).status == "queued"
    assert sweep.follow_policy() == 1
    assert list(queue_of(people.finance).order_by("id")) == [approved, swept]


def test_a_team_adds_no_query_to_a_call(hub, people):
    def queries(order):
        with CaptureQueriesContext(connection) as made:
            hub.run(hub.decide(refund(hub, order=order), by=people.support))
        return len(made)

    queries("first")
    with_a_team = queries("second")
    move(hub.agent, "")
    assert queries("third") == with_a_team


def test_figures_are_withheld_from_those_who_lose_calls_until_they_have_moved(hub, people):
    hub.run(hub.submit("lookup"))
    summing.catch_up()
    assert "by 1 agent" in browser_of(people.support).get("/overview").text

    move(hub.agent, "sales")
    text = browser_of(people.support).get("/overview").text
    assert ("by 1 agent" in text, "still being added up" in text) == (False, True)

    summing.keep_up()
    assert "by 1 agent" in browser_of(people.sales).get("/overview").text
    assert "lookup" not in browser_of(people.support).get("/overview").text


def test_every_reader_agrees_with_the_rule_after_random_steps(hub, people):
    chance, teams = random.Random(4), ["", "support", "sales", "finance"]
    agents = [hub.agent, hub.add_agent("second"), hub.add_agent("third")]
    everyone = hub.add_person("everyone", "reviewer", groups=teams[1:])
    hub.apply([ASKS_FINANCE])
    large, lost = set(), []
    for number in range(50):
        agent, amount = chance.choice(agents), chance.choice([10, 500])
        call = hub.submit(arguments={"order_id": str(number), "amount": amount}, agent=agent)
        large |= {call.id} if amount > 100 else set()
        if (step := chance.choice(["wait", "reject", "run", "lose"])) != "wait":
            hub.decide(call, "reject" if step == "reject" else "approve", by=everyone)
        if step == "run":
            hub.run(call)
        elif step == "lose":
            lost.append(hub.lose(call))
        if lost and chance.random() < 0.3:
            unknown_outcomes.settle(lost.pop(0).id, took_effect=True, note="Seen.", actor=OPERATOR)
        if chance.random() < 0.3:
            move(chance.choice(agents), chance.choice(teams))
        if chance.random() < 0.5:
            summing.sum_up(batch=4)
    for agent, team in zip(agents, teams, strict=False):
        move(agent, team)
    summing.catch_up()

    calls = list(Call.objects.select_related("agent").order_by("-id"))
    period = periods.period("7d", timezone.now(), timezone.get_default_timezone())
    for person in [hub.reviewer, everyone, *vars(people).values()]:
        wanted = [
            call
            for call in calls
            if call.agent.team in ["", *person.groups]
            or (call.id in large and "finance" in person.groups)
        ]
        assert list(access.visible_calls(person).order_by("-id")) == wanted
        assert list(access.visible_calls(person, latest=5).order_by("-id")[:3]) == wanted[:3]
        assert [call for call in calls if access.sees_call(person, call)] == wanted
        for filters in Filters(), Filters(tool="refund"), Filters(q="refund"):
            page, total = Search(filters, within=access.scope(person)).counted_page()
            assert (page.calls, total.number) == (wanted, len(wanted))
        counts = Activity(period, person).all.counts
        assert +Counter({one: counts[one] for one in Status}) == Counter(c.status for c in wanted)

    def sums():
        rows = Sum.objects.values_list("dimension", "span", "start", "name", "seen_by", "counts")
        return {row[:-1]: row[-1] for row in rows if row[-1]}

    moved = sums()
    Sum.objects.all().delete()
    Call.objects.update(summed_as="")
    summing.catch_up()
    assert moved == sums()


def test_an_upgrade_notes_the_groups_that_stored_calls_asked(hub, people):
    hub.apply([ASKS_FINANCE])
    refund(hub)
    asked = refund(hub, 500)
    Call.objects.update(asked=None)

    migration = import_module("toolhub.calls.migrations.0009_teams")
    migration.note_asked_groups(apps, SimpleNamespace(connection=connection))

    assert list(access.visible_calls(people.finance)) == [asked]


def test_the_commands_set_show_and_clear_a_team(hub, people, capsys):
    call_command("agent", "add", "bot", "--allow", "*", "--team", " Finance ")
    call_command("agent", "list")
    assert "finance" in capsys.readouterr().out

    call_command("agent", "team", "bot", "finanse")
    assert "Warning: No reviewer is in the group finanse" in capsys.readouterr().err
    with pytest.raises(CommandError, match="cannot be the name of a group"):
        call_command("agent", "team", "bot", "finance,sales")
    assert Agent.objects.get(name="bot").team == "finanse"

    call_command("agent", "team", "bot")
    assert Agent.objects.get(name="bot").team == ""


def test_the_agent_form_sets_a_team_and_one_without_the_field_keeps_it(hub, people):
    admin = browser_of(hub.add_person("admin", "admin"))
    admin.post("/agents", {"do": "add", "name": "bot", "allow": "*", "team": "Sales"})
    change = {"do": "change", "allow": "*", "hold_seconds": "3"}

    def team_after(**more):
        seen = admin.get("/agents/bot").context["stored"].seen
        admin.post("/agents/bot", {**change, "seen": seen, **more})
        return Agent.objects.get(name="bot").team

    assert [team_after(), team_after(team="a b"), team_after(team="")] == ["sales", "sales", ""]
