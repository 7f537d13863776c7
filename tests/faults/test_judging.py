"""Each check of `make chaos` finds the breach that it is named for."""

import pytest

from benchmarks.chaos.judging import CHECKS, judge
from benchmarks.chaos.plan import AGENT, LOOK, OUTSIDER, SPEND, TEAM_AGENT, CallPage, Vote

ARGUMENTS = {"label": "a", "amount": 50, "account": "purse"}
RUN = {"at": 2, "amount": 50, "token": "t", "ending": "returned", "pid": 7, "session": 6}
RUN["last_seen"] = 4
BESIDE = RUN | {"at": 3, "token": "u"}
CALL = {
    "id": "1",
    "status": "succeeded",
    "result": "t",
    "error": None,
    "label": "a",
    "attempt": 1,
    "decisions": [{"reviewer": "first", "decision": "approve"}],
}
UNKNOWN = CALL | {"status": "unknown", "result": None}
APPROVAL = Vote("first", "approve", 1, "acknowledged")
EARLIER = RUN | {"at": 0, "last_seen": 0.5, "amount": 1}
LOOKED = EARLIER | {"tool": LOOK}
ON_A_FACT = {"tool": SPEND, "votes": []}
INTRUSION = {"reviewer": OUTSIDER, "decision": "approve"}

BREACHES = [
    ("accepted calls lost", {"stored": []}),
    ("accepted calls lost", {"stored": [CALL, CALL | {"id": "2"}]}),
    ("calls stuck", {"stored": [CALL | {"status": "running"}]}),
    ("acknowledged decisions lost", {"stored": [CALL | {"decisions": []}]}),
    ("runs without approval", {"votes": []}),
    ("runs without approval", {"votes": [Vote("first", "approve", 3, "acknowledged")]}),
    ("runs without approval", {"votes": [Vote("first", "approve", 1, "refused")]}),
    ("runs without approval", {"votes": [APPROVAL, Vote("second", "reject", 1, "acknowledged")]}),
    ("runs without approval", {"runs": [RUN | {"amount": 5}]}),
    ("runs without approval", {"told": CALL | {"status": "cancelled", "attempt": 0}}),
    ("runs on a missing fact", ON_A_FACT),
    ("runs on a missing fact", ON_A_FACT | {"others": [LOOKED | {"ending": "raised"}]}),
    ("runs on a missing fact", ON_A_FACT | {"others": [LOOKED | {"agent": TEAM_AGENT}]}),
    ("runs on a missing fact", ON_A_FACT | {"others": [LOOKED | {"last_seen": 3}]}),
    ("runs on a stale fact", ON_A_FACT | {"others": [LOOKED, EARLIER]}),
    ("runs on a stale fact", ON_A_FACT | {"others": [LOOKED, BESIDE | {"votes": []}]}),
    ("calls seen or decided outside", {"agent": TEAM_AGENT, "leaks": ["/calls/1 gave 200"]}),
    (
        "calls seen or decided outside",
        {"agent": TEAM_AGENT, "stored": [CALL | {"decisions": [INTRUSION]}]},
    ),
    ("second runs", {"runs": [RUN, RUN | {"token": "u"}], "stored": [CALL | {"attempt": 2}]}),
    ("runs that are not on the record", {"stored": [CALL | {"attempt": 0}]}),
    ("outcomes in doubt", {"runs": []}),
    ("outcomes in doubt", {"runs": [RUN | {"ending": None}]}),
    ("outcomes in doubt", {"stored": [UNKNOWN | {"status": "timed_out"}]}),
    ("results lost", {"stored": [UNKNOWN]}),
    ("results lost", {"stored": [UNKNOWN], "kills": [(7, 1000)]}),
    ("runs that overlap on one resource", {"tool": "previewed", "others": [BESIDE]}),
    ("runs beyond max_concurrency", {"tool": "limited", "others": [BESIDE, BESIDE]}),
    ("attempts of one call that overlap", {"tool": "idempotent", "runs": [RUN, BESIDE]}),
    ("outcomes changed", {"told": CALL | {"result": "u"}}),
]


def broken(*, stored=(CALL,), runs=(RUN,), told=UNKNOWN, kills=(), others=(), **story):
    """Judge a call beside `others`: runs, each of which may name what differs in its own story."""
    usual = {"tool": story.get("tool", "plain"), "agent": AGENT, "votes": [APPROVAL]}
    plain = {"opinions": {}, "thinking_seconds": 0, "is_cancelled": False, "sent_at": 1}
    stories, ledger = (
        [CallPage(arguments=ARGUMENTS, told=[told], **plain, **usual | story)],
        {"a": runs},
    )
    for number, run in enumerate(others):
        arguments = ARGUMENTS | {"label": f"other-{number}", "amount": run["amount"]}
        own = {name: run.get(name, value) for name, value in usual.items()}
        stories.append(CallPage(arguments=arguments, **plain, **own))
        ledger[arguments["label"]] = [run]
    verdicts = judge(stories, stored, ledger, kills)
    return [name for name, cases in verdicts.items() if cases]


@pytest.mark.parametrize(("check", "case"), BREACHES)
def test_a_breach_is_found(check, case):
    assert any(name.startswith(check) for name in broken(**case))


def test_every_check_has_such_a_test():
    assert all(any(name.startswith(check) for check, _ in BREACHES) for name in CHECKS)


def test_a_good_run_and_an_honest_unknown_pass():
    assert broken() == []
    assert broken(stored=[UNKNOWN], runs=[RUN | {"ending": None}]) == []
    assert broken(stored=[UNKNOWN], kills=[(6, 5)]) == []


def test_attempts_of_a_read_only_tool_may_overlap():
    assert broken(tool=LOOK, runs=[RUN, BESIDE], stored=[CALL | {"attempt": 2}]) == []


def test_one_run_on_a_fresh_fact_passes_beside_another_that_was_approved():
    assert broken(**ON_A_FACT, others=[LOOKED, BESIDE]) == ["runs that are not on the record"]


@pytest.mark.parametrize(
    ("tool", "other"),
    [
        ("previewed", BESIDE | {"amount": 51}),
        ("previewed", BESIDE | {"at": 4}),
        ("limited", BESIDE),
    ],
)
def test_runs_on_other_resources_in_turn_or_within_the_limit_pass(tool, other):
    assert broken(tool=tool, others=[other]) == ["runs that are not on the record"]
