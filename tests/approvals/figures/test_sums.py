from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.dashboard.overview import charts, periods
from approvals.figures import reading, summing, time_blocks
from approvals.figures.counts import Histogram, Timing, timed
from approvals.models import Dimension, Sum
from tests.approvals.figures.playing import finish, lose, start
from toolhub.audit.models import Event

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def everything():
    return dict(reading.ever(Dimension.ALL)[""])


def test_a_call_counts_once_it_finishes_under_the_time_of_its_submission(hub, clock):
    submitted, slow = clock.now, start(hub)
    clock.advance(days=40)
    finish(hub, start(hub), "failed")
    summing.catch_up()
    assert everything() == {"failed": 1}

    finish(hub, slow)
    assert [summing.sum_up(), summing.sum_up()] == [1, 0]
    assert everything() == {"failed": 1, "succeeded": 1}
    then = reading.between(
        Dimension.AGENT, submitted, submitted + timedelta(hours=1), Sum.objects.all()
    )
    assert then == {"agent": {"succeeded": 1}}


@pytest.mark.parametrize("is_summed_while_unknown", [True, False])
def test_a_settled_call_moves_to_its_outcome_and_has_no_running_time(hub, is_summed_while_unknown):
    call = start(hub)
    lose(hub, call)
    if is_summed_while_unknown:
        summing.catch_up()
        assert everything() == {"unknown": 1}
    finish(hub, call)
    summing.catch_up()
    assert everything() == {"succeeded": 1, "settled": 1}
    assert Histogram(reading.ever(Dimension.TOOL)["lookup"], Timing.RAN).count == 0


@pytest.mark.parametrize("meanwhile", ["summed", "settled"])
def test_a_call_that_changes_in_mid_round_counts_once(hub, monkeypatch, meanwhile):
    call, work_out = start(hub), summing._additions
    lose(hub, call)

    def interrupted(calls):
        monkeypatch.undo()
        summing.sum_up() if meanwhile == "summed" else finish(hub, call)
        return work_out(calls)

    monkeypatch.setattr(summing, "_additions", interrupted)
    summing.catch_up()
    right = {"summed": {"unknown": 1}, "settled": {"succeeded": 1, "settled": 1}}
    assert everything() == right[meanwhile]


def test_a_damaged_event_does_not_hold_up_the_sums(hub, caplog):
    call = hub.decide(hub.submit(), "reject", comment="No.")
    Event.objects.create(chain=call.chain, seq=9, at=call.created_at, body="not JSON")
    summing.catch_up()
    assert everything() == {"rejected": 1}
    assert f"call {call.id} are damaged" in caplog.text


def test_the_job_finds_its_calls_by_their_index(db):
    sql, parameters = summing.unsummed()[:1].query.sql_with_params()
    with connection.cursor() as cursor:
        plan = cursor.execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall()
    assert "call_unsummed" in str(plan)


@seeded
@given(st.integers(1_900_000, 2_000_000), st.integers(0, 40_000))
def test_blocks_cover_a_period_exactly_and_are_few(first, length):
    start, end = first * 900, (first + length) * 900
    found = sorted((at, at + run.step) for run in time_blocks.covering(start, end) for at in run)
    assert [start, *(until for _, until in found)] == [*(since for since, _ in found), end]
    assert all((until - since, since) in time_blocks.containing(since) for since, until in found)
    assert len(found) <= 2 * (3 + 23 + 31) + 13


@seeded
@given(
    st.sampled_from(list(periods.SHAPES)),
    st.sampled_from(["UTC", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"]),
    # Around the changes of the clocks in those zones.
    st.sampled_from([datetime(2026, *day, tzinfo=UTC) for day in [(4, 4), (9, 5), (10, 3)]]),
    st.integers(0, 3 * 24 * 60),
)
def test_the_steps_of_a_period_are_whole_blocks_that_lead_up_to_now(key, zone, day, minutes):
    now = day + timedelta(minutes=minutes)
    steps = periods.period(key, now, ZoneInfo(zone)).steps
    edges = [step.since.timestamp() for step in steps] + [steps[-1].until.timestamp()]
    assert edges == sorted(set(edges))
    assert edges[-2] <= now.timestamp() < edges[-1]
    assert all(edge % time_blocks.QUARTER == 0 for edge in edges)


@seeded
@given(st.lists(st.integers(0, 10**9), min_size=1), st.sampled_from([50, 95]))
def test_a_percentile_is_within_a_third_of_the_true_one(milliseconds, percent):
    counts = Counter()
    for one in milliseconds:
        counts.update(timed(Timing.RAN, timedelta(milliseconds=one)))
    true = sorted(milliseconds)[-(-len(milliseconds) * percent // 100) - 1] / 1000
    assert Histogram(counts, Timing.RAN).percentile(percent) == pytest.approx(true, 1 / 3, 0.001)


def test_rounding_hides_neither_one_failure_nor_one_rejection():
    shares = [charts.share(part, 10_000) for part in (0, 1, 250, 5000, 9960, 9999, 10_000)]
    assert shares == ["0%", "<0.1%", "2.5%", "50%", "99.6%", ">99.9%", "100%"]
