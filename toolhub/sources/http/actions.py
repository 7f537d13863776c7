"""Register, change and remove HTTP tools. Each change is on the record."""

import base64
import dataclasses
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from toolhub.audit import events
from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.refusals import Conflict, NotFound
from toolhub.sources import stored_tools
from toolhub.sources.http import address_guard
from toolhub.sources.http.bodies import Format
from toolhub.sources.http.headers import faults as header_faults
from toolhub.sources.http.template import Template
from toolhub.sources.http.tool import KIND, MAX_TIMEOUT, METHODS, Spec
from toolhub.sources.models import StoredTool
from toolhub.tools.arguments.inputs import SchemaInput
from toolhub.tools.definition import NAME, WAIT_TOOL
from toolhub.tools.errors import DefinitionError, Fault, InvalidArguments
from toolhub.tools.schemas.structure import alternatives


class InvalidTool(InvalidArguments):
    """An HTTP tool's settings are not valid. Each fault's path starts with its field."""


@dataclass(frozen=True)
class HttpTool:
    """The parts of an HTTP tool that may be shown."""

    name: str
    spec: Spec
    header_names: list[str]
    signing_secret: str | None = dataclasses.field(default=None, repr=False)
    """It is set only by the action that made the secret."""
    warning: str | None = None
    """Why its calls may fail. It is set only by the action that saved the tool."""


def listed() -> list[HttpTool]:
    return [_shown(row) for row in StoredTool.objects.filter(kind=KIND).order_by("name")]


def find(name: str) -> HttpTool:
    return _shown(_row(name))


def register(name: str, spec: Spec, headers: dict[str, str], *, actor: Actor) -> HttpTool:
    name, (faults, warning) = name.strip(), _check_host(spec)
    with transaction.atomic():
        policies.lock_installation()
        if NAME.fullmatch(name) and stored_tools.kind_of(name):
            raise Conflict(
                f"There is already a tool named {name}. Change it, or choose another name."
            )
        hidden = _save(name, spec, headers, _new_signing_secret(), faults, actor)
        _log_secrets(name, hidden, ["headers", "signing_secret"], actor)
        made = find(name)
    return dataclasses.replace(made, signing_secret=hidden["signing_secret"], warning=warning)


def change(
    name: str,
    spec: Spec,
    headers: dict[str, str] | None,
    *,
    rotate: bool = False,
    check: Callable[[], None] = lambda: None,
    actor: Actor,
) -> HttpTool:
    """Replace a tool. With no `headers` it keeps its own; `rotate` renews its signing secret.

    `check` may raise to refuse the change. Nobody else can save between the two.
    """
    faults, warning = _check_host(spec)
    with transaction.atomic():
        policies.lock_installation()
        check()
        row = _row(name)
        before = row.secrets
        secret = _new_signing_secret() if rotate else before["signing_secret"]
        kept = before["headers"] if headers is None else headers
        hidden = _save(name, spec, kept, secret, faults, actor)
        origins = {Template.parse(url).origin for url in (spec.url.strip(), row.spec["url"])}
        if len(origins) > 1 and headers is None and kept:
            # Otherwise any admin could read them, by pointing the tool at a server of their own.
            again = "give them again, because the saved ones are sent to no other host"
            raise InvalidTool([Fault(("headers",), again)])
        if changed := [key for key in hidden if hidden[key] != before[key]]:
            _log_secrets(name, hidden, changed, actor)
        saved = find(name)
    return dataclasses.replace(saved, signing_secret=secret if rotate else None, warning=warning)


def remove(name: str, *, actor: Actor) -> None:
    stored_tools.remove(_row(name).name, KIND, actor=actor)


def _check_host(spec: Spec) -> tuple[list[Fault], str | None]:
    """Return the faults of a tool's host, and any warning about it."""
    try:
        return [], address_guard.check(Template.parse(spec.url.strip()).host)
    except address_guard.Refused as error:
        return [Fault(("url",), str(error).removesuffix("."))], None
    except ValueError:
        return [], None  # `_spec_faults` reports a URL that cannot be read.


def _save(
    name: str,
    spec: Spec,
    headers: dict[str, str],
    signing_secret: str,
    host_faults: list[Fault],
    actor: Actor,
) -> dict[str, Any]:
    spec = dataclasses.replace(
        spec,
        url=spec.url.strip(),
        method=spec.method.strip().upper(),
        description=spec.description.replace("\r\n", "\n").strip(),
    )
    pairs = [(header.strip(), value.strip()) for header, value in headers.items()]
    faults = [*_name_faults(name), *host_faults, *_spec_faults(spec), *header_faults(pairs)]
    if faults := faults or list(_body_faults(spec, dict(pairs))):
        raise InvalidTool(faults)
    hidden = {"headers": dict(pairs), "signing_secret": signing_secret}
    stored_tools.save(name, KIND, dataclasses.asdict(spec), hidden, actor=actor)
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


def _body_faults(spec: Spec, headers: dict[str, str]) -> Iterator[Fault]:
    try:
        if spec.has_body:
            Format.of(headers)
    except ValueError as error:
        yield Fault(("headers", "Content-Type"), str(error))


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
    details = {"tool": name, "changed": changed, "header_names": list(hidden["headers"])}
    events.log(events.CONFIGURATION, "tool_secrets_set", actor=actor, **details)
