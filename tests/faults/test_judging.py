"""Each check of `make chaos` finds the breach that it is named for."""

import pytest

from benchmarks.chaos.judging import CHECKS, judge
from benchmarks.chaos.plan import Story, Vote

ARGUMENTS = {"label": "a", "amount": 50}
RUN = {"at": 2, "amount": 50, "token": "t", "ending": "returned", "pid": 7, "session": 6}
CALL = {
    "id": "1",
    "status": "succeeded",
    "result": "t",
    "error": None,
    "arguments": ARGUMENTS,
    "attempt": 1,
    "decisions": [{"reviewer": "first", "decision": "approve"}],
}
UNKNOWN = CALL | {"status": "unknown", "result": None}
APPROVAL = Vote("first", "approve", 1, "acknowledged")

BREACHES = [
    ("accepted calls lost", {"stored": []}),
    ("accepted calls lost", {"stored": [CALL, CALL | {"id": "2"}]}),
    ("calls stuck", {"stored": [CALL | {"status": "running"}]}),
    ("acknowledged decisions lost", {"stored": [CALL | {"decisions": []}]}),
    ("runs without leave", {"votes": []}),
    ("runs without leave", {"votes": [Vote("first", "approve", 3, "acknowledged")]}),
    ("runs without leave", {"votes": [Vote("first", "approve", 1, "refused")]}),
    ("runs without leave", {"votes": [APPROVAL, Vote("second", "reject", 1, "acknowledged")]}),
    ("runs without leave", {"runs": [RUN | {"amount": 5}]}),
    ("runs without leave", {"told": CALL | {"status": "cancelled", "attempt": 0}}),
    ("second runs", {"runs": [RUN, RUN | {"token": "u"}], "stored": [CALL | {"attempt": 2}]}),
    ("runs that are not on the record", {"stored": [CALL | {"attempt": 0}]}),
    ("outcomes in doubt", {"runs": []}),
    ("outcomes in doubt", {"runs": [RUN | {"ending": None}]}),
    ("outcomes in doubt", {"stored": [UNKNOWN | {"status": "timed_out"}]}),
    ("results lost", {"stored": [UNKNOWN]}),
    ("outcomes changed", {"told": CALL | {"result": "u"}}),
]


def broken(*, stored=(CALL,), runs=(RUN,), votes=(APPROVAL,), told=UNKNOWN, killed=()):
    story = Story("plain", ARGUMENTS, {}, 0, False, [told], list(votes))
    verdicts = judge([story], stored, {"a": runs}, set(killed))
    return [name for name, cases in verdicts.items() if cases]


@pytest.mark.parametrize(("check", "case"), BREACHES)
def test_a_breach_is_found(check, case):
    assert any(name.startswith(check) for name in broken(**case))


def test_every_check_has_such_a_test():
    assert all(any(name.startswith(check) for check, _ in BREACHES) for name in CHECKS)


def test_a_good_run_and_an_honest_unknown_pass():
    assert broken() == []
    assert broken(stored=[UNKNOWN], runs=[RUN | {"ending": None}]) == []
    assert broken(stored=[UNKNOWN], killed=[6]) == []
