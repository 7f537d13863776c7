"""Rules read facts and earlier calls, here given as plain values."""

import random
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.policy.making import call, policy_of
from toolhub.policy.errors import PolicyError
from toolhub.policy.linting import warnings
from toolhub.policy.parsing import load, parse

ORDER = {"order": {"tool": "lookup", "arguments": {"order_id": "args.order_id"}}}
MONEY = {"properties": {"amount": {"anyOf": [{"type": "number"}, {"type": "string"}]}}}


def outcome(when, args=None, **given):
    variables = replace(call({"order_id": "A-1", **(args or {})}, schema=MONEY), **given)
    matches = policy_of({"when": when, "facts": ORDER}).match(variables)
    return (matches[0].error or True) if matches else False


@pytest.mark.parametrize(
    ("when", "order"),
    [
        ("args.amount <= facts.order.total", {"total": 19.9}),
        ("args.amount <= facts.order.total", {"total": "100.00"}),
        ("args.amount == facts.order.total", {"total": "19.900"}),
        ("args.amount == facts['order'].total", '\ufeff {"total": 19.90}\r\n'),
        ("args.amount > facts.order.total", '{"total": 19.899999999999999999}'),
        ("args.amount == facts.order.paid - facts.order.back", {"paid": "20.1", "back": 0.2}),
        ("args.amount == sum(facts.order.map(one, one.price))", [{"price": "0.1"}] * 199),
        ("facts.order.back < facts.order.paid", {"paid": "200.00", "back": "90.00"}),
        ("-facts.order.total < 0 && double(facts.order.total) == 5", {"total": "5"}),
        ("facts.order.zip == '4100' && facts.order.zip != '4100.0'", {"zip": "4100"}),
        ("facts.order.zip.startsWith('41') && facts.order.zip + 'x' == '4100x'", {"zip": "4100"}),
        ("facts.order.zip in ['4100'] && {'4100': true}[facts.order.zip]", {"zip": "4100"}),
        ("7 in facts.order && '7' in facts.order && facts.order == ['7']", ["7"]),
        ("facts.order.total == 5", {"total": 5, "tracking": 10**30}),
        ("has(facts.order) && !has(facts.order.note)", {}),
        ("facts.order == 'Not found'", "Not found"),
        ("facts.order.startsWith('{')", '{"total": 1, "total": 900}'),
    ],
)
def test_a_fact_is_read_exactly_however_its_tool_writes_numbers(when, order):
    assert outcome(when, {"amount": "19.90"}, facts={"order": order}) is True


@pytest.mark.parametrize("spent", ["args.amount", "facts.order.back + args.amount"])
def test_an_amount_that_is_sent_as_plain_text_is_never_compared_by_its_letters(spent):
    facts = {"order": {"total": "50.00", "back": "10.5"}}

    found = outcome(f"{spent} <= facts.order.total", {"amount": "1000"}, facts=facts, schema={})

    assert "does not fit the operation" in str(found)


def test_sums_of_money_in_facts_agree_with_decimal_arithmetic():
    chance = random.Random(0)
    for _ in range(300):
        paid, back = (Decimal(chance.randrange(10**9)) / 100 for _ in range(2))
        amount = paid - back + chance.choice([-1, 0, 1]) * Decimal("0.01")
        order = {"paid": chance.choice([str, float])(paid), "back": str(back)}
        when = "args.amount <= facts.order.paid - facts.order.back"
        found = outcome(when, {"amount": str(amount)}, facts={"order": order})
        assert found is (amount <= paid - back)


@pytest.mark.parametrize(
    "when", ["facts.order.total > 0", "has(facts.order)", "!has(facts.order.total)"]
)
def test_reading_a_missing_fact_is_an_error(when):
    assert "the fact `order` is missing" in outcome(when)


def test_a_fact_is_not_needed_where_the_rest_of_the_condition_decides():
    assert outcome("args.amount < 5 || facts.order.total > 0", {"amount": 1}) is True
    assert outcome("facts.order.total > 0 && args.amount > 5", {"amount": 1}) is False


def test_an_allow_rule_needs_even_a_fact_that_nothing_reads():
    policy = policy_of({"effect": "allow", "facts": ORDER})
    sent = call({"order_id": "A-1"})

    assert not policy.match(sent)[0].applies
    assert policy.match(replace(sent, facts={"order": None}))[0].applies


def test_a_facts_own_macro_leaves_the_macro_that_reads_it_alone():
    facts = {"order": {"tool": "lookup", "arguments": {"ids": "args.ids.map(x, x + 10)"}}}
    policy = policy_of({"facts": facts, "when": "args.ids.all(x, facts.order > 0 && x < 5)"})

    [match] = policy.match(replace(call({"ids": [1, 2]}), facts={"order": 1}))

    assert match.error is None


def test_earlier_calls_can_be_searched_but_erased_arguments_cannot_be_read():
    earlier = [
        {"tool": "pay", "status": "succeeded", "arguments": {"amount": "2.50"}},
        {"tool": "fetch", "status": "failed"},
    ]
    paid = "earlier.filter(c, c.tool == 'pay').map(c, c.arguments.amount)"

    assert outcome(f"sum({paid}) == 2.5 && earlier[1].tool == 'fetch'", earlier=earlier) is True
    for reading in "has(c.arguments.url)", "c['arguments'] == 1", "c != c":
        assert "erased" in outcome(f"earlier.exists(c, {reading})", earlier=earlier)
    assert "conversation_id" in outcome("size(earlier) == 0")


def test_equal_values_of_per_are_spelt_alike():
    policy = policy_of({"limit": {"window": "1h", "count": 1, "per": "args.who"}})
    pers = [policy.match(call({"who": who}))[0].per for who in (7, 7.0, "7", 8, None)]

    assert len(set(pers[:3])) == 1 and len(set(pers)) == 3
    assert "`per` could not be evaluated" in policy.match(call())[0].error


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("when: facts.order.total > 1", "unknown fact 'order'"),
        ("facts: {order: {tool: a}}, when: facts.ordr == 1", "did you mean order?"),
        ("facts: {order: {tool: a}}, when: size(facts) == 1", "name one fact"),
        ("facts: {a: {tool: a, arguments: {x: facts.b}}, b: {tool: b}}", "unknown fact 'b'"),
        ("facts: {a: {tool: a, arguments: {x: facts.a}}}", "unknown fact 'a'"),
        ("facts: {a: {tool: a, arguments: {x: A1}}}", "text goes in quotes"),
        ("facts: {a: {tool: a, arguments: {x: }}}", "x: it is empty"),
        ("facts: {a: {tool: a, arguments: [x]}}", "expected `name: value` pairs"),
        ("facts: {a: {tool: a}, a: {tool: b}}", "a name of its own"),
        ("facts: {my-order: {tool: a}}", "is not a name"),
        ("facts: {a: {max_age: 1h}}", "add `tool:`"),
        ("facts: {a: {tool: get_*}}", "name each tool in full"),
        ("facts: {a: {tools: a}}", "did you mean tool?"),
        ("facts: {a: {tool: a, max_age: 15}}", "has no unit"),
        (f"facts: {{{', '.join(f'f{n}: {{tool: a}}' for n in range(11))}}}", "10 facts"),
        ("limit: {window: 1h, count: 1, per: customer}", "such as args.customer_id"),
        ("limit: {window: 1h, count: 1, per: facts.a.id}", "unknown fact 'a'"),
    ],
)
def test_a_faulty_fact_is_refused_with_its_line(keys, problem):
    with pytest.raises(PolicyError) as refusal:
        parse(f"rules:\n  - {{name: r, effect: ask, {keys}}}\n")

    assert refusal.value.line == 2 and problem in refusal.value.message


def test_a_stored_rule_cannot_read_the_facts_of_another():
    policy = load(
        "rules: [{name: a, effect: ask, facts: {x: {tool: t}}, when: facts.x}, "
        "{name: b, effect: allow, when: facts.x}]"
    )

    first, second = policy.match(replace(call(), facts={"x": True}))

    assert first.error is None and not second.applies


def test_facts_that_no_call_could_supply_are_warned_of():
    facts = {
        "a": {"tool": "lookpu"},
        "b": {"tool": "lookup", "arguments": {"order": "args.ordr_id"}},
    }
    tools = {"lookup": {"properties": {"order_id": {}}}}

    assert [one.split(", ", 1)[1] for one in warnings(policy_of({"facts": facts}), tools)] == [
        "none of the tools has args.ordr_id (did you mean order_id?)",
        "the fact a needs 'lookpu', which is not a tool (did you mean lookup?)",
        "nothing reads facts.a, so the rule applies with it or without",
        "the fact b needs 'order', which lookup lacks (did you mean order_id?)",
        "nothing reads facts.b, so the rule applies with it or without",
    ]
