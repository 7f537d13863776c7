"""A reviewer at work in Chromium. The tests share one embedded installation."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.rig.stack import PASSWORD, ROOT

TOOLS = ROOT / "tests/browser/tools.py"
PHONE = {"viewport": {"width": 375, "height": 700}}
QUESTIONS = [
    {
        "question": "Which banner should the shop show?",
        "header": "Banner",
        "options": [
            {
                "label": label,
                "description": f"A {colour} banner.",
                "preview": f'<h2 style="color:{colour}">{label} sale</h2><img src="/healthz">',
            }
            for label, colour in [("Spring", "green"), ("Winter", "blue")]
        ],
    },
    {
        "question": "Where should it appear?",
        "header": "Pages",
        "multi_select": True,
        "options": [{"label": name, "description": ""} for name in ("Home", "Basket")],
    },
]


@pytest.fixture(scope="module")
def services():
    return {}


def sign_in(page):
    page.get_by_label("Username").fill("reviewer")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.fixture(scope="module")
def session(stack, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(stack.url)
        sign_in(page)
        return context.storage_state()


@pytest.fixture
def visit(stack, browser, session):
    """Opens a call or a path, signed in. Afterwards the queue is empty again."""
    errors = []
    with ExitStack() as contexts:

        def open_page(target, **options):
            context = contexts.enter_context(browser.new_context(storage_state=session, **options))
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(stack.url + (target if isinstance(target, str) else f"/calls/{target['id']}"))
            return page

        yield open_page
    for call in stack.api("agent").get("/calls?status=pending").json()["results"]:
        stack.cancel(call)
    assert errors == []


def change(stack, label):
    return stack.submit("change", {"label": label})


def ask(stack):
    return stack.submit("ask_user_question", {"questions": QUESTIONS})


def test_a_waiting_agent_gets_the_answer(stack, visit):
    page, complaints, requested = visit("/"), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requested.append(request.url))
    call = ask(stack)
    with ThreadPoolExecutor() as agent:
        waiting = agent.submit(stack.api("agent").get, f"/calls/{call['id']}?wait=60")
        shown = page.locator("iframe:visible")
        expect(shown.content_frame.get_by_text("Spring sale")).to_have_css(
            "color", "rgb(0, 128, 0)"
        )
        page.get_by_label("Your own answer").first.fill("Second thoughts")
        expect(page.get_by_role("radio", name="Other")).to_be_checked()
        page.get_by_role("radio", name="Spring").check()
        page.get_by_role("radio", name="Winter").focus()
        expect(shown.content_frame.get_by_text("Winter sale")).to_be_visible()
        page.keyboard.press("Space")
        page.get_by_role("checkbox", name="Basket").check()
        page.get_by_label("Your own answer").last.fill("Receipts")
        page.get_by_text("Add a note").last.click()
        page.get_by_label("Note").last.fill("Until Friday.")
        page.get_by_role("button", name="Answer").click()
        result = waiting.result().json()["result"]
    assert list(result["answers"].values()) == ["Winter", ["Basket", "Receipts"]]
    assert result["annotations"]["Where should it appear?"] == {"notes": "Until Friday."}
    assert (complaints, [url for url in requested if "healthz" in url]) == ([], [])


def test_a_phone_without_javascript_answers_approves_and_rejects(stack, visit):
    question, wanted, unwanted = ask(stack), change(stack, "plain"), change(stack, "not plain")
    page = visit(question, java_script_enabled=False, **PHONE)
    expect(page.locator("iframe:visible")).to_have_count(2)
    page.get_by_label("Your own answer").first.fill("None")
    page.get_by_role("button", name="Answer").click()
    expect(page.get_by_role("alert")).to_contain_text("Question 2: Choose an option")
    page.get_by_role("checkbox", name="Home").check()
    page.get_by_role("button", name="Answer").click()
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.locator("#arguments")).to_contain_text("not plain")
    page.get_by_label("Reason or comment").fill("No.")
    page.get_by_role("button", name="Reject").press("Enter")
    assert list(stack.finished(question)["result"]["answers"].values()) == ["None", ["Home"]]
    assert [stack.finished(one)["status"] for one in (wanted, unwanted)] == [
        "succeeded",
        "rejected",
    ]


def test_progress_and_the_interim_message_appear_as_they_come(stack, visit):
    page = visit(stack.submit("slow", {"label": "slow"}))
    progress = page.locator("#progress")
    expect(progress).to_contain_text("Still working on it.")
    expect(progress.locator("li")).to_contain_text(["First half"])
    stack.release("slow-1")
    expect(progress.locator("li")).to_contain_text(["First half", "Second half"])
    stack.release("slow-2")
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    expect(progress).not_to_contain_text("Still working on it.")


def test_the_page_says_when_it_is_offline_and_then_catches_up(stack, visit):
    page = visit(change(stack, "before"))
    page.context.set_offline(True)
    expect(page.locator("#offline")).to_be_visible()
    change(stack, "meanwhile")
    page.context.set_offline(False)
    expect(page.locator("#queue")).to_contain_text("meanwhile")
    expect(page.locator("#offline")).to_be_hidden()
    expect(page).to_have_title("(2) change · Toolhub")


def test_an_expired_session_returns_to_the_call_and_its_draft(stack, visit):
    page = visit(ask(stack))
    address = page.url
    page.get_by_role("checkbox", name="Basket").check()
    page.get_by_label("Your own answer").first.fill("Autumn")
    page.get_by_label("Reason or comment").fill("Half a th")
    page.context.clear_cookies(name="toolhub_session")
    sign_in(page)
    assert page.url == address
    expect(page.get_by_label("Reason or comment")).to_have_value("Half a th")
    expect(page.get_by_label("Your own answer").first).to_have_value("Autumn")
    chosen = page.locator(":checked").evaluate_all("(all) => all.map((one) => one.value)")
    assert chosen == ["other", "1"]


def test_focus_and_a_half_typed_reason_survive_live_updates(stack, visit):
    call = change(stack, "open")
    page = visit(call)
    row, reason = page.locator(f"#row-{call['id']}"), page.get_by_label("Reason or comment")
    row.focus()
    change(stack, "second")
    expect(page.locator("#queue")).to_contain_text("second")
    expect(row).to_be_focused()
    reason.press_sequentially("Half a")
    stack.decide(call)
    expect(page.locator("#buttons")).to_have_text("This call no longer waits for a decision.")
    page.keyboard.type(" thought")
    expect(reason).to_have_value("Half a thought")


def test_the_keyboard_alone_decides_and_a_held_key_does_not(stack, visit):
    first, second = change(stack, "first key"), change(stack, "second key")
    page = visit("/")
    keys = page.keyboard
    with page.expect_navigation():
        keys.press("j")
    expect(page.locator("#arguments")).to_contain_text("second key")
    keys.press("a")
    with page.expect_navigation():
        keys.down("Enter")
    expect(page.locator("#arguments")).to_contain_text("first key")
    keys.press("a")
    expect(page.get_by_role("button", name="Approve")).to_be_focused()
    keys.down("Enter")  # It was never released, so this is a repeat.
    keys.up("Enter")
    keys.press("r")
    keys.type("just ask again")
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    assert "just ask again" in stack.finished(first)["message"]
    assert stack.finished(second)["status"] == "succeeded"
    assert (stack.ledger("first key"), stack.ledger("second key")) == (0, 1)


def test_no_page_scrolls_sideways_on_a_phone(stack, visit):
    long = "W" * 150 + " " * 300 + "OR 1=1"
    entries = [{"tool": tool, "arguments": {"label": long}} for tool in ("W" * 64, "change")]
    batch = stack.api("agent").post("/batches", json={"calls": entries, "reason": long}).json()
    options = [{"label": letter * 200, "description": long, "preview": long} for letter in "WM"]
    question = {"question": long, "header": "W" * 12, "options": options}
    calls = [
        batch["calls"][1],
        stack.submit("ask_user_question", {"questions": [question]}),
        stack.submit("look", {"label": long}, context={long: long}, wait=30),
        stack.submit("broken", {"label": long}, wait=30),
    ]
    page = visit("/", **PHONE)
    for path in ("/", "/history", "/nowhere", *(f"/calls/{call['id']}" for call in calls)):
        page.goto(stack.url + path)
        page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
