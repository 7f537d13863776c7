from datetime import timedelta

import pytest
from django.test import Client

from agents.identity import agent_actions
from approvals import granting, reviewer_shortages
from approvals.dashboard import grants
from tests.approvals.dashboard.governed import apply, every_row, refund, rules
from tests.approvals.dashboard.reading import words
from tests.conftest import OPERATOR
from toolhub.calls.models import Call, Grant


def grant_for(hub, order_id):
    terms = granting.Terms(timedelta(hours=1), 5, ["order_id"])
    hub.decide(hub.submit(arguments={"order_id": order_id}), grant=terms)
    return Grant.objects.latest("id")


@pytest.fixture
def routes(hub):
    """Each route, with a form for it if it is posted to, and the roles that may use it."""
    version, grant = apply("rules: []"), grant_for(hub, "A-1")
    everyone = {"auditor", "reviewer", "admin"}
    return [
        *((url, None, everyone) for url in ("/policy", "/grants", "/brakes")),
        (f"/policy/versions/{version.id}", None, everyone),
        ("/stuck", None, {"admin"}),
        *(
            ("/policy", {"action": action, "text": "rules: []"}, {"admin"})
            for action in ("check", "try", "backtest", "apply")
        ),
        (f"/grants/{grant.id}/revoke", {}, {"reviewer", "admin"}),
        ("/brakes", {"what": "everything", "to": "off"}, {"admin"}),
        ("/brakes", {"what": "tool", "name": "refund", "to": "off"}, {"admin"}),
        ("/brakes", {"what": "agent", "name": "agent", "to": "off"}, {"admin"}),
    ]


def ask(client, url, form):
    return client.get(url) if form is None else client.post(url, form)


def test_nobody_and_an_agent_are_sent_to_sign_in(hub, routes):
    clients, before = [Client(), hub.api(hub.agent)], every_row()
    for client in clients:
        assert all(ask(client, url, form).url.startswith("/login") for url, form, _ in routes)
    assert every_row() == before


@pytest.mark.parametrize("role", ["auditor", "reviewer", "admin"])
def test_each_role_may_do_only_its_own(routes, sign_in, role):
    client = sign_in(role)
    for url, form, roles in routes:
        before, status = every_row(), ask(client, url, form).status_code
        if role in roles:
            assert status in ((200,) if form is None else (200, 302, 409, 422)), url
        else:
            assert (status, every_row()) == (403, before), url


def test_a_get_or_a_post_without_its_token_changes_nothing(hub, routes):
    client = Client(enforce_csrf_checks=True)
    client.force_login(hub.add_person("boss", "admin", "reviewer"))
    before = every_row()
    for url, form, _ in routes:
        assert client.get(url, form, follow=True).status_code == 200
        assert client.post(url, form).status_code == 403
    assert every_row() == before


def test_a_grant_is_listed_with_its_values_marked(hub, reviewer, sign_in):
    assert "No grants yet" in reviewer.get("/grants").text
    grant = grant_for(hub, "<i>\u202e")
    page = reviewer.get("/grants").text
    assert r'agent may call refund Active only when order_id is "<i>\u202e"' in words(page)
    assert ("<i>" in page, grant.origin.get_absolute_url() in page) == (False, True)
    assert ("/revoke" in page, "/revoke" in sign_in("auditor").get("/grants").text) == (True, False)


def test_revoking_brings_calls_back_and_usable_grants_come_first(hub, reviewer, monkeypatch):
    monkeypatch.setattr(grants, "GRANTS_A_PAGE", 1)
    kept, revoked = grant_for(hub, "B"), grant_for(hub, "A-1")
    call = refund(hub, 7)
    for _ in range(2):
        first = reviewer.post(f"/grants/{revoked.id}/revoke", follow=True).text
    assert (call.status, hub.get(call).status) == ("queued", "pending")
    assert f'id="grant-{kept.id}"' in first
    assert "Revoked" in reviewer.get("/grants?page=2").text


def test_a_pause_holds_calls_and_is_announced_on_every_page(hub, sign_in, reviewer):
    admin, call = sign_in("admin"), hub.decide(hub.submit())
    admin.post("/brakes", {"what": "everything", "to": "off"})
    assert hub.run(call).status == "queued"
    for url in ("/", "/history", "/policy", "/grants", "/brakes", call.get_absolute_url()):
        assert "Everything is paused." in reviewer.get(url).text
    admin.post("/brakes", {"what": "everything", "to": "on"})
    assert "Everything is paused." not in reviewer.get("/").text
    assert hub.run(call).status == "succeeded"


@pytest.mark.parametrize(("what", "name"), [("tool", "refund"), ("agent", "agent")])
def test_a_switch_does_to_waiting_calls_what_the_page_says(hub, sign_in, what, name):
    admin, approved = sign_in("admin"), hub.decide(refund(hub, 1))
    pending, later = refund(hub, 2), refund(hub, 3)
    page = admin.post("/brakes", {"what": what, "name": name, "to": "off"}, follow=True)
    assert f"{name} Disabled 3 waiting" in words(page.text)
    assert (hub.run(approved).status, hub.get(pending).status) == ("denied", "pending")
    assert hub.run(hub.decide(pending)).status == "denied"
    admin.post("/brakes", {"what": what, "name": name, "to": "on"})
    assert hub.run(hub.decide(later)).status == "succeeded"


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ({"what": "everything"}, 400),
        ({"what": "tool", "name": "\0", "to": "off"}, 400),
        ({"what": "tool", "name": "gone", "to": "off"}, 404),
        ({"what": "agent", "name": "gone", "to": "off"}, 404),
    ],
)
def test_a_switch_that_does_not_exist_is_refused(sign_in, form, status):
    assert sign_in("admin").post("/brakes", form).status_code == status


def test_admins_are_shown_the_calls_that_too_few_can_approve(
    hub, sign_in, reviewer, django_assert_num_queries
):
    admin, second = sign_in("admin"), hub.add_person("second", "reviewer", email="s@example.com")
    assert "There are none" in admin.get("/stuck").text
    apply(
        rules(
            "name: two, when: args.amount == 2, effect: ask, approvals: 2",
            "name: three, when: args.amount == 3, effect: ask, approvals: 3",
            "name: own, when: args.amount > 3, effect: ask, approvals: 2, "
            "allow_self_approval: true",
        )
    )
    owned, theirs = hub.add_agent("owned"), {"on_behalf_of": "S@example.com"}
    agent_actions.set_owner(owned, second, actor=OPERATOR)
    refund(hub, 2), refund(hub, 4, context=theirs), refund(hub, 1, agent=owned)
    stuck = [refund(hub, 3), refund(hub, 3), refund(hub, 2, context=theirs)]
    stuck.append(refund(hub, 2, agent=owned))
    assert [one.call for one in reviewer_shortages.shortfalls(Call.objects.order_by("id"))] == stuck
    assert reviewer_shortages.stuck_ids() == [call.id for call in stuck]
    with django_assert_num_queries(2):
        assert reviewer_shortages.count_stuck() == 4
    assert "4 pending calls need more reviewers" in admin.get("/history").text
    assert "more reviewers" not in reviewer.get("/history").text
    assert "three asks for 3 approvals, and only 2 can" in words(admin.get("/stuck").text)
