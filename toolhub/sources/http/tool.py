"""Build an HTTP tool from its row. Every process does this, so httpx is imported only to call."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from toolhub.calls.crypto import keyed_hash
from toolhub.sources import proxy_errors
from toolhub.sources.http.bodies import Body, Format
from toolhub.sources.http.template import Template
from toolhub.sources.models import StoredTool
from toolhub.tools.arguments.inputs import SchemaInput
from toolhub.tools.context import ToolContext
from toolhub.tools.definition import define_tool
from toolhub.tools.errors import NotSent
from toolhub.tools.tool import Tool

KIND = "http"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
DEFAULT_TIMEOUT = 30.0
MAX_TIMEOUT = 3600

# The request's own deadline comes first, because only it knows whether anything was sent.
SPARE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Spec:
    """An HTTP tool's settings, apart from its name and secrets."""

    url: str
    method: str = "POST"
    description: str = ""
    input_schema: dict[str, Any]
    read_only: bool = False
    idempotent: bool = False
    timeout: float = DEFAULT_TIMEOUT

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")


def build(row: StoredTool) -> Tool:
    spec, secrets = Spec(**row.spec), row.secrets
    url = Template.parse(spec.url)

    def target_of(args: dict[str, Any]) -> str:
        return url.target(args, rest_in_query=not spec.has_body)

    def body_of(args: dict[str, Any]) -> Body | None:
        return _format_of(secrets["headers"]).write(url.unused(args)) if spec.has_body else None

    def check(args: dict[str, Any]) -> None:
        target_of(args)
        body_of(args)

    async def request(args: dict[str, Any], ctx: ToolContext) -> Any:
        from toolhub.sources.http import sending

        outgoing = sending.Outgoing(
            call_id=ctx.call_id,
            method=spec.method,
            url=url,
            target=target_of(args),
            body=body_of(args),
            headers=secrets["headers"],
            signing_secret=secrets["signing_secret"],
        )
        with proxy_errors.as_unknown_or_failed(is_safe_to_repeat=tool.options.idempotent):
            return await sending.send(outgoing, spec.timeout)

    tool = define_tool(
        request,
        name=row.name,
        description=spec.description,
        input=SchemaInput(spec.input_schema, {}, sends="non-null defaults"),
        validate_input=check,
        read_only=spec.read_only,
        idempotent=spec.idempotent,
        timeout=spec.timeout + SPARE_SECONDS,
    )
    origin = {"kind": KIND, "method": spec.method, "url": spec.url}
    # Headers can choose the account that a call acts on, so a change must void earlier approvals.
    if secrets["headers"]:
        origin["headers"] = keyed_hash("headers", secrets["headers"])[:16]
    return dataclasses.replace(tool, origin=origin)


def _format_of(headers: dict[str, str]) -> Format:
    """Return the format of the tool's body, or raise `NotSent`.

    The first release stored any Content-Type, so a tool may have one that cannot be written.
    """
    try:
        return Format.of(headers)
    except ValueError as error:
        cause = f"The tool cannot be used until an admin changes its Content-Type, which {error}."
        raise NotSent(cause) from None
