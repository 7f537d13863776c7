"""Conditions mean what CEL's specification says, apart from what docs/reference/policy.md lists."""

import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.policy.making import call, outcome, policy_of
from toolhub.policy.errors import PolicyError
from toolhub.policy.parsing import load

seeded = settings(derandomize=True, deadline=None, max_examples=60)

ACCESSORS = [
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
]


def parts(at, zone=""):
    return "[" + ", ".join(f"timestamp({at}).{name}({zone})" for name in ACCESSORS) + "]"


@pytest.mark.parametrize(
    "at",
    ["2026-12-31T15:00:07.25Z", "2026-12-31T07:00:07.250-08:00", "2027-01-01T05:00:07.25+14:00"],
)
@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        ("", [2026, 11, 31, 30, 4, 364, 15, 0, 7, 250]),
        ("'UTC'", [2026, 11, 31, 30, 4, 364, 15, 0, 7, 250]),
        ("'America/New_York'", [2026, 11, 31, 30, 4, 364, 10, 0, 7, 250]),
        ("'+09:30'", [2027, 0, 1, 0, 5, 0, 0, 30, 7, 250]),
        ("args.zone", [2026, 11, 31, 30, 4, 364, 20, 45, 7, 250]),
    ],
)
def test_one_instant_has_one_verdict_however_it_is_written(at, zone, expected):
    when = f"{parts('args.at', zone)} == {expected}"
    assert outcome(when, {"at": at, "zone": "Asia/Kathmandu"}) is True


@seeded
@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.integers(-1439, 1439),
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Europe/Dublin"]),
)
def test_accessors_agree_with_the_calendar(moment, offset, zone):
    written = moment.astimezone(timezone(timedelta(minutes=offset))).isoformat()
    local = moment.astimezone(ZoneInfo(zone))
    year, month, day, weekday, ordinal, *time = map(int, f"{local:%Y %m %d %w %j %H %M %S}".split())
    expected = [
        year,
        month - 1,
        day,
        day - 1,
        weekday,
        ordinal - 1,
        *time,
        local.microsecond // 1000,
    ]
    args = {"at": written, "zone": zone, "expected": expected}
    assert outcome(f"{parts('args.at', 'args.zone')} == args.expected", args) is True


@pytest.mark.parametrize(
    "when",
    [
        "now.getHours('America/New_York') == 9",
        "(now + duration('168h')).getHours('America/New_York') == 10",
        "duration('1h 30m') == duration('90m') && duration('-1.5h') == duration('-1h30m')",
        "duration('1ms1us1ns') == duration('.001001001s') && duration('0') == duration('0s')",
        "duration('-90m').getHours() == -1 && duration('1h1s').getSeconds() == 3601",
        "duration('1.5s').getMilliseconds() == 1500",
        "string(duration('1m1.5s')) == '61.5s'",
        "string(timestamp('2026-03-01T06:30:00-08:00')) == '2026-03-01T14:30:00Z'",
        "timestamp(int(now)) == now && now - timestamp('2026-03-01T14:00:00Z') == duration('30m')",
        "timestamp('2026-03-01T14:30:00.000000001Z') > now",
        "type(now) == google.protobuf.Timestamp && type(1u) == uint && type(type(1)) == type",
        "['a', 1].exists(x, x > 0) && !['a', 1].all(x, x > 5)",
        "!(args.missing && false) && (1 / 0 > 1 || true)",
        "[1, 2, 3].exists_one(x, x > 2) && ![1, 2].exists_one(x, x > 0)",
        "[1, 2, 3].map(x, x > 1, x * 2) == [4, 6] && {'a': 1, 'b': 2}.filter(k, k > 'a') == ['b']",
        "[[1], [2]].map(x, x.map(x, x + 1) + x) == [[2, 1], [3, 2]]",
        "[1].all(args, args == 1) && [[1]].all(x, x.all(y, y in x))",
        "true != 1 && [true] != [1] && !(1 in [true]) && !(true in {1: 2}) && null != false",
        "1 == 1.0 && 1u == 1 && [1, {'a': 2}] == [1.0, {'a': 2u}] && 2.0 in [2] && [7][0.0] == 7",
        "{true: 1, 1: 2}[true] == 1 && {true: 1}.all(k, k)",
        "9007199254740993 > 9007199254740992.0",
        "-7 / 2 == -3 && -7 % 2 == -1 && 7 % -2 == 1 && -9223372036854775808 < 0 && 0x1F == 31",
        "1 + 2 * 3 - 4 - 1 == 2 && (false ? 1 : true ? 2 : 3) == 2 && (true || false && false)",
        "1.0 / 0.0 > 1e308 && -1.0 / 0.0 < -1e308 && 0.0 / 0.0 != 0.0 / 0.0",
        "int(-1.9) == -1 && int('-12') == -12 && uint('7') == 7u && double('1e3') == 1000",
        "string(true) == 'true' && bool('false') == false && string(-4.5e-3) == '-0.0045'",
        r"'\x41\101\u0041\U00000041\n' == 'AAAA' + '''\n''' && r'\n' == '\\n'",
        r"b'\xc3\251' == bytes('é') && string(b'é') == 'é' && b'a' < b'b'",
        r"matches('ab', '^a') && !'a\n'.matches('^a$') && !'٣'.matches(r'\d')",
        "'é'.matches('^.$')",
        "['^a', 'b$'].all(pattern, 'ab'.matches(pattern))",
    ],
)
def test_what_the_specification_says_is_true(when):
    assert outcome(when) is True


@pytest.mark.parametrize(
    "when",
    [
        "5 / 2 == 2 && 5 / 2 * 1.0 == 2.5 && size([1, 2]) * 1.5 == 3",
        "size('é') == 2",
        "' Éa '.trim().upperAscii() == 'ÉA' && 'ÉA'.lowerAscii() == 'Éa'",
        "sum([]) == 0 && sum([1, 2.5]) == 3.5 && [1, 2].sum() == sum(1, 2)",
        "min(3, 2.5, 4) == 2.5 && max([1, 7, 2]) == 7 && max(now, timestamp(0)) == now",
        "sum([duration('1h'), duration('30m')]) == duration('90m')",
    ],
)
def test_the_documented_dialect_stays(when):
    assert outcome(when) is True


@pytest.mark.parametrize(
    ("when", "value"),
    [
        *(
            ("duration(args.x) > duration('0')", one)
            for one in ("1h30", "1d", "1h x", "", "9999999h")
        ),
        *(
            ("timestamp(args.x) < now", one)
            for one in ("2026-03-01", "2026-03-01T00:00:00", "2026-02-30T00:00:00Z", 10**12)
        ),
        *(("now.getHours(args.x) > 0", one) for one in ("Mars", "../UTC", "localtime", "+24:00")),
        ("timestamp(args.x).getHours('-08:00') > 0", "0001-01-01T00:00:00Z"),
        *(("int(args.x) > 0", one) for one in ("1_0", " 1", "٣", "1.5", 1e19, True)),
        *(("double(args.x) > 0", one) for one in ("NaN", "1_0", "")),
        *((f"{one} > 0", 2**63 - 1) for one in ("args.x + 1", "args.x * 1.0", "sum([args.x, 1])")),
        *((f"{one} == 1", 1) for one in ("args.x + 1u", "args.x % 0", "[1][-args.x]", "[1][0.5]")),
        ("{args.x: 1, 'a': 2} != {}", "a"),
        *(("max(args.x) != 0", one) for one in ([], [None], [1, "2"], 1)),
        ("has(args.x.y)", None),
        ("[1, args.x].exists_one(n, n > 0)", "a"),
        ("[1, args.x].all(n, n > 0)", "a"),
        ("args.x ? true : true", 1),
    ],
)
def test_what_has_no_value_is_an_error(when, value):
    assert outcome(when, {"x": value}).startswith("the condition could not be evaluated")


FAULTS = [
    ("args.to.matches('(')", r"not valid RE2 \(missing \)\)"),
    ("args.to.matches('a(?=b)')", "not valid RE2"),
    ("[1].all(x, matches(args.to, r'(a)\\1'))", "not valid RE2"),
    ("now.getHours('America/NewYork') > 9", "like America/New_York"),
    ("now.getDayOfWeek('-8') > 0", "-08:00"),
    ("now + duration('1d') > now", "a day is 24h"),
    ("now > timestamp('2026-01-01')", "with its zone"),
    ("args.to.startsWith()", "wrong number of arguments"),
    ("args.to.matches('\\d')", "double the backslash"),
    ("has(args)", "one field"),
]


@pytest.mark.parametrize(("when", "remedy"), FAULTS)
def test_what_could_never_be_evaluated_is_refused(when, remedy):
    for rule in {"when": when}, {"limit": {"window": "1h", "sum": when, "over": 1}}:
        with pytest.raises(PolicyError, match=remedy):
            policy_of(rule)


def stored(when):
    rules = [{"name": one, "effect": one, "when": when} for one in ("allow", "ask", "deny")]
    return load(json.dumps({"rules": rules}))


@pytest.mark.parametrize("when", [when for when, _ in FAULTS])
def test_a_stored_policy_that_would_now_be_refused_loads_and_never_loosens(when):
    matches = stored(when).match(call({"to": "a"}))
    assert [match.applies for match in matches] == [False, True, True]


def test_a_bad_part_of_a_stored_condition_fails_only_calls_that_reach_it():
    policy = stored("tool == 'mail' && args.to.matches('(')")
    assert policy.match(call({"to": "a"})) == []


def test_a_stored_policy_that_cannot_be_read_denies_every_call():
    [match] = load("rules:\n- {name: a, effect: allow, unheard_of: 1}").match(call())
    assert match.rule.effect == "deny"
    assert "line 2: unknown key 'unheard_of'" in match.rule.message
