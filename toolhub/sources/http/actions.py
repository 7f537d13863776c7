"""Registering, changing and removing HTTP tools. Each change is on the record."""

import base64
import contextlib
import dataclasses
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

from django.db import transaction

from toolhub.audit import events
from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.sources import stored
from toolhub.sources.http import guard
from toolhub.sources.http.template import Template
from toolhub.sources.http.tool import KIND, MAX_TIMEOUT, METHODS, Spec
from toolhub.sources.models import StoredTool
from toolhub.tools.definition import NAME, WAIT_TOOL
from toolhub.tools.errors import DefinitionError, Fault, InvalidArguments
from toolhub.tools.inputs import SchemaInput
from toolhub.tools.schemas import alternatives

MAX_HEADERS = 30
MAX_HEADER_CHARACTERS = 8000

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_HEADER_VALUE = re.compile(rf"[ -~]{{1,{MAX_HEADER_CHARACTERS}}}")
_SET_BY_TOOLHUB = re.compile(
    "host|connection|upgrade|expect|te|content-length|(accept|content|transfer)-encoding"
    "|idempotency-key|webhook-(id|timestamp|signature)|toolhub-signature",
    re.IGNORECASE,
)


class InvalidTool(InvalidArguments):
    """Each fault's path starts with the field that it is in."""


@dataclass(frozen=True)
class HttpTool:
    """What may be shown of one."""

    name: str
    spec: Spec
    header_names: list[str]
    signing_secret: str | None = dataclasses.field(default=None, repr=False)
    """Only from the action that made it."""


def listed() -> list[HttpTool]:
    return [_shown(row) for row in StoredTool.objects.filter(kind=KIND).order_by("name")]


def find(name: str) -> HttpTool:
    return _shown(_row(name))


@transaction.atomic
def register(name: str, spec: Spec, headers: dict[str, str], *, actor: Actor) -> HttpTool:
    policies.take_turns()
    name = name.strip()
    if NAME.fullmatch(name) and stored.kind_of(name):
        raise Conflict(f"There is already a tool named {name}. Change it, or choose another name.")
    hidden = _save(name, spec, headers, _new_signing_secret(), actor)
    _log_secrets(name, hidden, ["headers", "signing_secret"], actor)
    return dataclasses.replace(find(name), signing_secret=hidden["signing_secret"])


@transaction.atomic
def change(
    name: str, spec: Spec, headers: dict[str, str] | None, *, rotate: bool = False, actor: Actor
) -> HttpTool:
    """Replace a tool. With no `headers` it keeps its own; `rotate` renews its signing secret."""
    policies.take_turns()
    row = _row(name)
    before = row.secrets
    signing_secret = _new_signing_secret() if rotate else before["signing_secret"]
    kept = before["headers"] if headers is None else headers
    hidden = _save(name, spec, kept, signing_secret, actor)
    has_moved = Template.parse(spec.url.strip()).origin != Template.parse(row.spec["url"]).origin
    if has_moved and headers is None and kept:
        # Or any admin could read them, by pointing the tool at a server of their own.
        again = "give them again, because the saved ones are sent to no other host"
        raise InvalidTool([Fault(("headers",), again)])
    if changed := [key for key in hidden if hidden[key] != before[key]]:
        _log_secrets(name, hidden, changed, actor)
    return dataclasses.replace(find(name), signing_secret=signing_secret if rotate else None)


def remove(name: str, *, actor: Actor) -> None:
    stored.remove(_row(name).name, KIND, actor=actor)


def _save(
    name: str, spec: Spec, headers: dict[str, str], signing_secret: str, actor: Actor
) -> dict[str, Any]:
    spec = dataclasses.replace(
        spec,
        url=spec.url.strip(),
        method=spec.method.strip().upper(),
        description=spec.description.replace("\r\n", "\n").strip(),
    )
    pairs = [(header.strip(), value.strip()) for header, value in headers.items()]
    if faults := [*_name_faults(name), *_spec_faults(spec), *_header_faults(pairs)]:
        raise InvalidTool(faults)
    hidden = {"headers": dict(pairs), "signing_secret": signing_secret}
    stored.save(name, KIND, dataclasses.asdict(spec), hidden, actor=actor)
    return hidden


def _name_faults(name: str) -> Iterator[Fault]:
    if not NAME.fullmatch(name):
        yield Fault(("name",), "must be 1 to 64 letters, digits, '_' or '-'")
    elif name == WAIT_TOOL:
        yield Fault(("name",), "is the name of Toolhub's own MCP tool")


def _spec_faults(spec: Spec) -> Iterator[Fault]:
    if spec.method not in METHODS:
        yield Fault(("method",), f"must be one of {', '.join(METHODS)}")
    if not 0 < spec.timeout <= MAX_TIMEOUT:
        yield Fault(("timeout",), f"must be more than 0 and at most {MAX_TIMEOUT} seconds")
    schema = None
    try:
        schema = SchemaInput(spec.input_schema, {}).full_schema
    except DefinitionError as error:
        yield Fault(("input_schema",), str(error))
    try:
        url = Template.parse(spec.url)
    except ValueError as error:
        yield Fault(("url",), str(error))
        return
    with contextlib.suppress(ValueError):  # A name's addresses are checked at each call.
        if not guard.permits(address := ip_address(url.host)):
            yield Fault(("url",), guard.refusal_of(address))
    for option in alternatives(schema, schema) if schema else []:
        yield from _mismatches(url, option, has_body=spec.has_body)


def _mismatches(url: Template, schema: dict[str, Any], *, has_body: bool) -> Iterator[Fault]:
    properties = schema.get("properties", {})
    for name in url.placeholders:
        has_default = isinstance(part := properties.get(name), dict) and "default" in part
        if name not in properties or not (has_default or name in schema.get("required", [])):
            yield Fault(("url",), f"{{{name}}} must be a required property of the schema")
    for name in [] if has_body else url.unused(properties):
        if name.lower() in url.fixed_parameters:
            yield Fault(("url",), f"sets the query parameter {name}, which is also an argument")


def _header_faults(headers: list[tuple[str, str]]) -> Iterator[Fault]:
    """A mistyped name may be a secret, so only a well-formed one is quoted."""
    names = [name.lower() for name, _ in headers]
    if len(headers) > MAX_HEADERS:
        yield Fault(("headers",), f"there can be at most {MAX_HEADERS}")
        return
    for name, value in headers:
        if not _HEADER_NAME.fullmatch(name):
            yield Fault(("headers",), "a name must be letters, digits and '-', with no space")
        elif _SET_BY_TOOLHUB.fullmatch(name):
            yield Fault(("headers", name), "is set by Toolhub")
        elif names.count(name.lower()) > 1:
            yield Fault(("headers", name.lower()), "is given twice")
        elif not _HEADER_VALUE.fullmatch(value):
            rule = f"must be 1 to {MAX_HEADER_CHARACTERS:,} ASCII characters on one line"
            yield Fault(("headers", name), rule)


def _row(name: str) -> StoredTool:
    row = StoredTool.objects.filter(name=name, kind=KIND).first() if NAME.fullmatch(name) else None
    if row is None:
        raise NotFound(f"There is no HTTP tool named {name[:100]!r}.")
    return row


def _shown(row: StoredTool) -> HttpTool:
    return HttpTool(row.name, Spec(**row.spec), list(row.secrets["headers"]))


def _new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _log_secrets(name: str, hidden: dict[str, Any], changed: list[str], actor: Actor) -> None:
    facts = {"tool": name, "changed": changed, "header_names": list(hidden["headers"])}
    events.log(events.CONFIGURATION, "tool_secrets_set", actor=actor, **facts)
