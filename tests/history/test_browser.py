import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.rig.stack import PASSWORD

TOOLS = Path(__file__).with_name("hurried_tools.py")
STACK = {"CONCURRENCY": 1}


@pytest.fixture(scope="module")
def services():
    return {}


def test_an_auditor_searches_in_their_own_zone_and_exports(stack, browser):
    wanted = stack.submit("change", {"label": "order A-1042"})
    for label in "order A-7", "order A-8":
        stack.submit("change", {"label": label})
    page, complaints = browser.new_page(timezone_id="Asia/Tokyo", locale="en-GB"), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.goto(f"{stack.url}/history")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()

    page.get_by_label("Search").fill("a-1042")
    page.get_by_label("From").fill("3/4/2020")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("alert")).to_contain_text("could mean 4 March or 3 April")
    page.get_by_label("From").fill("3 April 2020")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(f"{stack.url}/history?q=a-1042&since=3+April+2020&tz=Asia%2FTokyo")
    expect(page.locator(".applied time")).to_have_text("3 Apr 2020, 00:00:00")
    expect(page.locator(".calls tbody tr")).to_have_count(1)

    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("group", name="Calls").get_by_role("button", name="CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [wanted["id"]]
    page.goto(f"{stack.url}/events")
    expect(page.locator("tbody tr").first).to_contain_text("since: 2020-04-02T15:00:00")

    # Each request has time for one call, so these pages fill themselves in.
    assert "Searched back to" in page.goto(f"{stack.url}/history?tool=change").text()
    expect(page.locator("#total")).to_have_text("3 calls")
    expect(page.locator(".calls .summary")).to_contain_text(["A-8", "A-7", "A-1042"])
    expect(page.locator(".calls tbody tr")).to_have_count(3)
    soon = f"{datetime.now(UTC) + timedelta(minutes=30):%Y-%m-%dT%H:%M:%SZ}"
    assert "Searched back to" in page.goto(f"{stack.url}/history?tool=change&since={soon}").text()
    expect(page.get_by_role("heading", name="No call matches")).to_be_visible()
    expect(page.get_by_role("table")).to_be_hidden()
    assert complaints == []


def test_the_example_in_the_api_docs_works_once_a_key_is_entered(stack, browser):
    page = browser.new_page()
    page.goto(f"{stack.url}/api/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_role("textbox").fill(stack.api("agent").headers["Authorization"].split()[1])
    with page.expect_response("**/api/schema"):
        page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_text("Submit a call", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    expect(page.locator("textarea")).not_to_contain_text("lookup_order")
    with page.expect_response("**/api/v1/calls") as reply:
        page.get_by_role("button", name="Execute").click()
    assert reply.value.status == 201
