"""Pages give times in the reader's zone."""

import re
from zoneinfo import ZoneInfo

import pytest

from approvals.dashboard.components.time_zone import COOKIE
from tests.approvals.dashboard.reading import section, words
from tests.calls.test_sweep import lose
from toolhub import define_tool
from toolhub.calls.models import Grant


@pytest.fixture
def reader(reviewer):
    reviewer.cookies[COOKIE] = "Asia/Tokyo"
    return reviewer


def in_tokyo(at):
    return f"{at.astimezone(ZoneInfo('Asia/Tokyo')):%b %Y, %H:%M:%S} JST"


def test_a_calls_page_has_no_raw_timestamp_even_in_its_message(hub, reader):
    hub.offer(define_tool(hub.tools[0].fn, max_concurrency=1))
    lost = lose(hub, hub.decide(hub.submit()))
    waiting = hub.decide(hub.submit("refund", {"order_id": "B"}))

    page = words(reader.get(waiting.get_absolute_url()).text)

    assert page.count(in_tokyo(lost.held_until)) >= 2
    assert not re.search(r"\d{4}-\d\d-\d\d[ T]|UTC", page)


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("2030-01-02T03:04:05+01:00", "2030-01-02T02:04:05.000+00:00"),
        ("2030-01-02T03:04:05", None),
        ("2030-13-02T03:04:05Z", None),
        ("0001-01-01T00:00:00+01:00", None),
    ],
)
def test_a_time_in_a_value_stays_exact_with_the_readers_time_beside_it(hub, reader, text, instant):
    call = hub.submit("refund", {"order_id": text})

    shown = section(reader.get(call.get_absolute_url()).text, "arguments")

    assert f'"{text}"' in words(shown)
    assert re.findall('<time datetime="(.*?)"', shown) == ([instant] if instant else [])


def test_the_confirmation_of_an_approval_names_its_grant_and_when_it_ends(hub, reader):
    def approve(decision):
        call = hub.submit()
        form = {"decision": decision, "digest": call.digest, "minutes": 60, "uses": 3}
        return words(reader.post(call.get_absolute_url(), form, follow=True).text)

    assert "You also made" not in approve("approve")
    page, grant = approve("grant"), Grant.objects.get()
    assert f"You also made grant {grant.id} for up to 3 more calls like it" in page
    assert in_tokyo(grant.expires_at) in page
