import html
import re

import pytest


def listed(page):
    return re.findall(r'data-step href="/calls/([\w-]+)"', page)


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
        "tool=refund&agent=agent": [pending],
        "tool=lookup&status=pending": [],
    }.items():
        page = reviewer.get(f"/history?{query}").text
        assert listed(page) == [str(call.id) for call in calls], query
        assert ("No call matches" in page) == (not calls)


@pytest.mark.parametrize("query", ["status=nonsense", "cursor=7", "q=%00", "tool=" + "t" * 65])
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
@pytest.mark.parametrize(("url", "queries"), [("/history", 14), ("/", 16), ("/live/count", 4)])
def test_the_queries_do_not_grow_with_the_list(
    hub, reviewer, django_assert_num_queries, size, url, queries
):
    for number in range(size):
        hub.decide(hub.submit())
        hub.submit(agent=hub.add_agent(f"agent-{number}") if number else None)
    reviewer.get(url)
    with django_assert_num_queries(queries):
        reviewer.get(url)
