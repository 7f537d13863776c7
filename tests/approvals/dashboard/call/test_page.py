import pytest

from agents.identity import agent_actions
from tests.approvals.dashboard.reading import polled, section, words
from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.calls.deployment import catalogue
from toolhub.calls.review.rejudging import rejudge
from toolhub.tools.loading import Toolbox
from toolhub.worker.leases import LeaseKeeper


@define_tool(name="refund")
def dearer_refund(order_id: str, amount: float = 10, fee: int = 99) -> None:
    """Refund an order, for a fee."""


def test_a_changed_call_loses_its_buttons_and_refuses_the_old_form(hub, reviewer):
    call = hub.submit()
    url = call.get_absolute_url()
    poll = polled(reviewer.get(url).text, "follow")
    assert reviewer.get(poll).status_code == 204
    hub.offer(dearer_refund)
    rejudge(hub.get(call), dearer_refund, actor=OPERATOR)
    update = reviewer.get(poll).text
    assert "This call has changed since you opened it" in update
    assert "innerHTML:#buttons" in update
    assert reviewer.get(polled(update, "follow")).status_code == 204
    refused = reviewer.post(url, {"decision": "approve", "digest": call.digest})
    assert (refused.status_code, hub.get(call).status) == (409, "pending")
    assert "fee99" in words(section(refused.text, "arguments"))


def test_the_queue_catches_up_whatever_replies_were_dropped(hub, reviewer):
    first = hub.submit()
    poll = polled(reviewer.get("/").text, "queue")
    second = hub.submit()
    reviewer.get(poll)
    hub.decide(first)
    update = reviewer.get(poll).text
    assert (f"row-{first.id}" in update, f"row-{second.id}" in update) == (False, True)
    assert reviewer.get(polled(update, "queue")).status_code == 204


@pytest.mark.parametrize(
    ("role", "may"), [("admin", True), ("reviewer", False), ("auditor", False)]
)
def test_only_an_admin_cancels(hub, sign_in, role, may):
    call, client = hub.submit(), sign_in(role)
    url = call.get_absolute_url()
    assert ("Cancel this call" in client.get(url).text) == may
    client.get(f"{url}/cancel")
    assert hub.get(call).status == "pending"
    reply = client.post(f"{url}/cancel")
    expected = (302, "cancelled") if may else (403, "pending")
    assert (reply.status_code, hub.get(call).status) == expected


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda hub, _: agent_actions.set_active(hub.agent, False, actor=OPERATOR), "is disabled"),
        (lambda hub, _: agent_actions.set_allowed(hub.agent, ["x"], actor=OPERATOR), "no longer"),
        (lambda *_: (catalogue.set_toolbox(Toolbox()), catalogue.register()), "has been removed"),
        (lambda _, keeper: keeper.withdraw(), "No live worker"),
    ],
)
def test_a_warning_appears_when_an_approval_would_not_run(hub, reviewer, change, warning):
    keeper = LeaseKeeper(hub.worker, 1)
    keeper.announce()
    page = reviewer.get(hub.submit().get_absolute_url()).text
    assert warning not in page
    change(hub, keeper)
    update = reviewer.get(polled(page, "follow")).text
    assert (warning in update, update.count("notice warn")) == (True, 1)


@pytest.mark.parametrize("role", ["admin", "reviewer", "auditor"])
def test_a_traceback_is_for_admins_only(hub, sign_in, role):
    @define_tool(read_only=True)
    def broken() -> None:
        """Fail."""
        raise ValueError("Out of stock")

    hub.offer(broken)
    call, client = hub.run(hub.submit("broken", {})), sign_in(role)
    for url in (call.get_absolute_url(), f"/live/calls/{call.id}"):
        page = client.get(url).text
        assert "ValueError: Out of stock" in words(page)
        assert ("call/test_page.py" in page) == (role == "admin")


def test_every_kind_of_page_counts_the_waiting_calls(hub, reviewer):
    url = hub.submit().get_absolute_url()

    for path in ("/", url, f"{url}/edit", "/calls/bulk", "/grants", "/history"):
        page = reviewer.get(path).text
        assert ("<title>(1) " in page, 'data-count="1"' in page) == (True, True), path


def test_repairs_are_listed(hub, reviewer):
    call = hub.submit(arguments={"order_id": "A-1", "amount": "12"})
    shown = words(section(reviewer.get(call.get_absolute_url()).text, "arguments"))
    assert "Repaired on arrival (1) amount" in shown
