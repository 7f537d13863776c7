"""An HTTP tool's body is what its Content-Type says."""

import io
import json
from urllib.parse import parse_qs

import pytest
from django.core.handlers.wsgi import WSGIRequest
from standardwebhooks.webhooks import Webhook

from tests.conftest import OPERATOR
from tests.sources.http.conftest import SCHEMA
from toolhub.sources import stored_tools
from toolhub.sources.models import StoredTool
from toolhub.tools.errors import InvalidArguments

FORM = "application/x-www-form-urlencoded"
OPEN = {**SCHEMA, "additionalProperties": True}


@pytest.fixture
def send(hub, register, service):
    """Run a call of a tool with these headers, and give its request once both signatures fit."""

    def run(headers, **arguments):
        verifier = Webhook(register(headers=headers, input_schema=OPEN).json()["signing_secret"])
        hub.run(hub.decide(hub.submit("pay", {"order_id": "A", **arguments})))
        (sent,) = service.requests
        verifier.verify(sent.body, dict(sent.headers), json_parse=False)
        whole = {**sent.headers, "webhook-signature": sent.headers["toolhub-signature"]}
        verifier.verify(f"POST {sent.target}\n".encode() + sent.body, whole, json_parse=False)
        return sent

    return run


def as_django_reads(sent):
    environ = {
        "REQUEST_METHOD": "POST",
        "CONTENT_TYPE": sent.headers["Content-Type"],
        "CONTENT_LENGTH": len(sent.body),
        "wsgi.input": io.BytesIO(sent.body),
    }
    return dict(WSGIRequest(environ).POST.lists())


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": FORM},
        {"content-type": f'{FORM.title()} ; Charset="UTF-8"'},
        {"CONTENT-TYPE": "multipart/form-data"},
        {"Content-Type": "Multipart/Form-Data; boundary=x"},
    ],
)
def test_a_form_arrives_as_its_fields(send, headers):
    note = "é &a=1+2\r\n--x\r\n"

    sent = send(headers, note=note, tag=["a", 2], all=True, none=None, empty="", to={"a": [1]})

    fields = {"note": [note], "tag": ["a", "2"], "all": ["true"], "empty": [""]}
    assert as_django_reads(sent) == {**fields, "to": ['{"a":[1]}']}


def test_a_fields_name_cannot_begin_another_field(send):
    sent = send({"Content-Type": "multipart/form-data"}, **{'a"; name="amount"\r\n\r\n': "9"})

    assert as_django_reads(sent) == {"a%22; name=%22amount%22%0D%0A%0D%0A": ["9"]}


def test_a_form_is_written_in_its_charset_or_the_call_is_invalid(hub, send):
    sent = send({"Content-Type": f"{FORM}; charset=ISO-8859-1"}, note="é")

    assert parse_qs(sent.body.decode(), encoding="latin-1") == {"note": ["é"]}
    with pytest.raises(InvalidArguments, match=r"note: .* charset, iso-8859-1, does not have"):
        hub.submit("pay", {"order_id": "A", "note": "€"})


@pytest.mark.parametrize(
    ("stated", "charset"),
    [
        ("application/vnd.api+json", "utf-8"),
        ("application/x-amz-json-1.1", "utf-8"),
        ("text/plain;charset=utf8", "utf-8"),
        ("application/json; charset=latin-1", "latin-1"),
    ],
)
def test_json_goes_under_any_type_that_it_fits(send, stated, charset):
    sent = send({"Content-Type": stated}, note="é€")

    assert sent.headers["Content-Type"] == stated
    assert json.loads(sent.body.decode(charset)) == {"note": "é€"}


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ("application/xml", "must be a JSON type"),
        ("multipart/mixed", "must be a JSON type"),
        ("json", "must be a JSON type"),
        ("application/json; charset=utf-16", "names a charset"),
        (f"{FORM}; charset=none", "names a charset"),
        ("multipart/form-data; charset=latin-1", "names a charset"),
    ],
)
def test_a_type_that_cannot_be_written_is_refused_if_there_is_a_body(register, stated, cause):
    refusal = register(headers={"Content-Type": stated})

    assert refusal.status_code == 422 and f"Content-Type: {cause}" in refusal.text
    assert register(headers={"Content-Type": stated}, method="GET").status_code == 201


def test_a_tool_stored_with_such_a_type_takes_no_call_and_says_why(hub, register):
    register()
    row = StoredTool.objects.get()
    secrets = {**row.secrets, "headers": {"Content-Type": "text/xml"}}
    stored_tools.save(row.name, row.kind, row.spec, secrets, actor=OPERATOR)

    with pytest.raises(InvalidArguments, match="an admin changes its Content-Type"):
        hub.submit("pay")
