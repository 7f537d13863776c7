from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr

from approvals import editing
from approvals.dashboard.edit.form import EditForm
from tests.approvals.dashboard.governed import ask, hidden, large_refund, member, offer_previewed
from tests.approvals.dashboard.reading import section, words
from toolhub import define_tool
from toolhub.calls.models import Kind
from toolhub.calls.review import frozen_arguments
from toolhub.tools import jsontext


class Address(BaseModel):
    city: str = Field(min_length=2)
    floor: int | None = None


class Everything(BaseModel):
    text: str
    number: int
    ratio: float
    amount: Decimal
    flag: bool
    size: Literal["S", "L", 5]
    note: str | None
    address: Address
    spare: Address | None
    tags: list[str]
    anything: Any
    password: SecretStr
    limit: int = 20


SENT = {
    "text": "\none\r\ntwo\u200b ",
    "number": 9007199254740993,
    "ratio": 0.1,
    "amount": "1.10",
    "flag": True,
    "size": "S",
    "note": None,
    "address": {"city": "Ely", "floor": 2},
    "spare": {"city": "Rye", "floor": None},
    "tags": ["a"],
    "anything": "5",
    "password": "the old secret",
    "limit": 3,
}


@pytest.fixture
def call(hub):
    hub.offer(define_tool(lambda args: None, name="all", description="All.", input=Everything))
    return hub.submit("all", SENT)


def review(client, call, **typed):
    """Send the whole form as a browser would, with `typed` entered by path."""
    url, entries = f"{call.get_absolute_url()}/edit", {}
    for one in EditForm(call.read(Kind.ARGUMENTS), call.definition.input_schema, {}).fields:
        path = "__".join(one.path)
        entries[one.name] = typed.get(path, one.text).replace("\n", "\r\n")
        entries[f"{one.name}-mode"] = typed.get(f"{path}_mode", one.mode)
    return client.post(url, hidden(client.get(url).text) | entries)


def step(client, call, page, name="confirm", **more):
    form = hidden(page.text) | {"step": name, **more}
    return client.post(f"{call.get_absolute_url()}/edit", form, follow=True)


@pytest.mark.parametrize(
    ("typed", "changed"),
    [
        ({"number": " 9007199254740995 "}, {"number": 9007199254740995}),
        ({"ratio": "1e-3"}, {"ratio": 0.001}),
        ({"amount": "12345678901234567.890"}, {"amount": "12345678901234567.890"}),
        ({"flag": "1"}, {"flag": False}),
        ({"size": "2"}, {"size": 5}),
        ({"note": "a\nb"}, {"note": "a\nb"}),
        ({"note_mode": "value"}, {"note": ""}),
        ({"text": '"a\\r\\nb"'}, {"text": "a\r\nb"}),
        ({"address__floor_mode": "null"}, {"address": {"city": "Ely", "floor": None}}),
        ({"spare__floor": "7"}, {"spare": {"city": "Rye", "floor": 7}}),
        ({"spare_mode": "null"}, {"spare": None}),
        ({"tags": '["a", "b"]'}, {"tags": ["a", "b"]}),
        ({"anything": "5"}, {"anything": 5}),
        ({"password": "a new secret"}, {"password": "a new secret"}),
        ({"limit_mode": "out"}, {"limit": 20}),
    ],
)
def test_only_the_touched_field_changes(hub, reviewer, call, typed, changed):
    confirmation = review(reviewer, call, **typed)
    assert "The edit counts as your approval, and the call runs" in confirmation.text
    assert hub.get(call).digest == call.digest
    step(reviewer, call, confirmation)
    edited = hub.get(call)
    assert jsontext.canonical(frozen_arguments.decrypt_arguments(edited)[1]) == jsontext.canonical(
        SENT | changed
    )
    assert edited.status == "queued"


@pytest.mark.parametrize(
    ("typed", "name", "error"),
    [
        ({"number": "1,200"}, "f-1", "Write a number"),
        ({"ratio": "0.12345678901234567891"}, "f-2", "cannot be kept exactly"),
        ({"ratio": "1e999"}, "f-2", "cannot be kept exactly"),
        ({"amount": "lots"}, "f-3", "decimal"),
        ({"address__city": "X"}, "f-7-0", "at least 2"),
        ({"tags": "[oops"}, "f-9", "This is not JSON"),
        ({"tags": "[[]]"}, "f-9", "0: "),
        ({"anything": "[NaN]"}, "f-10", "finite"),
        ({"anything": "{}}"}, "f-10", "This is not JSON"),
    ],
)
def test_an_error_is_at_its_field_and_the_entry_is_kept(reviewer, call, typed, name, error):
    reply = review(reviewer, call, **typed)
    notes = reply.text.partition(f'id="{name}-notes"')[2].partition("</div>")[0]
    assert (reply.status_code, error in notes) == (422, True)
    assert next(iter(typed.values())) in reply.text


def test_an_untouched_form_approves_nothing(hub, reviewer, call):
    assert "that the call has already" in review(reviewer, call).text
    assert hub.get(call).status == "pending"


def test_a_new_secret_is_never_shown_and_survives_going_back(hub, reviewer, call):
    confirmation = review(reviewer, call, password="a new secret", number="4")
    form = step(reviewer, call, confirmation, "back")
    assert 'value="4"' in form.text
    again = step(reviewer, call, form, "", **{"f-1": "6", "f-11": ""})
    step(reviewer, call, again)
    assert frozen_arguments.decrypt_arguments(hub.get(call))[1] == SENT | {
        "password": "a new secret",
        "number": 6,
    }
    for page in (confirmation, form, again, reviewer.get(call.get_absolute_url())):
        assert ("old secret" in page.text, "a new secret<" in page.text) == (False, False)
        assert 'value="a new secret' not in page.text


def test_the_confirmation_says_what_lapses_and_what_is_still_needed(hub, reviewer):
    ask(hub, approvals=2)
    call = hub.decide(large_refund(hub), by=member(hub, "ann").person)
    confirmation = review(reviewer, call, amount="400")
    assert "amount Before 500.0 After 400.0" in words(section(confirmation.text, "difference"))
    assert words(section(confirmation.text, "consequences")).endswith(
        "Earlier approvals no longer count: ann. The edit counts as your approval. "
        "It still needs 1 approval from any reviewer."
    )
    step(reviewer, call, confirmation, comment="Less postage")
    page = reviewer.get(call.get_absolute_url()).text
    assert "amount Asked for 500.0 Now 400.0" in words(section(page, "arguments"))
    timeline = words(section(page, "timeline"))
    assert ("Before 500.0 After 400.0" in timeline, timeline.count("Less postage")) == (True, 1)


def test_an_edit_that_comes_out_otherwise_than_shown_is_no_approval(hub, reviewer):
    call = hub.submit()
    step(reviewer, call, review(reviewer, call, amount="4"), approving="another digest")
    assert (hub.get(call).edited, hub.get(call).status) == (True, "pending")


def test_an_edit_of_a_previewed_call_leads_to_its_new_preview(hub, reviewer):
    offer_previewed(hub, lambda: "Deletes 3 rows")
    call = hub.run(hub.submit("previewed", {}))
    confirmation = review(reviewer, call, label="y")
    assert "does not count as your approval" in confirmation.text
    assert "The preview is being taken" in step(reviewer, call, confirmation).text


def test_a_denied_or_stale_edit_changes_nothing(hub, reviewer):
    ask(hub, effect="deny")
    call = hub.submit()
    assert "This edit would be denied" in review(reviewer, call, amount="500").text
    confirmation = review(reviewer, call, amount="5")
    other = {"order_id": "A-2", "amount": 10}
    editing.edit(call.id, other, digest=call.digest, by=hub.reviewer, approving="")
    assert step(reviewer, call, confirmation).status_code == 409
    assert hub.get(call).read(Kind.ARGUMENTS) == other
