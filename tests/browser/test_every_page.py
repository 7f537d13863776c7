"""Every page passes axe in light and in dark, fits a phone, keeps drafts and raises no error."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.agents.runs.test_live import provider
from tests.browser import tour
from tests.routes.table import route_of

__all__ = ["provider"]

TOOLS, STACK = tour.TOOLS, tour.STACK
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}

# A new page must go into one of these. The first kind follows along by itself.
LIVE = ["/", "/calls/{id}", "/runs/{id}", "/unknown", "/workers", "/stuck", "/brakes", "/grants"]
LIVE += ["/runs", "/notifications"]
STILL = ["/history", "/events", "/overview", "/quality", "/record", "/sources", "/api/docs"]
STILL += ["/calls/{id}/edit", "/calls/bulk", "/policy", "/policy/versions/1", "/account"]
STILL += ["/tools", "/tools/x", "/tools/x/versions/x", "/tools/x/try", "/http-tools", "/agents"]
STILL += ["/http-tools/x", "/agents/x", "/people", "/people/x"]
STILL += ["/account/factors", "/account/confirm", "/account/slack"]

_FIELDS = """[...document.querySelectorAll("form[method=post] :is(input, textarea, select)[name]")]
    .filter(one => !["hidden", "file"].includes(one.type) && !one.disabled && !one.readOnly)"""
_IS_SECRET = "one.matches('[type=password], [data-secret]')"
_CHANGE_EVERY_FIELD = f"""{_FIELDS}.forEach(one => {{
    if (one.type === "checkbox" || one.type === "radio") one.checked = !one.checked;
    else if (one.options) one.selectedIndex = one.options.length - 1;
    else one.value = {_IS_SECRET} ? "a-secret" : one.type === "number" ? "7" : "typed";
    one.dispatchEvent(new Event("input", {{bubbles: true}}));
}})"""
_ENTRIES = f"{_FIELDS}.map(one => [one.name, {_IS_SECRET} ? '' : one.value, one.checked])"
# A form that saves what it was filled with must say which version of that it saw.
_UNGUARDED = """[...document.querySelectorAll("form[method=post]")].filter(form =>
    [...form.querySelectorAll("button")].some(button => button.textContent === "Save")
    && !form.querySelector("[name=seen]")).length"""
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
        page = context.new_page()
        # Chromium compiles this once, but it would compile an evaluated script for every page.
        page.add_init_script(f"window.loadAxe = () => {{ {Axe().axe_script}\n}}")
        page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.goto("/")
        yield page
    assert errors == []


def faults(page):
    """What is wrong with the page as it stands: wide and light, then on a phone in the dark."""
    page.evaluate("() => { if (!window.axe) loadAxe() }")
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


def has_kept_a_draft(page):
    """Type into every field, and check that a reload keeps all but the secrets. False if none."""
    if not page.evaluate(_ENTRIES):
        return False
    page.evaluate(_CHANGE_EVERY_FIELD)
    typed = page.evaluate(_ENTRIES)
    page.reload()
    assert page.evaluate(_ENTRIES) == typed, page.url
    assert "a-secret" not in page.evaluate("JSON.stringify(sessionStorage)"), page.url
    page.evaluate("sessionStorage.clear()")
    return True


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
    seen, polling, typed_into = set(), set(), set()
    starts = ["/", "/tools/broken", "/account/confirm", "/account/slack", bulk, *calls.values()]
    for path in tour.walk(page, stack.url, starts):
        seen.add(route := route_of(path))
        if page.locator("main [hx-trigger^=every]").count():
            polling.add(route)
        assert page.evaluate(_UNGUARDED) == 0, path
        found += faults(page)
        has_new_form = route not in typed_into or path in (calls["question"], calls["unknown"])
        if has_new_form and has_kept_a_draft(page):
            typed_into.add(route)

    assert found == []
    assert seen == tour.PAGES
    assert polling == set(map(route_of, LIVE)) == tour.PAGES - set(map(route_of, STILL))
    assert typed_into >= set(map(route_of, ["/calls/{id}/edit", "/calls/bulk", "/http-tools/x"]))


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
