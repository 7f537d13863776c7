"""The work that conditions do is linear in a call's size, or ends in a closed failure."""

import pytest

from tests.policy.making import call, outcome, policy_of
from toolhub.policy import argument_numbers
from toolhub.policy.cel.budget import Budget

TOO_COSTLY = "too many steps"
ARGS = {
    "items": [{"price": 1.5, "count": 2, "sku": f"s-{n}"} for n in range(11_000)],
    "numbers": list(range(11_000)),
    "text": "a" * 500_000,
}
NESTED = "args.numbers.all(a, args.numbers.all(b, a + b >= 0))"


@pytest.mark.parametrize(
    "when",
    [
        "sum(args.items.filter(i, i.count > 0).map(i, i.price * i.count)) == 33000",
        "args.items.all(i, i.sku.matches('^s-[0-9]+$'))",
        "args.items.all(i, ['^x', '^s'].exists(pattern, i.sku.matches(pattern)))",
        "!(args.text + '!').matches('^(a+)+$')",
    ],
)
def test_a_long_list_or_text_gets_its_verdict(when):
    assert outcome(when, ARGS) is True


@pytest.mark.parametrize(
    "body",
    [
        "args.numbers.all(b, true)",
        "args.numbers.exists(b, args.missing)",
        "a in args.numbers",
        "!(null in args.numbers)",
        "args.items == args.items",
        "size(args.numbers + args.numbers) > 0",
        "sum(args.numbers) > 0",
        "args.text + 'b' != ''",
        "args.text <= args.text",
        "args.text.lowerAscii() != ''",
        "!args.text.contains('ab')",
        "!args.text.matches('b')",
        "'a'.matches('a|' + string(a))",
    ],
)
def test_work_for_each_item_that_grows_with_the_call_ends_in_a_failure(body):
    policy = policy_of({"when": f"args.numbers.all(a, {body})", "effect": "allow"})
    [match] = policy.match(call(ARGS), Budget(100_000))
    assert (match.applies, TOO_COSTLY in match.error) == (False, True)


@pytest.mark.parametrize(
    "when",
    [
        NESTED,
        "[args.text]" + ".map(a, a + a)" * 30 + " == []",
        "[args.numbers]" + ".map(a, a + a)" * 30 + " == []",
        "[1]" + ".map(a, [a, a])" * 40 + ".all(a, a == a)",
        "args.text.matches('a[ab]{999}c')",
    ],
)
def test_no_condition_takes_unbounded_time_or_memory(when):
    assert TOO_COSTLY in outcome(when, ARGS)


def test_a_limits_sum_is_bounded_too():
    total = "sum(args.numbers.map(a, sum(args.numbers)))"
    [match] = policy_of({"limit": {"window": "1h", "sum": total, "over": 1}}).match(call(ARGS))
    assert (match.applies, match.amount, TOO_COSTLY in match.error) == (True, None, True)


def test_many_rules_share_one_budget_and_simple_ones_still_get_their_verdict():
    linear = [{"when": "args.numbers.exists(n, n < 0)"}] * 50
    simple = {"name": "z", "when": "tool in ['mail', 'refund'] && agent.matches('^sup')"}
    *failed, last = policy_of(*linear, simple).match(call(ARGS), Budget(200_000))
    assert 40 < len(failed) < 50
    assert all(TOO_COSTLY in match.error for match in failed)
    assert (last.rule.name, last.error) == ("z", None)


def test_one_costly_rule_leaves_steps_for_the_others():
    matches = policy_of({"when": NESTED}, {"when": "args.numbers.all(n, n >= 0)"}).match(call(ARGS))
    assert [match.error is None for match in matches] == [False, True]


def test_a_schema_is_worked_out_once_for_a_list_and_once_for_each_level(monkeypatch):
    node = {"$ref": "#/$defs/node"}
    branch = {"properties": {"next": node, "all": {"items": node}, "n": {"format": "decimal"}}}
    schema = {"properties": {"next": node}, "$defs": {"node": {"anyOf": [branch, dict(branch)]}}}
    args = {"all": [{"n": "7"}] * 1000}
    for _ in range(14):
        args = {"next": args}
    flattened, alternatives = [], argument_numbers.alternatives
    monkeypatch.setattr(
        argument_numbers, "alternatives", lambda *a: flattened.append(a) or alternatives(*a)
    )

    assert outcome(f"args{'.next' * 14}.all[999].n == 7", args, schema=schema) is True
    assert len(flattened) < 20
