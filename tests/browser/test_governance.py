"""Several reviewers at work in Chromium, under a policy."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.rig.stack import PASSWORD, PEOPLE, ROOT

TOOLS = ROOT / "tests/browser/refund_tools.py"
FINANCE = dict.fromkeys(["first", "second", "requester"], (["reviewer"], ["finance"]))
STACK = {"people": PEOPLE | FINANCE}
POLICY = """
rules:
  - name: large-refunds
    tools: [refund]
    when: args.amount > 500
    effect: ask
    reviewers: [finance]
    approvals: 2
"""


@pytest.fixture(scope="module")
def services():
    return {}


@pytest.fixture
def visit(stack, browser):
    """Signs a person in, at a call or at the queue. Afterwards the queue is empty again."""
    complaints = []
    with ExitStack() as contexts:

        def open_page(name, call=None, **options):
            page = contexts.enter_context(browser.new_context(**options)).new_page()
            page.on("pageerror", lambda error: complaints.append(error))
            page.goto(f"{stack.url}/calls/{call['id']}" if call else stack.url)
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(PASSWORD)
            button(page, "Sign in").click()
            expect(button(page, "Sign out")).to_be_visible()
            return page

        yield open_page
    for call in stack.api("agent").get("/calls?status=pending").json()["results"]:
        stack.cancel(call)
    assert complaints == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_large_refund_takes_an_edit_and_two_from_finance_but_not_its_requester(stack, visit):
    (stack.folder / "policy.yaml").write_text(POLICY)
    stack.cli("policy", "apply", stack.folder / "policy.yaml")
    arguments = {"order_id": "A-1", "amount": "900.00"}
    call = stack.submit("refund", arguments, context={"on_behalf_of": "Requester"})

    requester = visit("requester", call)
    expect(requester.locator("#effect")).to_contain_text("Refunds 900.00; 100.00 remains.")
    expect(requester.locator("#buttons")).to_contain_text("made on your behalf")
    expect(button(requester, "Approve")).to_have_count(0)
    approval = {"decision": "approve", "digest": stack.get(call)["digest"]}
    refused = stack.api("requester").post(f"/calls/{call['id']}/decisions", json=approval)
    assert refused.status_code == 403

    first = visit("first")
    first.get_by_role("link", name="Edit…").click()
    first.get_by_label("amount").fill("750.50")
    button(first, "Review the change").click()
    expect(first.locator("#difference")).to_contain_text('Before "900.00" After "750.50"')
    expect(first.locator("#consequences")).to_contain_text("2 approvals from finance")
    button(first, "Save the edit").click()
    expect(first.locator("#effect")).to_contain_text("Refunds 750.50; 249.50 remains.")
    button(first, "Approve").click()
    expect(first.locator(".decided")).to_contain_text("waits for others")
    assert stack.get(call)["status"] == "pending"

    second = visit("second")
    expect(second.locator(".row")).to_contain_text("Approved by first · Needs 1 more from finance")
    expect(second.locator("#arguments")).to_contain_text('Asked for "900.00" Now "750.50"')
    button(second, "Approve").click()
    expect(first.locator(".decided")).to_contain_text("Succeeded")
    assert (stack.ledger("A-1 750.50"), stack.ledger("A-1 900.00")) == (1, 0)


def test_a_late_preview_arrives_without_losing_the_comment(stack, visit):
    page = visit("reviewer")
    call = stack.submit("refund", {"order_id": "slow", "amount": "5"})
    expect(page.locator("#effect")).to_contain_text("being taken")
    expect(button(page, "Approve")).to_have_count(0)
    page.get_by_label("Reason or comment").fill("Typed early.")
    stack.release("slow preview")
    button(page, "Approve").click()
    assert stack.finished(call)["decisions"][0]["comment"] == "Typed early."


def test_an_edit_without_javascript_leaves_untouched_fields_exact(stack, visit):
    sent = {
        "title": "Old",
        "lines": "\n\none\ntwo \n",
        "crlf": "a\r\nb\u200b\tc\r",
        "spaced": " <a> &amp; ",
        "id": 9007199254740993,
        "either": "5",
    }
    call = stack.submit("write", sent)
    page = visit("reviewer", call, java_script_enabled=False)
    page.get_by_role("link", name="Edit…").click()
    page.get_by_label("title").fill("New")
    page.get_by_label("title").press("Enter")
    button(page, "Save and approve").press("Enter")
    assert stack.finished(call)["arguments"] == sent | {"title": "New"}


def test_a_selection_survives_live_updates_and_is_decided_together(stack, visit):
    calls = [stack.submit("change", {"label": f"bulk {number}"}) for number in range(3)]
    page = visit("reviewer")
    for at in (0, 2):
        page.get_by_label("Select change").nth(at).check()
    stack.submit("change", {"label": "late"})
    expect(page.locator(".row")).to_have_count(4)
    expect(page.locator("#selected")).to_have_text("2 selected")
    button(page, "Review together…").click()
    button(page, "Approve the ticked calls").click()
    expect(page.get_by_text("Succeeded")).to_have_count(2)
    assert [stack.get(call)["status"] for call in calls] == ["succeeded", "pending", "succeeded"]


def test_a_grant_is_made_only_by_its_own_button(stack, visit):
    page = visit("reviewer", stack.submit("change", {"label": "granted"}))
    page.get_by_text("Stop asking about calls like this one").click()
    page.get_by_label("How many more calls").fill("1")
    page.get_by_label("How many more calls").press("Enter")
    button(page, "Approve and grant").click()
    expect(page.locator(".decided")).to_be_visible()
    again = [stack.submit("change", {"label": "granted"})["status"] for _ in range(2)]
    assert [status == "pending" for status in again] == [False, True]
