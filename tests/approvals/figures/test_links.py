"""Every count on the overview and on review quality agrees with the list that it links to."""

import re
from datetime import timedelta

import pytest

from approvals import editing, granting
from tests.approvals.dashboard.call.test_question_form import QUESTIONS
from tests.approvals.dashboard.governed import member, offer_previewed
from tests.approvals.dashboard.reading import words
from tests.approvals.figures.playing import links, page
from tests.conftest import OPERATOR
from toolhub.builtin import ask_user_question
from toolhub.calls.actions.cancellation import cancel
from toolhub.calls.review.decision_channels import Channel, Via
from toolhub.history import erasure
from toolhub.history.filters import Filters
from toolhub.history.search import Search

LARGE = {"name": "large", "tools": ["refund"], "when": "args.amount > 100", "effect": "ask"}
HUGE = {**LARGE, "name": "huge", "when": "args.amount > 1000", "approvals": 2}
SMALL = {**LARGE, "name": "small", "when": "args.amount < 20", "effect": "allow"}


@pytest.fixture
def auditor(hub):
    """After a history in which a rule's or a tool's calls are not all those that it held."""
    hub.offer(ask_user_question)
    second, orders = hub.add_person("second", "reviewer"), iter(range(99))

    def refund(amount, order=None):
        return hub.submit(arguments={"order_id": order or f"A-{next(orders)}", "amount": amount})

    def edit(call, amount, by):
        changed = {**call.read("arguments"), "amount": amount}
        return editing.edit(call.id, changed, digest=call.digest, by=by)

    hub.apply([LARGE, HUGE, SMALL])
    hub.run(refund(5))
    hub.run(hub.decide(refund(50)))
    hub.decide(refund(50), "reject")
    hub.run(hub.decide(refund(500), via=Via(Channel.BULK)))
    hub.run(hub.decide(refund(500, "G"), grant=granting.Terms(timedelta(hours=1), 5, ["order_id"])))
    hub.run(refund(500, "G"))
    hub.run(edit(refund(500), 50, second))
    hub.decide(edit(refund(500), 5000, second), "reject")
    hub.decide(hub.decide(refund(5000)), "reject", by=second)
    cancel(hub.decide(refund(5000)).id, actor=OPERATOR)
    erasure.erase_call(hub.run(hub.decide(hub.decide(refund(5000)), by=second)).id, actor=OPERATOR)
    hub.lose(hub.decide(refund(500)))
    hub.decide(hub.submit("ask_user_question", {"questions": QUESTIONS}), "reject")
    rejudged = refund(500)
    hub.apply([{**LARGE, "name": "Large"}])
    hub.run(hub.decide(hub.get(rejudged)))
    hub.decide(refund(500))
    refund(500)
    hub.apply([{**LARGE, "effect": "deny"}])
    refund(500)
    return member(hub, "auditor", roles=["auditor"])


def counts_by_link(markup):
    """The number that each link stands for. That of a row's name is in the cell beside it."""
    beside = r'<th scope="row">\s*(<a href="/history\?.*?</a>).*?data-label="Calls">(\d+)<'
    found = [(links(link)[0][0], int(number)) for link, number in re.findall(beside, markup, re.S)]
    for url, inside in links(markup):
        number = re.search(
            r"(?:: (?=\d+ call)|: (?=\d+</title)|<strong>|<b>|^>(?=\d+$))(\d+)", inside
        )
        if number:
            found.append((url, int(number[1])))
    assert {url for url, _ in found} == {url for url, _ in links(markup)}
    return set(found)


@pytest.mark.parametrize(("path", "at_least"), [("/quality", 20), ("/overview", 30)])
def test_every_count_is_the_length_of_its_list(auditor, path, at_least):
    counts = counts_by_link(page(auditor, path))
    assert len(counts) >= at_least
    for url, number in counts:
        listed = auditor.get(url).text
        assert listed.count('data-step href="/calls/') == number, url
        assert not number or re.search(rf'id="total"[^>]*>{number} calls?<', listed), url


def test_a_reviewer_is_found_by_an_edit_that_was_no_approval(hub, auditor):
    offer_previewed(hub, lambda: "It would.")
    editor, call = hub.add_person("editor", "reviewer"), hub.submit("previewed", {})
    call = editing.edit(call.id, {"label": "y"}, digest=call.digest, by=editor)
    assert call.votes == []
    for more in {}, {"tool": "previewed"}, {"status": ("pending",), "agent": "agent"}:
        search = Search(Filters(reviewer="Editor", **more))
        assert (search.page().calls, search.few(100)) == ([call], {call.id})
    assert "edited by editor" in words(auditor.get("/history?reviewer=editor").text)
