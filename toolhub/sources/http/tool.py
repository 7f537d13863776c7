"""From an HTTP tool's row to a tool. Every process does this, so httpx waits for the first call."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from toolhub.calls.crypto import keyed_hash
from toolhub.sources.http.template import Template
from toolhub.sources.models import StoredTool
from toolhub.tools.context import ToolContext
from toolhub.tools.definition import define_tool
from toolhub.tools.tool import Tool

KIND = "http"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
DEFAULT_TIMEOUT = 30.0
MAX_TIMEOUT = 3600

# The request's own deadline comes first, because only it knows whether anything was sent.
_SPARE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Spec:
    """All of an HTTP tool but its name and secrets."""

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

    def check(args: dict[str, Any]) -> None:
        target_of(args)

    async def request(args: dict[str, Any], ctx: ToolContext) -> Any:
        from toolhub.sources.http import sending

        outgoing = sending.Outgoing(
            call_id=ctx.call_id,
            method=spec.method,
            url=url,
            target=target_of(args),
            body=url.unused(args) if spec.has_body else None,
            headers=secrets["headers"],
            signing_secret=secrets["signing_secret"],
        )
        return await sending.send(outgoing, spec.timeout)

    tool = define_tool(
        request,
        name=row.name,
        description=spec.description,
        input=spec.input_schema,
        validate_input=check,
        read_only=spec.read_only,
        idempotent=spec.idempotent,
        timeout=spec.timeout + _SPARE_SECONDS,
    )
    origin = {"kind": KIND, "method": spec.method, "url": spec.url}
    if secrets["headers"]:  # They can choose the account that a call acts on, so votes must lapse.
        origin["headers"] = keyed_hash("headers", secrets["headers"])[:16]
    return dataclasses.replace(tool, origin=origin)
