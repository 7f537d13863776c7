"""Connecting a hosted server with OAuth, and what becomes of its tokens."""

import asyncio

import pytest
from asgiref.sync import async_to_sync

from tests.builtin.loopback import serving
from tests.conftest import OPERATOR
from tests.sources.mcp.hosted import Admin, Hosted, call
from tests.sources.mcp.servers import file_of
from toolhub.audit.models import Event
from toolhub.ops.backups import tables
from toolhub.ops.doctor import database as doctor
from toolhub.sources import actions
from toolhub.sources.mcp.client.probe import probe_one
from toolhub.sources.mcp.config import files
from toolhub.sources.mcp.sign_ins import Value
from toolhub.sources.models import SignInValue
from toolhub.tools.errors import NotSent, OutcomeUnknown
from toolhub.tools.masking import MASK


@pytest.fixture
def hosted():
    with serving(None) as service:
        yield Hosted(service)


@pytest.fixture
def admin(hub, hosted):
    admin = Admin(hub.add_person("admin", "admin"))
    admin.add(hosted.url)
    return admin


def server():
    return actions.find("up").server


def recorded():
    events = Event.objects.filter(kind__endswith="connected").order_by("pk")
    return [(event.kind, "admin" in event.actor) for event in events]


def test_an_admin_connects_once_and_no_token_is_shown_or_stored_in_the_clear(admin, hosted):
    page = admin.connect()

    assert "up is connected." in page
    assert set(actions.find("up").names.values()) == {"up_read", "up_write"}
    assert recorded() == [("source_connected", True)]
    result = call(used := server())
    assert used.result_scrubber()(result)["content"][0]["text"] == f"Hello, {MASK}."
    kept = f"{page} {list(SignInValue.objects.values())} {list(Event.objects.values())}"
    assert not [token for token in hosted.issued if token in kept]
    backed_up = {model.__name__ for model in tables.models_after(tables.applied())}
    assert backed_up & {"Source", "SignInValue"} == {"Source"}


def test_only_the_session_that_began_a_sign_in_can_finish_it_and_only_once(hub, admin, hosted):
    back = admin.sign_in()

    assert "different browser session" in Admin(hub.add_person("other", "admin")).come_back(back)
    assert "unknown or expired" in admin.come_back(back.replace("state=", "state=x"))
    assert (hosted.grants, server().sign_in) == ([], "")
    assert "up is connected." in admin.come_back(back)
    assert "was not connected" in admin.come_back(back)
    assert (len(hosted.grants), len(recorded())) == (1, 1)


def test_clients_that_share_only_the_database_use_a_refresh_token_once(admin, hosted):
    admin.connect()
    hosted.access.clear()

    async def together(servers):
        return await asyncio.gather(*map(probe_one, servers))

    seen = async_to_sync(together)([server() for _ in range(4)])

    assert [one.error for one in seen] == [""] * 4
    assert hosted.grants == ["authorization_code", "refresh_token"]


def test_a_value_is_replaced_only_if_it_is_as_expected_and_has_not_expired(admin):
    value = Value("up", "id", "name")

    assert value.replace(None, "a")
    assert not value.replace(None, "b")
    assert not value.replace("b", None)
    assert value.replace("a", "c", 0)
    assert value.get() is None
    assert value.replace(None, "d")


def test_a_lapse_fails_the_call_unsent_and_is_shown_with_its_remedy(admin, hosted):
    admin.connect()
    hosted.on_call = lambda: hosted.revoke() or True
    remedy = "sign-in has lapsed; an admin must press Connect at /sources"

    error = call(server())
    actions.observe(actions.find("up"), async_to_sync(probe_one)(server()), actor=OPERATOR)

    assert (type(error), hosted.calls) == (NotSent, 0)
    assert remedy in str(error)
    assert remedy in admin.come_back("/sources")
    assert remedy in next(doctor.sources()).text
    assert remedy not in admin.connect()
    assert [one.level for one in doctor.sources()] == ["ok"]


def test_an_outage_of_the_issuer_is_no_lapse(admin, hosted):
    admin.connect()
    hosted.is_issuer_down = True
    hosted.on_call = lambda: hosted.access.clear() or True

    error = call(server())

    assert type(error) is NotSent
    assert "cannot be renewed just now" in str(error)


def test_a_call_that_is_lost_after_it_was_sent_with_a_new_token_is_unknown(admin, hosted):
    admin.connect()
    answers = iter([True, False])

    def refuse_and_then_hang_up():
        hosted.access.clear()
        return next(answers)

    hosted.on_call = refuse_and_then_hang_up

    assert type(call(server())) is OutcomeUnknown


def test_connecting_again_adds_the_scopes_that_a_call_lacked(admin, hosted):
    admin.connect()
    target = actions.find("up").target

    assert type(call(server(), "write")) is NotSent
    assert "need more scopes (write)" in admin.come_back("/sources")
    assert "need more scopes" not in admin.connect()
    assert all("content" in call(server(), tool) for tool in ("read", "write"))
    assert actions.find("up").target != target


def test_tokens_outlive_an_import_but_never_follow_a_source_to_another_address(admin, hosted):
    admin.connect()
    assert admin.add(hosted.url, timeout=20).sign_in
    back = admin.sign_in()

    with serving(lambda request: (401, b"", {})) as elsewhere:
        admin.add(f"{elsewhere.url}/mcp")
        assert "was not connected" in admin.come_back(back)
        assert "press Connect" in async_to_sync(probe_one)(server()).error

    assert {one.headers["Authorization"] for one in elsewhere.requests} == {None}
    assert not SignInValue.objects.exists()
    assert recorded() == [("source_connected", True), ("source_disconnected", False)]


def test_disconnecting_revokes_and_deletes_the_tokens(admin, hosted):
    admin.connect()

    assert "its tokens are revoked" in admin.press("disconnect")
    assert (hosted.refresh, server().sign_in, SignInValue.objects.count()) == ({}, "", 0)
    assert recorded()[-1] == ("source_disconnected", True)


def test_a_server_without_registration_takes_a_client_from_the_file(admin, hosted, tmp_path):
    hosted.client_secret = "a-registered-secret"
    assert "redirect URI http://localhost/sources/up/callback/" in admin.press("connect")
    client = {"CLIENT_ID": " mine ", "clientSecret": hosted.client_secret, "scopes": ["write"]}
    [read], _ = files.read(file_of(tmp_path, up={"url": hosted.url, "auth": client}))
    admin.add(hosted.url, oauth=read.oauth)

    assert "up is connected." in admin.connect()
    hosted.access.clear()
    assert "content" in call(server(), "write")
