import re

import pytest

from tests.approvals.dashboard.reading import polled, section, words
from tests.conftest import OPERATOR
from toolhub.builtin import ask_user_question
from toolhub.calls.models import Kind
from toolhub.history.erasure import erase_call

PREVIEW = (
    '<p style="color:red;background:url(/healthz)" onclick="go()">Red</p><img src="/healthz">'
    '<a href="/history">link</a><iframe src="/"></iframe><form action="/"><input></form>'
    '<meta http-equiv="refresh" content="0"><link rel="stylesheet" href="/healthz">'
)
QUESTIONS = [
    {
        "question": "Which colour?",
        "header": "Colour",
        "options": [
            {"label": "Red", "description": "Warm", "preview": PREVIEW},
            {"label": "Deep\nblue", "description": "Cool <i>\u202e"},
        ],
    },
    {
        "question": "Which sizes?",
        "header": "Size",
        "multi_select": True,
        "options": [{"label": "S", "description": ""}, {"label": "L", "description": ""}],
    },
]


@pytest.fixture
def ask(hub):
    hub.offer(ask_user_question)
    return lambda questions=QUESTIONS: hub.submit("ask_user_question", {"questions": questions})


def answer(client, call, **fields):
    form = {name.replace("_", "-"): value for name, value in fields.items()}
    form = {"decision": "approve", "digest": call.digest, **form}
    return client.post(call.get_absolute_url(), form)


def test_each_question_has_its_kind_of_input_and_an_other(ask, reviewer):
    page = reviewer.get(ask().get_absolute_url()).text
    assert re.findall(r'type="(\w+)" name="answer-(\d)" value="(\w+)"', page) == [
        (kind, number, value)
        for kind, number in [("radio", "0"), ("checkbox", "1")]
        for value in ("0", "1", "other")
    ]
    assert "Answer Decline" in words(page)
    assert ("<i>" in page, "\u202e" in page) == (False, False)
    assert '<span class="summary text">Which colour?</span>' in page


def test_answers_reach_the_result_and_the_timeline(hub, ask, reviewer):
    call = ask()
    fields = {"answer_1": ["0", "1", "other"], "other_1": "XL", "note_1": "If in stock"}
    assert answer(reviewer, call, answer_0="1", **fields).status_code == 302
    result = hub.run(call).read(Kind.RESULT)
    assert result["answers"] == {"Which colour?": "Deep\nblue", "Which sizes?": ["S", "L", "XL"]}
    assert result["annotations"] == {"Which sizes?": {"notes": "If in stock"}}
    timeline = words(section(reviewer.get(call.get_absolute_url()).text, "timeline"))
    assert "Answered by reviewer" in timeline
    assert "Which colour? Deep blue Which sizes? S L XL Note: If in stock" in timeline


def test_free_text_alone_counts_as_other(hub, ask, reviewer):
    call = ask()
    answer(reviewer, call, other_0="Green", answer_1="0")
    assert hub.run(call).read(Kind.RESULT)["answers"]["Which colour?"] == "Green"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "Question 1: Choose an option"),
        ({"answer_0": "7"}, "Question 1: Choose an option"),
        ({"answer_0": "other"}, "Question 1: Write your answer"),
        ({"answer_0": "0", "other_0": "Green"}, "Question 1: Choose Other, or clear"),
        ({"answer_0": "0", "note_0": "n" * 4001}, "Question 1: A note has"),
        ({"answer_0": ["0", "1"]}, "takes one answer"),
        ({"other_0": "x" * 10_001}, "characters long"),
        ({"decision": "reject"}, "Give a reason"),
    ],
)
def test_a_refused_form_keeps_its_entries(hub, ask, reviewer, fields, message):
    call = ask()
    reply = answer(reviewer, call, answer_1=["1", "other"], other_1="XL", note_1="Soon", **fields)
    assert (reply.status_code, hub.get(call).status) == (422, "pending")
    assert message in words(reply.text)
    assert re.findall(r'name="answer-1" value="(\w+)" checked', reply.text) == ["1", "other"]
    assert {"XL", "Soon"} <= set(re.findall(r">(\w+)</textarea>", reply.text))
    assert "frame-src 'self'" in reply["Content-Security-Policy"]


def test_a_late_answer_is_refused_and_shown_back(hub, ask, reviewer):
    call = ask()
    hub.decide(call, "reject", comment="No")
    reply = answer(reviewer, call, other_0="Green")
    assert reply.status_code == 409
    assert "You answered: Green" in words(reply.text)


def test_an_old_page_of_an_erased_question_is_refused(hub, ask, reviewer):
    call = hub.decide(ask(), "reject", comment="No")
    erase_call(call.id, actor=OPERATOR)
    url = call.get_absolute_url()

    assert answer(reviewer, call, answer_0="0").status_code == 409
    assert reviewer.get(f"{url}/edit").status_code == 409
    assert reviewer.get(f"{url}/previews/0/0").status_code == 404


def test_declining_ignores_half_made_answers(hub, ask, reviewer):
    call = ask()
    answer(reviewer, call, decision="reject", comment="Ask the customer.", answer_0="0")
    call = hub.get(call)
    assert (call.status, call.read(Kind.COMMENT)) == ("rejected", "Ask the customer.")


def test_a_preview_keeps_its_looks_and_nothing_that_acts_or_loads(ask, reviewer):
    reply = reviewer.get(f"{ask().get_absolute_url()}/previews/0/0")
    assert '<body><p style="color:red">Red</p><img><a>link</a></body>' in reply.text
    assert reply["X-Frame-Options"] == "SAMEORIGIN"
    assert reply["Content-Security-Policy"] == (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'self'; sandbox"
    )


def test_a_preview_must_exist_and_needs_a_sign_in(hub, ask, reviewer, client):
    url = ask().get_absolute_url()
    assert client.get(f"{url}/previews/0/0").url.startswith("/login?")
    for missing in ("0/1", "0/9", "9/0"):
        assert reviewer.get(f"{url}/previews/{missing}").status_code == 404
    assert reviewer.get(f"{hub.submit().get_absolute_url()}/previews/0/0").status_code == 404


def test_only_a_page_with_a_preview_may_have_frames(ask, reviewer, sign_in):
    def may_frame(client, url):
        return "frame-src" in client.get(url)["Content-Security-Policy"]

    url, plain = ask().get_absolute_url(), ask(QUESTIONS[1:]).get_absolute_url()
    allowed = [page for page in ("/", url, plain, "/history") if may_frame(reviewer, page)]
    assert allowed == ["/", url]
    assert not may_frame(sign_in("auditor"), url)
    assert '<iframe sandbox="" ' in reviewer.get(url).text


def test_an_empty_queue_reloads_for_a_question_with_a_preview(ask, reviewer):
    poll = polled(reviewer.get("/").text, "queue")
    ask()
    assert reviewer.get(poll)["HX-Refresh"] == "true"
