import re
import time

import pytest
from django.test import Client

from agents.identity import slack_links
from agents.models import Person
from approvals.models import Delivery, Destination
from tests.approvals.slack.stand_in import APP_TOKEN, BOT_TOKEN, CHANNEL, UNJOINED
from tests.conftest import OPERATOR
from tests.rig.stack import ROOT
from toolhub import environment
from toolhub.audit.models import Event
from toolhub.history.erasure import erase_call
from toolhub.ops.doctor import notifications as doctor


def browser_of(person):
    client = Client()
    client.force_login(person)
    return client


def code_for(client, user):
    command = re.search("/toolhub (link [^<]+)", client.get("/account/slack").text)[1]
    return slack_links.reply_to(f" {command.upper()}\u00a0", user, "")[1]


def enter(client, code):
    return client.post("/account/slack", {"do": "link", "code": code})


def linked():
    return dict(Person.objects.exclude(slack_id="").values_list("name", "slack_id"))


def test_a_person_links_their_account_on_the_record_and_an_admin_unlinks_it(hub, slack):
    mine = browser_of(hub.reviewer)
    assert "/account/slack" in mine.get("/account").text
    code = code_for(mine, "U0MINE")
    assert enter(mine, f" `{code.lower()}`\r\n").status_code == 302
    assert linked() == {"reviewer": "U0MINE"}
    assert Event.objects.get(kind="slack_linked").data == {
        "person": "reviewer",
        "slack_id": "U0MINE",
    }

    admin = browser_of(hub.add_person("admin", "admin"))
    assert enter(admin, code_for(admin, "U0MINE")).status_code == 409
    assert mine.post("/notifications", {"unlink": "reviewer"}).status_code == 403
    admin.post("/notifications", {"unlink": "reviewer"})
    assert Event.objects.get(kind="slack_unlinked").actor == "person:admin"
    assert (enter(mine, code).status_code, linked()) == (422, {})


def test_a_code_works_only_unaltered_in_time_and_in_the_session_that_asked(hub, slack, monkeypatch):
    mine, again = browser_of(hub.reviewer), browser_of(hub.reviewer)
    code = code_for(mine, "U0MINE")
    forwarded = code_for(browser_of(hub.add_person("other", "reviewer")), "U0OTHER")
    for wrong in forwarded, code_for(again, "U0OTHER"), code.replace("MINE", "OTHER"), "", "é\0":
        assert enter(mine, wrong).status_code == 422
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert "lasts 10 minutes" in enter(mine, code).text
    assert linked() == {}


def test_an_admin_adds_tests_and_removes_a_channel(hub, slack):
    admin = browser_of(hub.add_person("admin", "admin"))

    def add(channel, tools="refund,\tbilling_* "):
        return admin.post("/notifications", {"add": "channel", "channel": channel, "tools": tools})

    assert "not its name" in add("#reviews").text
    assert "Invite the app" in add(UNJOINED).text
    assert "List the tools" in add(CHANNEL, " , ").text
    assert add(f" https://example.slack.com/archives/{CHANNEL} ").status_code == 302
    assert add(CHANNEL.lower()).status_code == 409
    added = Event.objects.get(kind="slack_channel_added").data
    assert (added["name"], added["tools"]) == ("#reviews", ["refund", "billing_*"])

    channel = Destination.objects.get()
    admin.post(f"/notifications/{channel.id}/test")
    assert [one.text for one in slack.messages.values()] == ["Toolhub can post in this channel."]
    admin.post(f"/notifications/{channel.id}/remove")
    assert Event.objects.filter(kind="slack_channel_removed").exists()


def test_the_doctor_names_the_token_channel_or_erased_call_at_fault(hub, workspace, settings):
    def said():
        return " ".join(f"{one.level} {one.text}" for one in doctor.slack())

    assert said() == "ok Example Co, with 1 channel and 1 linked reviewer."
    workspace.message(call := hub.submit())
    erase_call(hub.decide(call, "reject").id, actor=OPERATOR)
    Destination.objects.update(channel=UNJOINED)
    workspace.slack.faults["chat.update"] = [(503, b"<html>", {})] * 20
    while workspace.after(24 * 3600):
        pass
    assert f"could not be blanked: {call.id}" in said()
    assert "html" not in Delivery.objects.get(topic="erased").detail
    assert "cannot post in #reviews. Slack answered not_in_channel." in said()
    settings.SLACK_APP_TOKEN = "xapp-revoked"
    assert "warn TOOLHUB_SLACK_APP_TOKEN cannot be used" in said()


@pytest.mark.parametrize("tokens", [(BOT_TOKEN, ""), (APP_TOKEN, BOT_TOKEN), ("", APP_TOKEN)])
def test_a_missing_or_swapped_token_is_named_and_not_shown(monkeypatch, tokens):
    for name, token in zip(["BOT", "APP"], tokens, strict=True):
        monkeypatch.setenv(f"TOOLHUB_SLACK_{name}_TOKEN", token)
    with pytest.raises(environment.BadSetting, match=r"_TOKEN to be .* starts with x...-\.$"):
        environment.slack_tokens()


def test_the_guide_and_the_page_give_the_same_manifest(hub):
    guide = (ROOT / "docs/guides/decide-in-slack.md").read_text()
    page = browser_of(hub.add_person("admin", "admin")).get("/notifications").text
    assert re.search("```yaml\n(.*?)```", guide, re.S)[1] in page
