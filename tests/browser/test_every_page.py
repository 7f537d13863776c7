"""Every page passes axe in light and in dark, fits a phone, and raises no error in the browser."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser import tour
from tests.runs.test_live import provider

__all__ = ["provider"]

TOOLS, STACK = tour.TOOLS, tour.STACK
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}

_UNFOLD = "document.querySelectorAll('details').forEach(one => { one.name = ''; one.open = true })"
# A preview's frame holds an agent's HTML, and may run no script.
_AXE = """only => axe.run({resultTypes: ["violations"], iframes: false, preload: false, ...only})
    .then(found => found.violations
        .filter(rule => ["serious", "critical"].includes(rule.impact))
        .flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html.slice(0, 120)}`)))"""


@pytest.fixture(scope="module")
def services():
    return {}


@pytest.fixture(scope="module")
def calls(stack, provider):
    return tour.fill(stack, provider)


@pytest.fixture
def page(stack, browser):
    errors = []
    with browser.new_context(base_url=stack.url, viewport=WIDE) as context:
        context.add_init_script(Axe().axe_script)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.goto("/")
        yield page
    assert errors == []


def faults(page):
    """What is wrong with the page as it stands: wide and light, then on a phone in the dark."""
    page.evaluate(_UNFOLD)
    page.evaluate("Promise.all(document.getAnimations().map(one => one.finish()))")
    found = page.evaluate(_AXE, {})
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    found += page.evaluate(_AXE, {"runOnly": ["color-contrast", "scrollable-region-focusable"]})
    if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
        found.append("It is wider than a phone.")
    page.set_viewport_size(WIDE)
    page.emulate_media(color_scheme="light")
    return [f"{page.url} {fault}" for fault in found]


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_the_check_finds_faults(page):
    page.evaluate("document.querySelector('main').innerHTML += '<button></button><img width=900>'")

    assert [fault.split()[1] for fault in faults(page)] == ["button-name:", "image-alt:", "It"]


def test_every_page_that_links_lead_to(stack, calls, page):
    found = faults(page)
    tour.sign_in(page)
    bulk = f"/calls/bulk?decision=approve&call={calls['pending'].removeprefix('/calls/')}"
    seen = set()
    for path in tour.walk(page, stack.url, ["/", "/tools/broken", bulk, *calls.values()]):
        seen.add(tour.route_of(path))
        found += faults(page)

    assert found == []
    assert seen == tour.PAGES


def test_the_pages_that_forms_lead_to(stack, calls, page):
    tour.sign_in(page)
    page.get_by_role("button", name="More").click()
    found = faults(page)

    page.get_by_role("link", name="Agents").click()
    page.get_by_text("New agent…").click()
    page.get_by_label("Name", exact=True).fill("a shop")
    page.get_by_label("Allowed tools").fill("look")
    press(page, "Add the agent")
    expect(page.get_by_role("alert")).to_contain_text("cannot be the name")
    found += faults(page)
    page.get_by_label("Name", exact=True).fill("shop")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(page, "Add the agent")
    page.locator(".once").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    stack.keys["shop"] = page.evaluate("navigator.clipboard.readText()")
    assert [tool["name"] for tool in stack.api("shop").get("/tools").json()["results"]] == ["look"]
    found += faults(page)
    page.reload()
    assert stack.keys["shop"] not in page.content()

    page.goto("/tools/look/try")
    press(page, "Submit the call")
    found += faults(page)
    page.get_by_role("textbox", name="label").fill("tried")
    press(page, "Submit the call")
    expect(page).to_have_url(re.compile("/calls/"))
    assert stack.noted("tried") == 1

    page.goto(f"{calls['pending']}/edit")
    page.get_by_role("textbox", name="amount").fill("35")
    press(page, "Review the change")
    found += faults(page)
    page.goto("/nowhere")
    assert found + faults(page) == []
