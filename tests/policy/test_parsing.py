from datetime import timedelta
from decimal import Decimal

import pytest

from tests.policy.making import SAMPLE, policy_of
from toolhub.policy.errors import PolicyError
from toolhub.policy.linting import warnings
from toolhub.policy.parsing import parse
from toolhub.policy.rules import Limit, Rule

START = "rules:\n  - name: a\n    effect: ask\n"


def refusal(text, **options):
    with pytest.raises(PolicyError) as caught:
        parse(text, **options)
    return caught.value


def test_every_key_is_read():
    assert parse(SAMPLE).rules == (
        Rule(
            name="large-refunds",
            line=2,
            tools=("refund_*",),
            when="args.amount > 500",
            effect="ask",
            reviewers=("finance", "legal"),
            approvals=2,
            expires_after=timedelta(hours=4),
            escalate_after=timedelta(minutes=90),
            escalate_to=("leads",),
            message="Refunds over 500 need two people.",
        ),
        Rule(
            name="daily-total",
            line=12,
            agents=("support-*",),
            effect="deny",
            limit=Limit(timedelta(days=1), None, "args.amount", Decimal(1000), "agent"),
        ),
    )


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("rules:", "\ufeffRules:"),
        ("\n", "\r\n"),
        ("\n", "  \n"),
        ("deny", "Deny"),
        ("effect: ask", "EFFECT :  ' Ask '"),
        ("[finance, legal]", "Finance , LEGAL,"),
        ("[leads]", "leads"),
        ("approvals: 2", 'approvals: "2"'),
        ("expires_after: 4h", "Expires-After: 4 Hours"),
        ("90m", "1h30m"),
        ("1000}\n", "1_000.00, per: Agent}\n---\n"),
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(clean, typed):
    assert parse(SAMPLE.replace(clean, typed)).rules == parse(SAMPLE).rules


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bytes_are_decoded(encoding):
    assert parse(SAMPLE.encode(encoding)).rules == parse(SAMPLE).rules


@pytest.mark.parametrize("name", ["no", "007", "1e3", "2026-01-01", "12:30"])
def test_a_name_stays_as_it_was_written(name):
    [rule] = parse(f"rules:\n- name: {name}\n  agents: {name}\n  effect: ask\n  when: True").rules
    assert (rule.name, rule.agents, rule.when) == (name, (name,), "true")


def test_an_alias_repeats_a_list():
    policy = parse(START + "    tools: &money [x, y]\n  - {name: b, effect: deny, tools: *money}")
    assert policy.rules[1].tools == ("x", "y")


def test_an_empty_list_is_the_empty_policy():
    assert parse("rules: []").rules == ()


@pytest.mark.parametrize("text", ["", b"", "# none yet\n", "rules:\n", "---\n", "{}"])
def test_an_empty_file_is_told_what_to_write(text):
    assert "`rules: []`" in refusal(text).message


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("reviewer: x", "did you mean reviewers?"),
        ("Effect: deny", "duplicate key effect, also on line 3"),
        ("tools: *", "quote the pattern"),
        ("tools: [*_order]", "quote the pattern"),
        ("tools: [a, b", "not valid YAML"),
        ("tools: []", "all or none"),
        ("agents:", "all or none"),
        ("reviewers: null", "all or none"),
        ("tools: a b", "commas between names"),
        ("tools: \u201crefund\u201d", "straight quotes"),
        ("tools: refund_{a,b}", "not a name or a glob"),
        ("when:", "it is empty"),
        ("when: []", "it is empty"),
        ("when: args.a >", "does not compile"),
        ("when: args.a and args.b", "CEL writes &&"),
        ("when: amount > 5", "unknown variable 'amount'"),
        ("when: arg.amount > 5", "did you mean args?"),
        ("when: args.a.all(x, x > 1) && x > 1", "unknown variable 'x'"),
        ("when: .secret > 1", "unknown variable"),
        ("when: tool.startswith('a')", "did you mean startsWith?"),
        ("when: !has(args.a)", "quote the whole value"),
        ("when: ! args.safe", "quote the whole value"),
        ("when: !args.safe", "quote the whole value"),
        ("when: 'a' in args.tags", "put all of it in quotes"),
        ("when: args.a ? true : false", "put all of it in quotes"),
        pytest.param("when: " + "(" * 500 + "true" + ")" * 500, "12 deep", id="deep"),
        pytest.param("when: " + "1+" * 1000 + "1 > 1", "150 operators", id="chained"),
        pytest.param("when: tool == '" + "a" * 4000 + "'", "4,000 characters", id="long"),
        pytest.param("tools: " + "[" * 100_000, "nest", id="unclosed"),
        ("tools: " + "[" * 20 + "]" * 20, "nested more deeply"),
        ("approvals: 0", "from 1 to 100"),
        ("approvals: 1.5", "whole number"),
        ("expires_after: 30", "write 30m, 30h or 30d"),
        ("escalate_after: 1h", "add escalate_to"),
        ("escalate_to: leads", "add escalate_after"),
        ("escalate_after: 1h\n    escalate_to: x\n    expires_after: 60m", "after 1 hour"),
        ("escalate_after: 2d\n    escalate_to: x", "expires after 1 day"),
        ("allow_self_approval: maybe", "not one of true, false"),
        ("limit: {count: 1}", "needs a window"),
        ("limit: {window: 1h, sum: args.a}", "both `sum"),
        ("limit: {window: 1h, count: 1, sum: args.a, over: 1}", "either"),
        ("limit: {window: 1h, sum: args.a, over: 1,000}", "without commas"),
        ("limit: {window: 1h, sum: amount, over: 1}", "unknown variable"),
        ("message: \x07", "control character"),
        ('message: "\\0"', "no character"),
        ('message: "\\ud800"', ""),
    ],
)
def test_a_mistake_is_refused_with_its_line(added, expected):
    error = refusal(f"{START}    {added}\n")
    assert expected in error.message
    assert str(error) == f"line 4: {error.message}"


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (START + "  - {name: A, effect: deny}", 4, "duplicate rule name 'A', also on line 2"),
        (START + "  - effect: deny", 4, "no name"),
        (START + "  - name: b", 4, "no effect"),
        (START + "  - {name: b, effect: deny, approvals: 2}", 4, "deny asks nobody"),
        (START + "  - {name: b, effect: allow, limit: {}}", 4, "use ask or deny"),
        (START + "\ttools: a", 4, "not tabs"),
        (START + "---\nrules: []", 5, "second document"),
        (START.encode() + b"    message: caf\xe9", 4, "UTF-8"),
        ("```yaml\n" + START + "```", 1, "remove the ```"),
        (START.replace("name: ", "name:\xa0"), 2, "no-break"),
        ("- name: a", 1, "starts with `rules:`"),
    ],
)
def test_a_misshapen_file_is_refused(text, line, expected):
    error = refusal(text)
    assert error.line == line
    assert expected in error.message


def test_escalation_is_held_to_the_given_default_expiry():
    text = START + "    escalate_after: 2d\n    escalate_to: leads"
    assert parse(text, default_expiry=timedelta(days=3)).rules
    assert parse(text, default_expiry=None).rules


def test_an_unknown_group_is_refused_with_the_known_ones():
    assert parse(SAMPLE, groups=["Finance", "legal", "leads"]).rules
    error = refusal(SAMPLE, groups=["Finance", "legal"])
    assert error.line == 10
    assert error.message.endswith("the groups are finance, legal")


def test_aliases_cannot_blow_a_file_up():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert "aliases expand" in refusal("\n".join(["a0: &a0 x", *levels])).message


def test_size_and_rule_count_are_limited():
    def listing(count):
        return "rules:\n" + "".join(f"- {{name: r{n}, effect: ask}}\n" for n in range(count))

    assert len(parse(listing(1000)).rules) == 1000
    assert refusal(listing(5001)).line == 5002
    assert "1 MiB" in refusal("#" * (2**20 + 1)).message


def test_a_meter_follows_what_is_counted_and_nothing_else():
    limit = {"window": "1h", "sum": "args.a", "over": 5}
    base = {"tools": "x, y", "limit": limit}
    first, same, *others = policy_of(
        base,
        {"tools": "y, x", "effect": "deny", "limit": {**limit, "window": "2h", "over": 9}},
        {**base, "tools": "x"},
        {**base, "agents": "x"},
        {**base, "when": "args.a > 1"},
        {**base, "limit": {"window": "1h", "count": 5}},
    ).rules
    assert first.meter == same.meter
    assert len({rule.meter for rule in [first, *others]}) == 5


def test_patterns_and_arguments_that_fit_no_tool_are_warned_of():
    policy = policy_of(
        {"tools": "refnud, ref*", "when": "args.amuont > 1 && args.to != 'args.text'"},
        {"limit": {"window": "1h", "sum": "args['total']", "over": 1}},
        {"when": "context.args.x == args.body && args.size() > 1"},
    )
    tools = {
        "refund": {"properties": {"amount": {}, "to": {}}},
        "mail": {"properties": {"body": {}}},
    }
    assert warnings(policy, tools) == [
        "line 1: in rule rule-0, 'refnud' fits no tool (did you mean refund?)",
        "line 1: in rule rule-0, none of the tools has args.amuont (did you mean amount?)",
        "line 1: in rule rule-1, none of the tools has args.total",
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": True},
        {},
        {"type": "object"},
        {"properties": {"a": {}}, "unevaluatedProperties": {"type": "number"}},
        {"properties": {"a": {}}, "patternProperties": {"^any": {}}},
        {"properties": {"a": {}}, "required": ["anything"]},
        {"anyOf": [{"properties": {"a": {}}}, {"type": "object"}]},
    ],
)
def test_a_tool_that_takes_any_argument_draws_no_warning(schema):
    policy = policy_of({"when": "args.anything > 1"})
    assert warnings(policy, {"open": schema}) == []


@pytest.mark.parametrize("schema", [{"properties": {}}, {"additionalProperties": False}])
def test_a_tool_that_takes_no_arguments_draws_one(schema):
    assert len(warnings(policy_of({"when": "has(args.anything)"}), {"closed": schema})) == 1
