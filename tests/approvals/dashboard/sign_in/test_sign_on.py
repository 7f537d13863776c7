"""Single sign-on, against a real OpenID provider on loopback."""

import io
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from allauth.socialaccount.internal import jwtkit
from cryptography.hazmat.primitives.asymmetric import rsa
from django.core.management import call_command
from django.test import Client

from agents.identity import factors, person_actions, sessions
from agents.models import Person, ScimUser
from tests.conftest import OPERATOR
from tests.rig.identity import PROVIDER_WARNINGS, code_for, running_provider
from tests.rig.services import free_port
from tests.rig.stack import PASSWORD
from toolhub import environment
from toolhub.audit.models import Event
from toolhub.ops.doctor import people as doctor

pytestmark = pytest.mark.filterwarnings(PROVIDER_WARNINGS)

ANA = {"preferred_username": "ana", "email": "ana@example.com", "groups": ["Finance"]}


@pytest.fixture(scope="module")
def provider():
    with running_provider() as running:
        yield running


@pytest.fixture
def sign_on(hub, provider, settings, client):
    """Takes a browser to the provider and back, as the user with these claims."""
    for name, value in provider.settings.items():
        setattr(settings, name, value)
    settings.OIDC_ROLES = [("reviewer", "finance"), ("admin", "platform")]

    def trip(subject="u1", query="", browser=client, **claims):
        left_out = {name for name in ANA if claims.get(name, "") is None}
        provider.describe(subject, **{k: v for k, v in (ANA | claims).items() if k not in left_out})
        there = browser.get(f"/login/sso?{query}").url
        trip.asked = parse_qs(urlsplit(there).query)
        trip.back = provider.authorize(there, sub=subject)
        return browser.get(trip.back)

    return trip


def is_in(browser):
    return browser.get("/account").status_code == 200


def ana():
    return Person.objects.get(name="ana")


def test_a_new_person_arrives_at_the_link_that_they_followed(sign_on, client, provider):
    assert "/login/sso?next=/history%3Fq%3D1" in client.get("/login?next=/history?q=1").text

    assert sign_on(query="next=/history%3Fq%3D1").url == "/history?q=1"

    assert is_in(client) and sign_on.asked["code_challenge_method"] == ["S256"]
    assert (ana().roles, ana().groups, ana().email) == (["reviewer"], ["finance"], ANA["email"])
    assert (ana().issuer, ana().subject, ana().has_usable_password()) == (provider.url, "u1", False)
    assert Event.objects.get(kind="signed_in").data["method"] == "sign_on"
    assert sign_on(query="next=//elsewhere.example").url == "/"
    assert Event.objects.filter(kind="person_changed").count() == 1


def test_a_person_is_their_subject_whatever_they_are_called(sign_on, hub):
    hub.add_person("ben", "admin", email="ben@example.com")
    sign_on()

    sign_on(preferred_username="ben", email="Ben@example.com")

    assert (Person.objects.get(subject="u1").name, ana().email) == ("ana", ANA["email"])


@pytest.mark.parametrize("groups", [[], None, ["other"]])
def test_losing_a_group_ends_the_role_its_approvals_and_sessions(sign_on, hub, client, groups):
    sign_on()
    call = hub.decide(hub.submit(), by=ana())

    reply = sign_on(groups=groups, browser=Client())

    assert reply.status_code == 403 and "You have no role" in reply.text
    assert hub.get(call).status == "pending" and not is_in(client)


def test_someone_in_no_group_with_a_role_is_refused_and_not_added(sign_on, client):
    assert "You have no role" in sign_on(groups=["sales"]).text
    assert not Person.objects.filter(name="ana") and not is_in(client)
    assert Event.objects.get(kind="sign_on_refused").data["subject"] == "u1"


def test_without_groups_an_admin_gives_the_roles(sign_on, settings):
    settings.OIDC_ROLES, google = [], {"groups": None, "preferred_username": None}
    assert sign_on(**google).status_code == 403
    person = Person.objects.get(name=ANA["email"])
    person_actions.change_person(person, roles=["auditor"], groups=["a"], email="", actor=OPERATOR)

    assert sign_on(**google).status_code == 302
    assert Person.objects.filter(roles=["auditor"], groups=["a"], email=ANA["email"]).exists()


def test_a_sign_on_without_the_claim_leaves_what_scim_gave(sign_on, hub, settings, client):
    settings.SCIM_TOKEN = "demo"
    hub.add_person("ana", "reviewer", groups=["finance"], external_id="u1")

    sign_on(groups=None)

    assert is_in(client) and (ana().roles, ana().groups) == (["reviewer"], ["finance"])


def test_too_many_groups_are_not_taken_for_none(sign_on):
    sign_on()

    reply = sign_on(groups=None, _claim_names={"groups": "src1"}, browser=Client())

    assert "too many groups" in reply.text and ana().roles == ["reviewer"]


@pytest.mark.parametrize(
    "claims", [{"preferred_username": "BEN"}, {"email": "B@example.com"}, {"oid": "taken"}]
)
def test_a_clash_takes_over_nobody_and_adds_nobody(sign_on, hub, client, claims):
    ben = hub.add_person("ben", "admin", email="b@example.com", external_id="taken")
    person_actions.bind_subject(ben, "u2", actor=OPERATOR)

    assert sign_on(**claims).status_code == 409
    assert Person.objects.count() == 2 and not is_in(client)


@pytest.mark.parametrize("name", ["O'Neill@example.com", "Renamed"])
def test_a_name_clashes_as_it_was_sent_and_with_a_scim_user_name(sign_on, hub, name):
    ben = hub.add_person("ben", "reviewer", email="o'neill@example.com")
    ScimUser.objects.create(person=ben, user_name="renamed")

    assert sign_on(preferred_username=name, email=None).status_code == 409
    assert Person.objects.count() == 2


@pytest.mark.parametrize(("email", "name"), [("li@example.com",) * 2, (None, "user-idp-7")])
def test_someone_whose_name_cannot_be_spelt_gets_another(sign_on, client, email, name):
    sign_on(preferred_username="李", email=email, oid="idp|7")

    assert is_in(client) and Person.objects.get(subject="u1").name == name


def test_an_admin_links_an_existing_person_by_their_entra_id(sign_on, hub, client):
    person, admin = hub.add_person("ana", "auditor"), Client()
    admin.force_login(hub.add_person("boss", "admin"))
    assert "which is object-1" in sign_on(oid="object-1").text

    admin.post("/people/ana", {"do": "link", "external_id": " object-1 "})
    sign_on(oid="object-1")

    assert is_in(client) and (ana(), ana().roles) == (person, ["reviewer"])
    call_command("user", "unlink", "ana", stderr=io.StringIO())
    assert not is_in(client) and sign_on(oid="object-1").status_code == 409


def test_the_same_subject_at_another_provider_is_someone_else(sign_on):
    sign_on()
    Person.objects.filter(name="ana").update(issuer="https://earlier.example")

    assert sign_on(browser=Client()).status_code == 409
    assert any("linked to another provider: ana" in one.text for one in doctor.sign_on())


def test_signing_on_enables_nobody(sign_on, client):
    sign_on()
    person_actions.disable_person(ana(), actor=OPERATOR)

    assert "disabled" in sign_on().text and not is_in(client) and not ana().is_active


@pytest.mark.parametrize(
    "claims", [{"nonce": "old"}, {"aud": "other"}, {"iss": "https://other.example"}, {"exp": 1}]
)
def test_a_token_for_another_sign_in_is_refused(sign_on, client, claims):
    assert sign_on(**claims).status_code == 502 and not is_in(client)


def test_a_token_that_the_providers_key_did_not_sign_is_refused(sign_on, client, monkeypatch):
    other = rsa.generate_private_key(65537, 2048).public_key()
    monkeypatch.setattr(jwtkit, "lookup_kid_jwk", lambda *_: other)

    assert sign_on().status_code == 502 and not is_in(client)


def test_a_callback_works_once_and_in_one_browser(sign_on, client):
    sign_on()

    assert {browser.get(sign_on.back).status_code for browser in (client, Client())} == {422}


def test_a_provider_that_refuses_or_is_down_is_reported(sign_on, client, provider, settings):
    back = provider.authorize(client.get("/login/sso").url, action="deny")
    assert client.get(back).status_code == 422 and not is_in(client)

    settings.OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "could not be reached" in client.get("/login/sso").text
    assert "cannot be used" in next(doctor.sign_on()).text


@pytest.mark.parametrize(("age", "status"), [(0, 302), (120, 403), (-3600, 403), (None, 403)])
def test_only_a_new_auth_time_confirms(sign_on, hub, client, age, status):
    hub.apply([{"name": "wires", "effect": "ask", "confirm_within": "5m"}])
    call = hub.submit()
    sign_on(auth_time=int(time.time()))

    sign_on(query="confirm", auth_time=None if age is None else int(time.time()) - age)
    reply = client.post(f"/calls/{call.id}", {"decision": "approve", "digest": call.digest})

    assert (sign_on.asked["max_age"], reply.status_code) == (["0"], status)


def test_another_user_of_the_provider_confirms_nothing(sign_on, client):
    sign_on()

    assert sign_on("u2", "confirm", auth_time=int(time.time())).status_code == 403
    assert not client.session["sign_in"]["confirmed_by"]


def test_a_silent_sign_on_is_no_proof_for_enrolling_and_skips_no_factor(sign_on, client):
    sign_on(auth_time=int(time.time()) - 3600)
    assert "Add a passkey" not in client.get("/account/factors").text
    sign_on(query="confirm", auth_time=int(time.time()))
    key = client.get("/account/factors").context["app"]["key"]
    factors.add_app(ana(), key, code_for(key))

    assert sign_on().url == "/login/factor?next=/" and not is_in(client)


def test_with_passwords_off_a_recorded_link_lets_someone_in_once(sign_on, client, settings):
    form, printed = {"username": "reviewer", "password": PASSWORD}, io.StringIO()
    client.post("/login", form)
    settings.PASSWORDS = False
    assert not is_in(client) and client.post("/login", form).status_code == 403
    assert 'type="password"' not in client.get("/login").text

    call_command("user", "sign-in-link", "reviewer", stdout=printed, stderr=io.StringIO())
    link = printed.getvalue().strip()
    assert client.get(link).status_code == 200 and not is_in(client)
    client.post(link)

    assert is_in(client) and Client().post(link).status_code == 403
    issued, used = Event.objects.order_by("-id")[:2][::-1]
    assert (issued.kind, used.data["method"]) == ("sign_in_link_issued", "link")


def test_a_session_ends_its_lifetime_after_it_began(sign_on, client, settings, monkeypatch):
    sign_on()
    later = time.time() + settings.SESSION_COOKIE_AGE + 1
    monkeypatch.setattr(sessions, "time", type("Clock", (), {"time": lambda: later}))

    assert not is_in(client)


def test_without_an_issuer_there_is_no_sign_on(hub, client):
    assert "sign-on" not in client.get("/login").text
    assert client.get("/login/sso").status_code == 404


@pytest.mark.parametrize(
    ("issuer", "secret", "said"),
    [("https://id.example", "", "CLIENT_SECRET"), ("http://id.example", "s", "https://")],
)
def test_a_bad_setting_is_named(monkeypatch, issuer, secret, said):
    for name, value in {"ISSUER": issuer, "CLIENT_ID": "c", "CLIENT_SECRET": secret}.items():
        monkeypatch.setenv(f"TOOLHUB_OIDC_{name}", value)

    with pytest.raises(environment.BadSetting, match=said):
        environment.issuer()
