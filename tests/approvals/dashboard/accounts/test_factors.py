"""Enrolling second factors, signing in with them, and the rules that demand them."""

import pytest
from django.test import Client

from agents.identity import factors, person_actions
from agents.models import Person
from approvals import editing, granting
from approvals.eligibility import Unconfirmed, queue_of
from tests.conftest import OPERATOR
from tests.rig.identity import code_for
from tests.rig.stack import PASSWORD
from toolhub.audit.models import Event
from toolhub.calls.review.decision_channels import Channel, Via
from toolhub.ops.backups import tables
from toolhub.ops.doctor import people as doctor

PAGE = "/account/factors"
WIRES = {"name": "wires", "effect": "ask", "confirm_within": "5m"}


def signed_in(name="reviewer"):
    browser = Client()
    browser.post("/login", {"username": name, "password": PASSWORD})
    return browser


def is_in(browser):
    return browser.get("/account").status_code == 200


def enrol(browser):
    """Add an authenticator app, and return its key and the recovery codes."""
    app = browser.get(PAGE).context["app"]
    form = {"do": "app", "carried": app["carried"], "code": code_for(app["key"])}
    return app["key"], browser.post(PAGE, form, follow=True).context["secret"].split()


def let_pass(browser, seconds):
    session = browser.session
    for name in ("proved_at", "confirmed_at"):
        session["sign_in"][name] -= seconds
    session.save()


def approve(browser, call):
    return browser.post(f"/calls/{call.id}", {"decision": "approve", "digest": call.digest})


def confirmed(ago):
    return Via(Channel.PAGE, confirmed_by="passkey", confirmed_ago=ago)


def test_enrolling_is_recorded_encrypted_backed_up_and_ends_other_sessions(hub):
    browser, other = signed_in(), signed_in()

    key, codes = enrol(browser)

    assert is_in(browser) and not is_in(other)
    assert len(codes) == 10 and codes[0] not in browser.get(PAGE).text
    assert Event.objects.get(kind="factor_added").data["factor"] == "code"
    assert key not in str([*factors.of(hub.reviewer).values(), browser.session.items()])
    assert "mfa_authenticator" in tables.not_empty()


def test_enrolling_takes_a_fresh_proof_and_the_right_code(hub):
    browser = signed_in()
    app = browser.get(PAGE).context["app"]
    form = {"do": "app", "carried": app["carried"], "code": code_for(app["key"], 9)}
    assert browser.post(PAGE, form).context["app"]["key"] == app["key"]
    let_pass(browser, 301)
    form["code"] = code_for(app["key"])
    assert browser.post(PAGE, form).status_code == 403 and not factors.of(hub.reviewer)

    assert browser.post("/account/confirm?factors", {"password": "wrong"}).status_code == 422
    browser.post("/account/confirm?factors", {"password": PASSWORD})

    assert browser.post(PAGE, form).status_code == 302


def test_once_there_is_a_factor_a_password_cannot_change_it(hub):
    enrol(browser := signed_in())
    let_pass(browser, 301)

    browser.post("/account/confirm?factors", {"password": PASSWORD})

    assert browser.post(PAGE, {"do": "renew"}).status_code == 403


@pytest.mark.parametrize("kind", ["code", "recovery_code"])
def test_a_password_is_then_only_the_first_step_and_a_code_works_once(hub, kind):
    key, codes = enrol(signed_in())
    code = " ".join(code_for(key, 1)) if kind == "code" else codes[0]
    first, second = signed_in(), signed_in()
    assert not is_in(first) and first.get("/admin/").status_code == 302

    assert first.post("/login/factor?next=/history", {"code": code}).url == "/history"

    assert is_in(first) and Event.objects.filter(kind="signed_in").last().data["factor"] == kind
    assert second.get("/login/factor").status_code == 302
    assert signed_in().post("/login/factor", {"code": code}).status_code == 422


@pytest.mark.parametrize("answer", ["x", "[]", "{}", '{"response": 1}', "[" * 5000])
def test_a_passkey_that_cannot_be_read_is_refused(hub, answer):
    enrol(browser := signed_in())
    browser.get(PAGE)

    assert browser.post(PAGE, {"do": "passkey", "passkey": answer}).status_code == 422
    assert browser.post("/account/confirm", {"passkey": answer}).status_code == 422


def test_wrong_codes_lock_out_although_the_password_is_right(hub):
    key, _ = enrol(signed_in())
    for _ in range(5):
        reply = (browser := signed_in()).post("/login/factor", {"code": "0"})

    assert reply.status_code == 429
    assert browser.post("/login/factor", {"code": code_for(key, 1)}).status_code == 429
    assert not is_in(browser)
    assert Event.objects.get(kind="locked_out").data["person"] == "reviewer"


def test_a_first_step_lapses_when_the_password_is_reset(hub):
    key, _ = enrol(signed_in())
    browser = signed_in()
    person_actions.reset_password(hub.reviewer, "another password", actor=OPERATOR)

    browser.post("/login/factor", {"code": code_for(key, 1)})

    assert not is_in(browser)


def test_a_required_factor_closes_every_page_until_it_is_enrolled(hub):
    person, _ = hub.add_person("ops", "admin"), hub.add_person("boss", "admin")
    browser, boss = signed_in("ops"), signed_in("boss")

    boss.post("/people/ops", {"do": "require-factor", "required": "yes"})

    assert browser.get("/history").url == f"{PAGE}?next=/history"
    assert browser.get("/admin/", follow=True).request["PATH_INFO"] == PAGE
    assert "have none yet: ops" in next(doctor.second_factors()).text
    enrol(browser)
    assert browser.get("/admin/").status_code == 200
    [only] = factors.names_of(person)
    assert browser.post(PAGE, {"do": "remove", "factor": only}).status_code == 409
    assert browser.post("/people/ops", {"do": "reset-factors"}).status_code == 422

    boss.post("/people/ops", {"do": "reset-factors"})

    assert not factors.of(person) and "/login" in browser.get("/").url
    assert Event.objects.get(kind="factors_reset").actor == "person:boss"


def test_removing_the_last_factor_takes_the_recovery_codes_with_it(hub, settings):
    enrol(browser := signed_in())

    browser.post(PAGE, {"do": "remove", "factor": min(factors.names_of(hub.reviewer))})

    assert not factors.of(hub.reviewer) and is_in(browser)
    settings.FACTOR_REQUIRED = True
    assert not is_in(browser)


def test_a_rule_takes_only_a_recent_confirmation_and_the_record_says_which(hub):
    hub.apply([WIRES])
    call, browser = hub.submit(), signed_in()
    assert "cannot give yet: reviewer" in next(doctor.second_factors()).text
    assert approve(browser, call).status_code == 403
    key, _ = enrol(browser)
    let_pass(browser, 301)
    assert 'id="approve"' not in browser.get(f"/calls/{call.id}").text
    assert approve(browser, call).status_code == 403

    browser.post("/account/confirm", {"code": code_for(key, 1)})
    approve(browser, call)

    assert hub.run(call).status == "succeeded"
    via = Event.objects.get(kind="approved").data["via"]
    assert via.pop("confirmed_ago") <= 300
    assert via == {
        "channel": "page",
        "signed_in": "password",
        "factor": "code",
        "confirmed_by": "code",
    }


def test_no_token_bulk_approval_or_grant_meets_the_rule(hub):
    hub.apply([WIRES])
    call, browser = hub.submit(), signed_in()
    enrol(browser)
    person, path = Person.objects.get(name="reviewer"), f"/api/v1/calls/{call.id}/decisions"

    def by_token(decision):
        body = {"decision": decision, "digest": call.digest}
        return hub.api(person).post(path, body, "application/json").status_code

    assert by_token("approve") == 403
    browser.post("/calls/bulk", {"decision": "approve", "call": f"{call.id}:{call.digest}"})
    assert hub.get(call).status == "pending" and not granting.may_grant(call, person)
    assert by_token("reject") == 200


def test_an_earlier_grant_stops_covering_a_rule_that_now_demands_confirmation(hub):
    hub.apply([{"name": "wires", "effect": "ask"}])
    hub.decide(hub.submit(), grant=granting.Terms(granting.LONGEST, 5))
    granted = hub.submit()
    assert granted.status == "queued"

    hub.apply([WIRES])

    assert (hub.run(granted).status, hub.submit().status, hub.ran) == ("pending", "pending", [])


@pytest.mark.parametrize("via", [None, confirmed(301)])
def test_an_earlier_unconfirmed_approval_must_be_given_again(hub, via):
    call = hub.decide(hub.submit(), via=via)
    hub.apply([WIRES | {"approvals": 2}])
    assert hub.run(call).status == "pending" and list(queue_of(hub.reviewer)) == [call]
    with pytest.raises(Unconfirmed):
        hub.decide(call, via=via)

    assert hub.decide(call, via=confirmed(300)).status == "pending"

    assert not queue_of(hub.reviewer)
    hub.decide(call, by=hub.add_person("second", "reviewer"), via=confirmed(1))
    assert hub.run(call).status == "succeeded"


@pytest.mark.parametrize(("via", "status"), [(None, "pending"), (confirmed(1), "queued")])
def test_an_edit_into_the_rule_approves_only_if_confirmed(hub, via, status):
    hub.apply([WIRES | {"when": "args.amount > 100"}])
    call, larger = hub.submit(), {"order_id": "A-1", "amount": 900}

    assert (
        editing.edit(call.id, larger, digest=call.digest, by=hub.reviewer, via=via).status == status
    )
