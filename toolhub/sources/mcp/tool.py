"""Build a source's tool from its row."""

import dataclasses
from typing import Any

from toolhub.calls import traces
from toolhub.sources import listing, proxy_errors
from toolhub.sources.mcp.client import pool_requests
from toolhub.sources.models import StoredTool
from toolhub.tools import jsontext
from toolhub.tools.arguments.inputs import SchemaInput
from toolhub.tools.context import ToolContext
from toolhub.tools.definition import define_tool
from toolhub.tools.tool import Tool


def build(row: StoredTool) -> Tool:
    spec, described = row.spec, row.spec["described"]
    where = {key: spec[key] for key in ("source", "target", "tool")}
    accepted = listing.identity(described)

    def call(args: dict[str, Any], ctx: ToolContext) -> Any:
        with proxy_errors.as_unknown_or_failed(is_safe_to_repeat=tool.options.idempotent):
            sent = {"accepted": accepted, "arguments": args, "trace": traces.outgoing()}
            return pool_requests.ask({**where, **sent}, ctx.progress)

    origin = {"kind": "mcp", **where}
    if is_hinted := listing.claims_read_only(described):
        origin["read_only_hint"] = True
    if "outputSchema" in described:
        origin["output"] = jsontext.fingerprint(described["outputSchema"])
    schema = {"type": "object", **described.get("inputSchema", {})}
    tool = define_tool(
        call,
        name=row.name,
        description=described.get("description") or described.get("title", ""),
        input=SchemaInput(schema, {}, sends="no defaults", leniently=True),
        read_only=is_hinted and spec["trusts_hints"],
        timeout=spec["timeout"],
        queue=spec["queue"],
        max_concurrency=spec["max_concurrency"],
    )
    return dataclasses.replace(tool, origin=origin, source=f"the source {spec['source']}")
