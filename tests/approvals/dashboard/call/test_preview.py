import pytest

from approvals import editing
from approvals.dashboard.components.differences import changes
from tests.approvals.dashboard.governed import hidden, offer_previewed
from tests.approvals.dashboard.reading import polled, words
from toolhub import Preview


def previewed(hub, preview):
    offer_previewed(hub, preview)
    return hub.submit("previewed", {})


@pytest.mark.parametrize(
    ("preview", "shown"),
    [
        (lambda: "Deletes <b>3\u202e rows", "Deletes <b>3U+202E rows"),
        (lambda: [{"id": 1}, {"<b>": "<b>\u202e"}], "id<b> 1<b>U+202E"),
        (lambda: Preview(table=[]), "[]"),
        (lambda: Preview(before={"n": 5}, after={"n": "5"}), 'n Before 5 After "5"'),
        (lambda: Preview(before={"n": 1}, after={"n": 1}), "n Unchanged 1"),
        (lambda: 1 / 0, "The preview failed, so the effect is not known. ZeroDivisionError"),
    ],
)
def test_a_preview_heads_the_page(hub, reviewer, preview, shown):
    page = reviewer.get(hub.run(previewed(hub, preview)).get_absolute_url()).text
    assert shown in words(page[page.index('id="effect"') : page.index('id="why"')])
    assert ("<b>" in page, "\u202e" in page) == (False, False)


def test_an_open_page_gains_the_preview_and_a_working_form(hub, reviewer):
    call = previewed(hub, lambda: "Deletes 3 rows")
    page = reviewer.get(call.get_absolute_url()).text
    assert ("being taken" in page, 'id="approve"' in page) == (True, False)
    hub.run(call)
    update = reviewer.get(polled(page, "follow")).text
    assert ("Deletes 3 rows" in update, 'id="approve"' in update) == (True, True)
    assert "has changed" not in update
    assert reviewer.get(polled(update, "follow")).status_code == 204
    reviewer.post(call.get_absolute_url(), hidden(update) | {"decision": "approve"})
    assert hub.get(call).status == "queued"


def test_a_preview_of_edited_arguments_is_not_slipped_into_an_old_page(hub, reviewer):
    call = previewed(hub, lambda: "Deletes 3 rows")
    poll = polled(reviewer.get(call.get_absolute_url()).text, "follow")
    editing.edit(call.id, {"label": "y"}, digest=call.digest, by=hub.reviewer)
    hub.run(call)
    update = reviewer.get(poll).text
    assert ("This call has changed" in update, 'id="approve"' in update) == (True, False)


def test_an_unseen_preview_stops_an_approval_but_not_a_rejection(hub, reviewer):
    call = previewed(hub, lambda: "Deletes 3 rows")
    hub.run(call)
    url, form = call.get_absolute_url(), {"digest": call.digest, "comment": "My words"}
    assert "My words" in reviewer.post(url, form | {"look": ""}).text
    assert reviewer.post(url, form | {"decision": "approve"}).status_code == 409
    reviewer.post(url, form | {"decision": "reject"})
    assert hub.get(call).status == "rejected"


def test_a_call_that_came_back_shows_how_its_preview_differs(hub, reviewer):
    texts = iter(["80 remains", "20 remains"])
    call = hub.run(previewed(hub, lambda: next(texts)))
    hub.run(hub.decide(call))
    page = words(reviewer.get("/").text)
    assert 'text Approved "80 remains" Now "20 remains"' in page
    assert "Came back unrun, as its preview changed" in page
    assert ("Started" in page, hub.ran) == (False, [])


def test_a_text_of_several_lines_is_compared_by_line():
    [change] = changes({"body": "a\nb\nc", "n": 1}, {"body": "a\nB\nc", "n": 1})
    assert change.lines == [("same", "a"), ("removed", "b"), ("added", "B"), ("same", "c")]
