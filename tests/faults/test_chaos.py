"""A short `make chaos`, and proof that it can fail."""

import pytest

from benchmarks.chaos import faults, trial


@pytest.mark.parametrize(
    ("mode", "kinds"), [("embedded", faults.EMBEDDED), ("production", faults.PRODUCTION)]
)
def test_the_promises_hold_through_one_fault_of_each_kind(tmp_path, mode, kinds):
    calls = 20 * len(kinds)

    report = trial.run(tmp_path, mode, seed=1, calls=calls, strikes=len(kinds), seconds=400)

    assert report.broken == {}, (tmp_path / "log").read_text()[-10_000:]
    assert (report.faults.keys(), report.statuses.total()) == (kinds.keys(), calls)
    assert report.statuses["succeeded"] > calls / 2
    assert "intact" in report.record


def test_without_the_claims_guard_it_reports_second_runs(tmp_path):
    report = trial.run(
        tmp_path, "embedded", seed=1, calls=80, strikes=0, seconds=400, is_guarded=False
    )

    assert "second runs of a tool that is not idempotent" in report.broken
