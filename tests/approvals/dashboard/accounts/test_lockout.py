"""Seeing and ending a lock-out, and changing a password to itself."""

import io
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client

from agents.identity import person_actions
from agents.identity.lockout import lockouts
from tests.approvals.dashboard.accounts.test_people import CHANGE, signs_in
from tests.approvals.dashboard.conftest import signed_in_as
from tests.approvals.dashboard.reading import changes_by
from tests.conftest import OPERATOR
from tests.rig.stack import PASSWORD
from toolhub.audit.models import Event


def guess(times, address="127.0.0.1"):
    """Wrong passwords, each from another browser, since those are counted in separate rows."""
    for n in range(times):
        browser = Client(REMOTE_ADDR=address, headers={"User-Agent": f"browser {n}"})
        browser.post("/login", {"username": " Reviewer", "password": "wrong"})


def user(*arguments):
    call_command("user", *arguments, stdout=(out := io.StringIO()), stderr=io.StringIO())
    return out.getvalue()


def test_a_lock_out_is_shown_and_an_admin_ends_it_on_the_record(hub, admin):
    auditor = signed_in_as(hub.add_person("auditor", "auditor"))
    guess(5)
    assert not signs_in("reviewer", PASSWORD)

    assert admin.get("/people").text.count("Locked out") == 1
    assert 'value="unlock"' in admin.get("/people/reviewer").text
    read = auditor.get("/people/reviewer").text
    assert "cannot sign in from 127.0.0.1 until" in read and 'value="unlock"' not in read
    assert auditor.post("/people/reviewer", {"do": "unlock"}).status_code == 403

    assert [admin.post("/people/reviewer", {"do": "unlock"}).status_code for _ in "12"] == [
        302,
        409,
    ]
    assert "Locked out" not in admin.get("/people").text
    assert signs_in("reviewer", PASSWORD) and changes_by("boss") == ["person_unlocked"]


def test_the_command_shows_and_ends_a_lock_out(hub):
    guess(5)
    assert "locked" in user("list")

    user("unlock", "reviewer")

    assert "locked" not in user("list") and signs_in("reviewer", PASSWORD)
    with pytest.raises(CommandError, match="reviewer is not locked out"):
        user("unlock", "reviewer")
    assert Event.objects.filter(kind="person_unlocked").count() == 1


def test_too_few_or_old_failures_are_no_lock_out(hub):
    guess(4)
    guess(4, "127.0.0.2")
    assert lockouts([hub.reviewer]) == {}
    guess(1)
    assert list(lockouts([hub.reviewer])[hub.reviewer]) == ["127.0.0.1"]

    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=15))

    assert lockouts([hub.reviewer]) == {} and signs_in("reviewer", PASSWORD)


def test_enabling_someone_ends_their_lock_out(hub):
    person_actions.disable_person(hub.reviewer, actor=OPERATOR)
    guess(5)

    person_actions.enable_person(hub.reviewer, PASSWORD, actor=OPERATOR)

    assert signs_in("reviewer", PASSWORD)


def test_a_password_cannot_be_changed_to_itself(hub):
    same = {**CHANGE, "new": PASSWORD, "again": PASSWORD}

    page = signed_in_as(hub.reviewer).post("/account", same)

    assert page.status_code == 422 and "same as your current one" in page.text
    assert changes_by("reviewer") == []
