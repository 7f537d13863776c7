from contextlib import suppress
from fnmatch import fnmatchcase

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.policy.making import SAMPLE, call, policy_of
from toolhub.policy.errors import PolicyError
from toolhub.policy.evaluation import PatternIndex
from toolhub.policy.linting import warnings
from toolhub.policy.parsing import parse

seeded = settings(derandomize=True, deadline=None, max_examples=150)

EFFECTS = st.sampled_from(["allow", "ask", "deny"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)
RULES = st.fixed_dictionaries(
    {"effect": EFFECTS},
    optional={
        "tools": st.sampled_from(["refund", "ref*", "*", "mail"]),
        "agents": st.sampled_from(["Support", "s*", "other"]),
        "when": st.sampled_from(["args.a > 1", "args.a", "args.a * 1.5 < 9", "has(args.a.a)"]),
    },
)
CEL_WORDS = st.sampled_from(
    [
        *"()[]{}.,:?!-+*/%<'\"\\`é",
        *("args", "args.a", "now", "has(", ".map(x,", "x", "1", "1.5", "1u", "&&", "==", " in "),
        *("'a'", "'''", "r'", "b'\\xff'", "//", "\n", "null", "duration(", "size(", "sum("),
    ]
)


@seeded
@given(st.lists(RULES, max_size=6), VALUES, st.data())
def test_the_order_of_rules_never_matters(rules, value, data):
    named = [{**rule, "name": f"r{at}"} for at, rule in enumerate(rules)]
    shuffled = data.draw(st.permutations(named))
    facts = call({"a": value})
    assert policy_of(*named).match(facts) == policy_of(*shuffled).match(facts)


@seeded
@given(EFFECTS, VALUES)
def test_a_failing_condition_never_loosens(effect, value):
    matches = policy_of({"effect": effect, "when": "args.a > 500"}).match(call({"a": value}))
    applies = any(match.applies for match in matches)
    comparable = (type(value) is float and value == value) or (
        type(value) is int and -(2**63) <= value < 2**63
    )
    assert applies == (value > 500 if comparable else effect != "allow")


@seeded
@given(st.lists(st.text("ab*?[]!", min_size=1, max_size=4)), st.text("ab[]", max_size=4))
@example(["[a]"], "[a]")
def test_the_index_agrees_with_trying_every_pattern(patterns, name):
    expected = {at for at, pattern in enumerate(patterns) if fnmatchcase(name, pattern)}
    assert PatternIndex([pattern] for pattern in patterns).fitting(name) == expected


@seeded
@given(
    st.integers(0, len(SAMPLE)),
    st.integers(0, 20),
    st.text() | st.text("\n\t -:[]{}&*!|>'\"#%?,\\a1\x85\ufeff\ud800", max_size=8),
)
def test_a_damaged_file_raises_only_a_policy_error(at, removed, inserted):
    with suppress(PolicyError):
        parse(SAMPLE[:at] + inserted + SAMPLE[at + removed :])


@seeded
@given(st.binary() | st.text())
def test_any_input_raises_only_a_policy_error(text):
    with suppress(PolicyError):
        parse(text)


@seeded
@given(st.lists(CEL_WORDS, max_size=8).map("".join), VALUES)
def test_any_condition_is_refused_or_can_be_matched(when, value):
    with suppress(PolicyError):
        policy = policy_of({"when": when})
        warnings(policy, {"refund": {}})
        assert all(match.applies for match in policy.match(call({"a": value})))
