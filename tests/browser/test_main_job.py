from playwright.sync_api import expect

from tests.rig.stack import PASSWORD


def test_a_call_runs_once_after_approval_and_never_after_rejection(stack, browser):
    wanted = stack.submit("change", {"label": "wanted"})
    unwanted = stack.submit("change", {"label": "unwanted"})
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    page.goto(f"{stack.url}/calls/{wanted['id']}")
    page.get_by_label("Username").fill("reviewer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_title("(2) change · Toolhub")
    stack.finished(stack.submit("look", {"label": "the worker is at work"}))
    assert stack.ledger("wanted") == 0

    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator(".decided")).to_contain_text("Succeeded")
    expect(page.locator("#arguments")).to_contain_text('"unwanted"')
    page.get_by_label("Reason or comment").fill("Not this one.")
    page.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    assert "Not this one." in stack.finished(unwanted)["message"]

    stack.submit("change", {"label": "later"})
    expect(page.locator("#arguments")).to_contain_text('"later"')
    assert (stack.ledger("wanted"), stack.ledger("unwanted")) == (1, 0)

    page.goto(f"{stack.url}/history")
    page.goto(f"{stack.url}/api/docs")
    page.locator(".opblock").first.wait_for()
    assert complaints == []
