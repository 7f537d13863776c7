"""A source's tool, as Toolhub offers and runs it."""

import dataclasses
from typing import Any

from toolhub.sources.mcp import channel, listing
from toolhub.sources.models import StoredTool
from toolhub.tools.context import ToolContext
from toolhub.tools.definition import define_tool
from toolhub.tools.tool import Tool


def build(row: StoredTool) -> Tool:
    spec, described = row.spec, row.spec["described"]
    where = {key: spec[key] for key in ("source", "target", "tool")}
    accepted = listing.fingerprint(described)

    def call(args: dict[str, Any], ctx: ToolContext) -> Any:
        return channel.ask({**where, "accepted": accepted, "arguments": args}, ctx.progress)

    origin = {"kind": "mcp", **where}
    if is_hinted := listing.claims_read_only(described):
        origin["read_only_hint"] = True
    if "outputSchema" in described:
        origin["output"] = listing.fingerprint(described["outputSchema"])
    tool = define_tool(
        call,
        name=row.name,
        description=described.get("description") or described.get("title", ""),
        input={"type": "object", **described.get("inputSchema", {})},
        read_only=is_hinted and spec["trusts_hints"],
        timeout=spec["timeout"],
        queue=spec["queue"],
        max_concurrency=spec["max_concurrency"],
    )
    return dataclasses.replace(tool, origin=origin, source=f"the source {spec['source']}")
