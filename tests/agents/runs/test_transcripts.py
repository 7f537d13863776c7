import json
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from pydantic import SecretStr

from agents.runs.models import Passage, Run
from approvals.dashboard import runs as run_pages
from tests.agents.runs.provider import says
from tests.conftest import OPERATOR
from toolhub import define_tool
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.models import Call
from toolhub.history import retention
from toolhub.history.erasure import erase_call
from toolhub.verification.record import verify

REFUND, LOOKUP = ("refund", {"order_id": "A-1"}), ("lookup", {"order_id": "A-1"})
SECRET = 'hunter2"é'


@pytest.fixture
def page(hub, client):
    def get(target, by=None, **headers):
        client.force_login(by or hub.reviewer, "django.contrib.auth.backends.ModelBackend")
        path = target if isinstance(target, str) else target.get_absolute_url()
        return client.get(path, headers=headers).content.decode()

    return get


def whole_database():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return str([cursor.execute(f'SELECT * FROM "{name}"').fetchall() for name in tables])


def test_the_page_shows_the_transcript_with_its_calls_and_token_use(runs, provider, page):
    provider.script = [says("<b>Looking</b>\u202e", LOOKUP, ("refund", "{<i>")), says("Done.")]
    runs.advance(run := runs.start("<script>Hello"))

    html = page(run)

    shown = ["&lt;script&gt;Hello", "&lt;b&gt;Looking", "U+202E", "{&lt;i&gt;", "Invalid", "Done."]
    shown += [Call.objects.get().get_absolute_url(), "100 tokens in, 20 out", "<dd>200</dd>"]
    assert [text for text in shown if text not in html] == []
    assert "&lt;script&gt;Hello" in page("/runs")


def test_a_reviewer_sees_what_led_to_a_call_and_nothing_later(hub, runs, provider, page):
    provider.script = [says("First I look.", LOOKUP), says("Now I refund.", REFUND), says("Bye.")]
    runs.advance(run := runs.start("My parcel is lost."))
    hub.decide(call := Call.objects.get(tool="refund"))
    runs.advance(run)

    section = page(call).partition('id="conversation"')[2].partition("</section>")[0]

    told = ["The user", "My parcel is lost.", "The model", "First I look.", "A-1", "Now I refund."]
    assert sorted(told, key=section.index) == told
    assert "Bye." not in section
    assert 'id="conversation"' not in page(hub.submit())


@pytest.mark.parametrize(
    "written",
    [
        ("add_user", {"name": "a", "password": SECRET}),
        ("add_user", {"name": 1, "password": SECRET}),
        ("add_user", {"name": "a", "pasword": SECRET}),
        ("add_user", {"name": "a", "password": [SECRET]}),
    ],
)
def test_a_secret_that_the_model_wrote_shows_nowhere(hub, runs, provider, page, written):
    received = []

    @define_tool(needs_approval=False)
    def add_user(name: str, password: SecretStr) -> None:
        """Add a user."""
        received.append(password.get_secret_value())

    runs.define(add_user)
    provider.script = [says(f"I will use {SECRET}.", written, LOOKUP), says(f"It is {SECRET}.")]
    done = runs.advance(run := runs.start(f"Use {SECRET}.", reason=f"They chose {SECRET}."))

    assert (done["input"], done["output"]) == ("Use **********.", "It is **********.")
    shown = [json.dumps(done), whole_database(), *map(page, [run, "/runs", *Call.objects.all()])]
    assert ["hunter2" in text for text in shown] == [False] * len(shown)
    assert received == ([SECRET] if written[1] == {"name": "a", "password": SECRET} else [])
    assert "hunter2" in json.dumps(provider.asked[1]["messages"][2]["tool_calls"])


def test_a_secret_is_masked_in_other_calls_and_its_neighbours_are_not(runs, provider, page):
    @define_tool(needs_approval=False)
    def add_user(name: str, password: SecretStr) -> None:
        """Add a user."""

    runs.define(add_user)
    calls = [("add_user", {"nam": "demo", "password": SECRET}), ("lookup", {"order_id": SECRET})]
    provider.script = [says(None, *calls), says("I could not add demo.")]

    assert runs.advance(run := runs.start())["output"] == "I could not add demo."
    assert "hunter2" not in page(run)


def test_arguments_that_cannot_be_read_or_placed_are_not_shown(runs, provider, page):
    @define_tool
    def add_user(password: SecretStr) -> None:
        """Add a user."""

    runs.define(add_user)
    calls = [("add_user", '{"password": "hunter2'), ("add_usr", {"password": "hunter2"})]
    provider.script = [says(None, *calls), says("Sorry.")]
    runs.advance(run := runs.start())

    assert page(run).count("may hold a secret") == 2
    assert "hunter2" not in page(run) + whole_database()


def test_erasing_a_call_erases_the_conversation_and_ends_the_run(runs, provider, page):
    provider.script = [says("For Order Seven.", LOOKUP, REFUND)]
    runs.advance(run := runs.start("About Order Seven."))

    erase_call(Call.objects.get(tool="lookup").id, actor=OPERATOR)

    after = runs.advance(run)
    assert (after["status"], after["input"], Passage.objects.count()) == ("cancelled", None, 0)
    assert after["calls"][1]["status"] == "cancelled"
    for html in map(page, [run, "/runs", *Call.objects.all()]):
        assert "Order Seven" not in html
        assert "rased" in html
    assert sum(verify())


def test_erasing_by_age_takes_finished_runs_that_made_no_call(runs, provider):
    provider.script = [says("Hello."), says("Hello.")]
    old, recent, unfinished = runs.start(), runs.start(), runs.start()
    runs.ask(old)
    runs.ask(recent)
    Run.objects.filter(id=old.id).update(finished_at=timezone.now() - timedelta(days=2))

    list(retention.erase_before(retention.cutoff(1), actor=OPERATOR))

    assert set(Passage.objects.values_list("run", flat=True)) == {recent.id, unfinished.id}
    assert (runs.get(old)["output"], runs.get(old)["usage"]["output_tokens"]) == (None, 20)


def test_the_list_is_filtered_and_paged(runs, page, monkeypatch):
    monkeypatch.setattr(run_pages, "PAGE_SIZE", 2)
    assert "No runs yet" in page("/runs")
    made = [runs.start() for _ in range(3)]
    runs.post(f"/{made[1].id}/cancel")

    def listed(query):
        html = page(f"/runs?{query}")
        return [f'href="/runs/{run.id}"' in html for run in made]

    assert listed("") == [False, True, True]
    assert f"cursor={made[1].id}" in page("/runs")
    assert listed(f"cursor={made[1].id}") == [True, False, False]
    assert listed("status=+Cancelled") == [False, True, False]
    assert "must be one of" in page("/runs?status=odd&cursor=1")


def test_only_an_admin_cancels_from_the_page(hub, runs, page, client):
    run = runs.start()
    assert "Cancel this run" not in page(run)
    assert client.post(f"/runs/{run.id}/cancel").status_code == 403

    assert "Cancel this run" in page(run, by=hub.add_person("admin", "admin"))
    client.post(f"/runs/{run.id}/cancel")

    assert runs.get(run)["status"] == "cancelled"


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE runs_run SET status = 'failed'", "its status"),
        ("UPDATE runs_run SET output_tokens = 1", "its token use"),
        ("UPDATE runs_run SET erased_at = created_at", "its erasure"),
        ("UPDATE runs_passage SET sealed = 'other' WHERE kind = 'reply'", "its conversation"),
        ("DELETE FROM runs_passage WHERE kind = 'request'", "its conversation"),
        ("DELETE FROM runs_passage; DELETE FROM runs_run", "its own row is gone"),
    ],
)
def test_verification_finds_a_run_that_was_tampered_with(runs, provider, statement, cause):
    provider.script = [says("Hello.")]
    runs.ask(run := runs.start())
    assert sum(verify())

    with connection.cursor() as cursor:
        for one in statement.split(";"):
            cursor.execute(one)

    with pytest.raises(BrokenRecord, match=f"{run.chain}: .*{cause}"):
        list(verify())
