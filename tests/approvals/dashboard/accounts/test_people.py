import pytest
from django.test import Client

from agents.identity import keys, person_actions
from agents.models import Person
from tests.approvals.dashboard.conftest import signed_in_as
from tests.approvals.dashboard.reading import changes_by, secret_in
from tests.conftest import OPERATOR
from tests.rig.stack import PASSWORD
from toolhub.audit.models import Event

NEW = "another long password"
CHANGE = {"do": "password", "username": "reviewer", "old": PASSWORD, "new": NEW, "again": NEW}


def signs_in(name, password):
    return Client().post("/login", {"username": name, "password": password}).status_code == 302


def test_a_person_is_added_changed_reset_disabled_and_enabled(admin):
    def post(url, **form):
        return secret_in(admin.post(url, form, follow=True))

    page = "/people/a+b@example.com"
    first = post("/people", do="add", name="a+b@example.com", role="auditor", groups="Ops, pay")
    assert signs_in("a+b@example.com", first)
    post(page, do="change", role=["reviewer", "admin"], groups="", email="c@example.com")
    person = Person.objects.get(email="c@example.com")
    assert (person.roles, person.groups) == (["admin", "reviewer"], [])
    assert not Event.objects.filter(body__contains="c@example.com").exists()

    second, token = post(page, do="reset"), post(page, do="token")
    assert [signs_in(person.name, one) for one in (first, second)] == [False, True]
    assert keys.owner_of(token) == person
    post(page, do="disable")
    assert (signs_in(person.name, second), keys.owner_of(token)) == (False, None)
    assert signs_in(person.name, post(page, do="enable"))
    assert changes_by("boss") == [
        *("person_added", "person_changed", "password_reset", "token_issued"),
        *("person_disabled", "person_enabled"),
    ]


@pytest.mark.parametrize("form", [{"do": "disable"}, {"do": "change", "role": "reviewer"}])
def test_the_last_admin_cannot_step_down_until_there_is_another(hub, admin, boss, form):
    person_actions.disable_person(hub.add_person("former", "admin"), actor=OPERATOR)
    refused = admin.post("/people/boss", form)
    assert (refused.status_code, "is the last admin" in refused.text) == (409, True)
    assert Person.objects.get(name="boss").is_admin

    hub.add_person("next", "admin")
    assert admin.post("/people/boss", form, follow=True).status_code == 200
    assert not Person.objects.get(name="boss").is_admin


def test_an_admin_cannot_reset_their_own_password_unseen(admin):
    assert admin.post("/people/boss", {"do": "reset"}).status_code == 422
    assert signs_in("boss", PASSWORD)


def test_a_group_that_a_rule_asks_for_is_marked_when_it_has_no_reviewer(hub, admin):
    hub.add_person("payer", "reviewer", groups=["finance"])
    hub.apply([{"name": "large", "effect": "ask", "reviewers": ["finance"]}])
    assert "No reviewer" not in admin.get("/people").text

    admin.post("/people/payer", {"do": "change", "role": "auditor", "groups": "finance"})

    assert "No reviewer" in admin.get("/people").text


def test_changing_ones_password_ends_every_sign_in_but_this_one(hub):
    here, there = signed_in_as(hub.reviewer), signed_in_as(hub.reviewer)
    here.post("/account", CHANGE)

    assert [one.get("/account").status_code for one in (here, there)] == [200, 302]
    assert [signs_in("reviewer", one) for one in (PASSWORD, NEW)] == [False, True]
    assert changes_by("reviewer") == ["password_changed"]


@pytest.mark.parametrize(
    ("entries", "named"),
    [
        ({"old": "not the password"}, "not your current password"),
        ({"again": "mistyped password"}, "differ"),
        ({"new": "password", "again": "password"}, "too common"),
        ({"username": "boss"}, "now signed in as reviewer"),
    ],
)
def test_a_refused_password_is_explained_and_not_sent_back(hub, entries, named):
    reply = signed_in_as(hub.reviewer).post("/account", CHANGE | entries)

    assert named in reply.text
    assert (PASSWORD in reply.text, NEW in reply.text) == (False, False)
    assert signs_in("reviewer", PASSWORD)


def test_guesses_at_the_current_password_meet_the_lock_out(hub):
    client = signed_in_as(hub.reviewer)
    for _ in range(5):
        client.post("/account", CHANGE | {"old": "a guess"})

    assert client.post("/account", CHANGE).status_code == 429
    assert Person.objects.get().check_password(PASSWORD)


def test_people_end_their_own_tokens_and_no_one_elses(hub, boss):
    client, others = signed_in_as(hub.reviewer), keys.issue(boss)[0]
    own = secret_in(client.post("/account", {"do": "token", "expires_in": "1w"}, follow=True))
    assert keys.owner_of(own) == hub.reviewer

    for token in (own, others):
        client.post("/account", {"do": "expire", "key": token[:10]})

    assert (keys.owner_of(own), keys.owner_of(others)) == (None, boss)
