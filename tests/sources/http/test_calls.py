"""What an HTTP tool sends, and how each kind of answer ends its call."""

import asyncio
import gzip
import itertools
import json
import socket
from contextlib import closing

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from tests.conftest import OPERATOR
from tests.rig.certificates import server_side
from tests.sources.http.conftest import SCHEMA, TOKEN
from tests.sources.http.service import reply, serving
from toolhub.calls.actions.preview_tools import set_preview
from toolhub.calls.messages import message_for
from toolhub.tools.errors import InvalidArguments


@pytest.fixture
def call_of(hub, register):
    """Register `pay` with these changes, and run an approved call of it."""

    def run(arguments=None, **changes):
        assert register(**changes).status_code == 201
        return hub.run(hub.decide(hub.submit("pay", arguments)))

    return run


def test_a_request_waits_for_approval_and_is_signed_and_keyed(hub, register, service):
    verifier = Webhook(register().json()["signing_secret"])
    call = hub.submit("pay", {"order_id": "A 1?x=é#", "amount": 2**53 + 1})
    assert (hub.run(call).status, service.requests) == ("pending", [])

    assert hub.run(hub.decide(call)).read("result") == {"ok": True}

    (sent,) = service.requests
    assert (sent.method, sent.target) == ("POST", "/orders/A%201%3Fx%3D%C3%A9%23/refunds")
    assert sent.headers["Idempotency-Key"] == sent.headers["webhook-id"] == str(call.id)
    assert sent.headers["Authorization"] == f"Bearer {TOKEN}"
    assert verifier.verify(sent.body, dict(sent.headers)) == {"amount": 2**53 + 1}
    whole = {**sent.headers, "webhook-signature": sent.headers["toolhub-signature"]}
    verifier.verify(f"POST {sent.target}\n".encode() + sent.body, whole, json_parse=False)
    with pytest.raises(WebhookVerificationError):
        verifier.verify(b"POST /orders/B/refunds\n" + sent.body, whole, json_parse=False)


@pytest.mark.parametrize("method", ["GET", "delete"])
def test_without_a_body_the_arguments_go_in_the_query(hub, call_of, service, method):
    arguments = {"order_id": "1&v=2", "tag": ["a b", "c&d"], "all": True, "none": None}
    schema = {**SCHEMA, "additionalProperties": True}

    call_of(arguments, method=method, url=service.url + "?v=1&id={order_id}", input_schema=schema)

    (sent,) = service.requests
    assert (sent.method, sent.body) == (method.upper(), b"")
    assert sent.target == "/?v=1&id=1%26v%3D2&tag=a%20b&tag=c%26d&all=true"
    with pytest.raises(InvalidArguments, match="V: is set by the tool's URL"):
        hub.submit("pay", {"order_id": "1", "V": 2})


def test_no_reviewer_sees_a_call_that_would_leave_its_segment(hub, register):
    register()

    for value in ["", ".", "..", "../x", "a/b", "a\\b", "%2e%2e", "%252F", "..;a", " ..", "a\r\nb"]:
        with pytest.raises(InvalidArguments, match=r"^order_id: (goes into|cannot hold)"):
            hub.submit("pay", {"order_id": value})
    with pytest.raises(InvalidArguments, match="limit of 8,000"):
        hub.submit("pay", {"order_id": "x" * 8000})


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (reply([2**53 + 1]), [2**53 + 1]),
        (reply(b"\xef\xbb\xbf{}", Content_Type="application/ld+JSON; charset=UTF-8"), {}),
        (reply(b"[NaN]", Content_Type="application/json"), "[NaN]"),
        (reply(b"{", Content_Type="application/json"), "{"),
        (reply(b"cl\xe9\0", Content_Type="text/plain; charset=latin-1"), "clé\\u0000"),
        (reply(b"\xff", Content_Type="image/png"), {"content_type": "image/png", "base64": "/w=="}),
        (reply(gzip.compress(b"packed", mtime=0), Content_Encoding="gzip"), "packed"),
        (reply(status=204), None),
        (reply({"echo": f"<{TOKEN}>"}), {"echo": "<**********>"}),
    ],
)
def test_a_reply_becomes_the_result(call_of, service, answer, result):
    service.answer = lambda request: [answer]

    call = call_of()

    assert (call.status, call.read("result")) == ("succeeded", result)


def test_an_error_is_quoted_without_the_secrets_that_it_repeats(call_of, service):
    service.answer = lambda request: [reply(str(request.headers).encode(), 401)]

    call = call_of()

    assert call.status == "failed" and "HTTP 401: Host: 127.0.0.1" in message_for(call)
    assert TOKEN not in "".join(payload.text for payload in call.stored)


def test_neither_a_redirect_nor_the_environments_proxy_is_followed(call_of, service, monkeypatch):
    with serving() as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        service.answer = lambda request: [reply(status=307, Location=elsewhere.url)]

        call = call_of()

    assert call.status == "failed" and "Redirects are not followed" in message_for(call)
    assert (len(service.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 2", b"not HTTP\r\n\r\n"])
def test_a_request_that_was_sent_and_not_answered_is_unknown(call_of, service, answer):
    service.answer = lambda request: [answer]

    call = call_of(idempotent=True)

    assert (call.status, len(service.requests)) == ("unknown", 1)
    assert "was sent, and not answered" in message_for(call)


@pytest.mark.parametrize("status", [502, 503, 504, 520, 524])
def test_a_gateways_error_is_unknown(call_of, service, status):
    service.answer = lambda request: [reply({"error": f"No answer for {TOKEN}"}, status)]

    call = call_of()

    assert (call.status, call.read("error")["type"]) == ("unknown", "OutcomeUnknown")
    assert f"HTTP {status}" in message_for(call) and "Do not retry" in message_for(call)
    assert TOKEN not in "".join(payload.text for payload in call.stored)


@pytest.mark.parametrize("option", ["idempotent", "read_only"])
def test_a_gateways_error_is_a_failure_if_the_tool_is_safe_to_repeat(
    hub, register, service, option
):
    service.answer = lambda request: [reply(status=504)]
    register(**{option: True})
    hub.apply([{"name": "pays", "tools": ["pay"], "effect": "allow"}])

    call = hub.run(hub.submit("pay"))

    assert (call.status, len(service.requests)) == ("failed", 1)
    assert "It is safe to retry" in message_for(call)


@pytest.mark.parametrize("answer", [reply(status=500), reply(status=503, Retry_After=5)])
def test_a_services_own_error_or_refusal_is_a_failure(call_of, service, answer):
    service.answer = lambda request: [answer]

    assert call_of().status == "failed"


def test_silence_is_unknown_at_the_time_limit(call_of, service):
    service.answer, service.stalls = lambda request: [], True

    call = call_of(timeout=1)

    assert call.status == "unknown" and "time limit of 1 s" in message_for(call)


def test_a_success_that_breaks_off_is_known_to_have_run(call_of, service):
    service.answer = lambda request: [reply({"ok": True})[:-3]]

    call = call_of()

    assert call.status == "failed"
    assert "ran, but its reply (HTTP 200) could not be read" in message_for(call)
    assert "must not be retried" in message_for(call)


def test_a_server_that_is_down_was_sent_nothing(call_of, service):
    with closing(socket.socket()) as closed:
        closed.bind(("127.0.0.1", 0))
        call = call_of(url=f"http://127.0.0.1:{closed.getsockname()[1]}/")

    assert call.status == "failed"
    assert "it was refused" in message_for(call) and "not run" in message_for(call)


@pytest.mark.parametrize("kind", ["endless", "compressed"])
def test_a_reply_is_read_only_as_far_as_it_can_be_stored(call_of, service, settings, kind):
    settings.MAX_RESULT_BYTES = 50_000
    answers = {
        "endless": itertools.chain([b"HTTP/1.1 200 X\r\n\r\n"], itertools.repeat(b"x" * 4096)),
        "compressed": [reply(gzip.compress(b"x" * 10**7), Content_Encoding="gzip")],
    }
    service.answer = lambda request: answers[kind]

    call = call_of()

    assert (call.status, call.result_truncated) == ("succeeded", True)
    assert call.read("result").startswith("xxx") and len(call.read("result")) <= 50_000


@pytest.mark.parametrize("host", ["localhost", "127.1", "2130706433", "0x7f.0.0.1"])
def test_loopback_is_refused_by_any_name_until_it_is_listed(hub, register, service, settings, host):
    url = f"http://{host}:{service.port}/"
    assert register(url=url).status_code == 201
    allowed, settings.ALLOWED_NETWORKS = settings.ALLOWED_NETWORKS, []

    call = hub.run(hub.decide(hub.submit("pay")))

    assert "TOOLHUB_ALLOWED_NETWORKS does not list it" in register(name="other", url=url).text
    assert (call.status, service.requests) == ("failed", [])
    assert "TOOLHUB_ALLOWED_NETWORKS does not list it" in message_for(call)
    settings.ALLOWED_NETWORKS = allowed
    assert hub.run(hub.decide(hub.submit("pay"))).status == "succeeded"
    assert service.requests[0].headers["Host"] == f"{host}:{service.port}"


def test_a_name_is_looked_up_once_and_only_its_permitted_address_is_dialled(
    hub, register, service, monkeypatch
):
    register(url=f"http://localhost:{service.port}/")
    asked, dialled = [], []
    connect = asyncio.BaseEventLoop.create_connection

    def look_up(host, port, *_, **__):
        asked.append(host)
        return [(socket.AF_INET, 1, 6, "", (one, 0)) for one in ("127.0.0.2", "127.0.0.1")]

    def dial(loop, protocol, host, *rest, **options):
        dialled.append(host)
        assert host == "127.0.0.1"
        return connect(loop, protocol, host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(asyncio.BaseEventLoop, "create_connection", dial)

    call = hub.run(hub.decide(hub.submit("pay")))

    assert (call.status, asked, dialled) == ("succeeded", ["localhost"], ["127.0.0.1"])


@pytest.mark.parametrize(("host", "said"), [("localhost", "succeeded"), ("127.0.0.1", "mismatch")])
def test_the_certificate_must_be_for_the_name_in_the_url(call_of, authority, trust, host, said):
    trust(authority)
    with serving(server_side(authority)) as secure:
        call = call_of({"order_id": "A"}, url=f"https://{host}:{secure.port}/")

    assert said in message_for(call) and "SSL_CERT_FILE" not in message_for(call)
    sent = [json.loads(request.body) for request in secure.requests]
    assert sent == ([{"order_id": "A"}] if host == "localhost" else [])


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("", "To trust a private authority, name its certificate in SSL_CERT_FILE."),
        (__file__ + ".missing", "SSL_CERT_FILE does not name a readable file"),
        (__file__, "SSL_CERT_FILE does not name a readable file"),
    ],
    ids=["unset", "missing", "not-pem"],
)
def test_an_authority_that_is_not_trusted_gets_no_request(call_of, authority, trust, file, said):
    trust(file)
    with serving(server_side(authority)) as secure:
        call = call_of(url=f"https://localhost:{secure.port}/")

    assert (call.status, secure.requests) == ("failed", [])
    assert said in message_for(call) and "It was not run" in message_for(call)


def test_as_a_preview_each_request_has_a_key_of_its_own_so_none_is_replayed(hub, register, service):
    register(name="show", method="GET", read_only=True), register()
    set_preview("pay", "show", actor=OPERATOR)

    call = hub.run(hub.decide(hub.run(hub.submit("pay"))))

    assert (call.status, call.read("preview")["before"]) == ("succeeded", {"ok": True})
    assert [sent.method for sent in service.requests] == ["GET", "GET", "POST"]
    assert len({sent.headers["Idempotency-Key"] for sent in service.requests}) == 3
