import html
import re

import pytest

from approvals.dashboard.history import calls as history_page
from tests.approvals.dashboard.reading import words
from tests.approvals.figures.conftest import clock  # noqa: F401
from toolhub.history import search


def listed(page):
    return re.findall(r'data-step href="/calls/([\w-]+)"', page)


def total(page):
    found = re.search(r'id="total"[^>]*>([^<]+)', page)
    return found and found[1]


def test_the_count_goes_past_the_page_and_stops_at_its_bound(hub, reviewer, monkeypatch):
    for _ in range(56):
        hub.submit("lookup")
    queries = ["", "q=lookup", "tool=lookup&since=today"]
    assert {total(reviewer.get(f"/history?{one}").text) for one in queries} == {"56 calls"}
    monkeypatch.setattr(search, "MOST_COUNTED", 3)
    bounded = [total(reviewer.get(f"/history?{one}").text) for one in queries[1:]]
    assert bounded == ["At least 53 calls"] * 2
    monkeypatch.setattr(search, "MOST_COUNTED", 55)
    assert total(reviewer.get("/history").text) == "At least 55 calls"


@pytest.fixture
def hurried(monkeypatch):
    """Each request has time to look at two calls, and a page has three."""
    monkeypatch.setattr(history_page, "FIRST_SECONDS", 0)
    monkeypatch.setattr(history_page, "LATER_SECONDS", 0)
    monkeypatch.setattr(search, "_FIRST_LIST", 2)
    monkeypatch.setattr(search, "PAGE_SIZE", 3)


def rest_of(page):
    found = re.search(r'id="rest" hx-get="([^"]+)"', page)
    return found and html.unescape(found[1])


def parts(reviewer, query):
    """A page, and each reply that it then asks for."""
    found = [reviewer.get(f"/history{query}").text]
    while rest := rest_of(found[-1]):
        found.append(reviewer.get(f"/history{rest}", headers={"HX-Request": "true"}).text)
    return found


def test_a_slow_search_fills_its_page_in_parts(hub, reviewer, hurried):
    a, b, c, d, e = reversed([str(hub.submit().id) for _ in range(5)])
    first, second = parts(reviewer, "?tool=refund")
    assert (listed(first), total(first)) == ([a, b], "At least 2 calls")
    assert "Searched back to" in first
    assert (listed(second), total(second)) == ([c], "At least 4 calls")
    assert ("Older" in first, "Newest" in second) == (False, False)
    older = html.unescape(re.search(r'rel="next" href="([^"]+)"', second)[1])
    [last] = parts(reviewer, older)
    assert (listed(last), "Newest" in last, "Older" in last) == ([d, e], True, False)
    without_scripts = reviewer.get(f"/history{rest_of(first)}").text
    assert listed(without_scripts) == [c, d]  # It is a new page, with room for three.


def test_nothing_matches_only_once_everything_is_searched(hub, reviewer, hurried):
    calls = [hub.decide(hub.submit(arguments={"order_id": one}), "reject") for one in "ABCDE"]
    pages = parts(reviewer, "?review=approved")
    assert ["No call matches" in page for page in pages] == [False, False, True]
    # Where a search has got to may be a call of another team.
    assert not any(call.id.hex in "".join(pages).replace("-", "") for call in calls)


def test_the_dates_that_were_used_are_shown(clock, reviewer):  # noqa: F811
    page = reviewer.get("/history?since=this+month&until=31+December&tz=Europe/Paris").text
    assert "From 28 Feb 2026, 23:00:00 UTC Before 31 Dec 2026, 23:00:00 UTC" in words(page)


def test_filters_narrow_the_list_and_combine(hub, reviewer):
    other = hub.add_agent("other")
    pending = hub.submit(arguments={"order_id": "Apple"})
    done = hub.run(hub.submit("lookup", {"order_id": "Pear"}))
    rejected = hub.decide(hub.submit(agent=other), "reject", comment="Too dear")
    for query, calls in {
        "": [rejected, done, pending],
        "status=pending": [pending],
        "status=succeeded,rejected": [rejected, done],
        "tool=refund": [rejected, pending],
        "agent=OTHER": [rejected],
        "q=apple": [pending],
        "q=too+dear": [rejected],
        f"q={done.id}": [done],
        "q=lookup": [done],
        "q=OTHER+refund": [rejected],
        "q=refund+apple": [pending],
        f"q={str(done.id)[:23]}": [done],
        f"q={done.id.hex[:20].upper()}…": [done],
        "q=0100aa": [],
        "tool=refund&agent=agent": [pending],
        "tool=lookup&status=pending": [],
    }.items():
        page = reviewer.get(f"/history?{query}").text
        assert listed(page) == [str(call.id) for call in calls], query
        assert ("No call matches" in page) == (not calls)
        assert total(page) == {0: None, 1: "1 call"}.get(len(calls), f"{len(calls)} calls")


@pytest.mark.parametrize(
    "query",
    [
        "status=nonsense",
        "cursor=7",
        "cursor=" + "A" * 60,
        "q=%00",
        "tool=" + "t" * 65,
        "review=x",
        "held_by=x",
    ],
)
def test_a_bad_filter_is_named(reviewer, query):
    reply = reviewer.get(f"/history?{query}")
    assert reply.status_code == 400
    assert f"<code>{query.partition('=')[0]}</code> cannot be used" in reply.text


def test_paging_keeps_the_filter_and_repeats_nothing_as_calls_arrive(hub, reviewer):
    hub.submit("lookup")
    calls = [hub.submit() for _ in range(52)]
    first = reviewer.get("/history?tool=refund").text
    hub.submit()
    older = html.unescape(re.search(r'rel="next" href="([^"]+)"', first)[1])
    second = reviewer.get(f"/history{older}").text
    assert listed(first) + listed(second) == [str(call.id) for call in reversed(calls)]
    assert 'rel="next"' not in second


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize(("url", "queries"), [("/history", 18), ("/", 22), ("/live/count", 5)])
def test_the_queries_do_not_grow_with_the_list(
    hub, reviewer, django_assert_num_queries, size, url, queries
):
    for number in range(size):
        hub.decide(hub.submit())
        hub.submit(agent=hub.add_agent(f"agent-{number}") if number else None)
    reviewer.get(url)
    with django_assert_num_queries(queries):
        reviewer.get(url)
