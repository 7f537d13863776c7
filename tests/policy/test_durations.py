from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolhub.policy.durations import parse_duration, spell


@pytest.mark.parametrize("text", ["90m", "1h30m", "1.5H", " 1 hour, 30 mins ", "1 hr and 1800 s"])
def test_spellings_of_a_duration_agree(text):
    assert parse_duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["", "4", "1h30", "-1h", "0s", "1 month", "1,5h", "9999999999w"])
def test_an_unclear_duration_is_refused_with_a_remedy(text):
    with pytest.raises(ValueError, match=r"; (write|use) "):
        parse_duration(text)


def test_a_duration_is_spelled_in_words():
    assert spell(timedelta(hours=4)) == "4 hours"
    assert spell(timedelta(days=1, minutes=30)) == "1 day 30 minutes"
    assert spell(timedelta()) == "0 seconds"


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**8))
def test_what_is_spelled_reads_back(seconds):
    assert parse_duration(spell(timedelta(seconds=seconds))).total_seconds() == seconds
