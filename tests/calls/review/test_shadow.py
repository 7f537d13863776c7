"""A shadow rule is evaluated and recorded, and changes nothing else."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.granting import Terms
from tests.calls.review.conftest import amount, rule
from tests.policy.making import call, policy_of
from toolhub.calls.models import Kind
from toolhub.calls.review.verdicts import Stance, combine
from toolhub.policy.cel.budget import Budget
from toolhub.policy.cel.expressions import Expression


def shadow(name, effect, **more):
    return rule(name, effect, shadow=True, **more)


def recorded(call):
    return call.status, call.read(Kind.VERDICT)["shadow"]


def test_the_verdict_names_the_shadow_rules_that_matched(hub):
    hub.apply(
        [
            shadow("small", "allow", when="args.amount < 50"),
            shadow("large", "deny", when="args.amount > 500"),
            shadow("failing-allow", "allow", when="args.absent"),
            shadow("failing-ask", "ask", when="args.absent", approvals=2),
        ]
    )
    call = hub.submit("refund", amount(10))

    reply = hub.api(hub.agent).get(f"/api/v1/calls/{call.id}").json()

    assert (reply["verdict"]["shadow"], reply["verdict"]["rules"]) == (["failing-ask", "small"], [])
    assert "failing" not in reply["message"] + " ".join(reply["verdict"]["reasons"])
    assert hub.decide(call).status == "queued"
    assert recorded(hub.submit("refund", amount(900))) == ("pending", ["failing-ask", "large"])


def test_a_grant_still_covers_a_call_that_a_shadow_rule_would_hold(hub):
    hub.decide(hub.submit("refund", amount(1)), grant=Terms(timedelta(hours=1), 5))
    hub.apply([shadow("two", "ask", approvals=2)])

    assert recorded(hub.submit("refund", amount(2))) == ("queued", ["two"])


def test_a_repeat_of_a_rejected_call_records_its_shadow_rules_too(hub):
    hub.apply([shadow("any", "allow")])
    hub.decide(hub.submit(), "reject")

    assert recorded(hub.submit()) == ("denied", ["any"])


def test_a_new_shadow_rule_leaves_a_waiting_call_as_it_was(hub):
    call = hub.submit()

    hub.apply([shadow("nothing", "deny")])

    assert (hub.get(call).status, hub.get(call).revision) == ("pending", call.revision)


def test_a_shadow_limit_counts_calls_and_keeps_its_total_once_it_is_enforced(hub):
    limit = {"window": "1h", "count": 2}
    hub.submit("lookup")
    hub.apply([shadow("few", "deny", limit=limit)])

    assert [recorded(hub.submit("lookup")) for _ in "ab"] == [("queued", []), ("queued", ["few"])]
    hub.apply([rule("few", "deny", limit=limit)])
    assert hub.submit("lookup").status == "denied"


def test_a_shadow_limit_never_shares_a_total_with_an_enforced_one():
    limit = {"limit": {"window": "1h", "count": 2}}

    enforced, in_shadow = policy_of(limit, {**limit, "shadow": True}).rules

    assert enforced.meter != in_shadow.meter


def test_a_costly_shadow_rule_takes_no_steps_from_the_other_rules():
    costly = {"when": "args.items.all(a, args.items.all(b, true))", "shadow": True}
    policy = policy_of(costly, {"when": "args.items.all(a, a >= 0)", "effect": "allow"})
    batch, budget = [call({"items": list(range(500))})] * 2, Budget(20_000)

    errors = [[bool(one.error) for one in policy.match(each, budget)] for each in batch]

    assert errors == [[False, True]] * 2


def test_a_bug_in_evaluating_a_shadow_rule_does_not_fail_the_call(hub, monkeypatch, caplog):
    hub.apply([shadow("buggy", "allow", when="args.order_id != ''")])
    monkeypatch.setattr(Expression, "is_true", lambda *_: 1 / 0)

    assert recorded(hub.submit("lookup")) == ("queued", [])
    assert "The shadow rule buggy could not be evaluated" in caplog.text


_conditions = st.sampled_from(["true", "false", "args.amount > 5", "args.absent"])
_rules = st.one_of(
    st.fixed_dictionaries({"when": _conditions, "effect": st.sampled_from(["allow", "deny"])}),
    st.fixed_dictionaries(
        {"when": _conditions},
        optional={"approvals": st.just(2), "limit": st.just({"window": "1h", "count": 0})},
    ),
)


@pytest.mark.parametrize("stance", [Stance("allow"), Stance("ask"), Stance("ask", insists=True)])
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(_rules, max_size=3), st.lists(_rules, min_size=1, max_size=3))
def test_shadow_rules_change_no_other_part_of_a_verdict(stance, enforced, more):
    def verdict(*rules):
        matches = policy_of(*rules).match(call({"amount": 9}))
        return {**vars(combine(stance, matches, lambda one: one.exceeds_limit(0))), "shadow": None}

    assert verdict(*enforced, *({**one, "shadow": True} for one in more)) == verdict(*enforced)
