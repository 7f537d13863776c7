"""A server's tools as it describes them: what an admin accepts, and what drift is measured from."""

import hashlib
from typing import Any, TypeAlias

from toolhub.sources.mcp.server import Unreachable
from toolhub.tools import jsontext

MAX_TOOLS = 1000
MAX_BYTES = 4 * 1024**2

Described: TypeAlias = dict[str, Any]
Listing: TypeAlias = dict[str, Described]
"""By the server's own name for each tool."""

_PARTS = ("title", "description", "inputSchema", "outputSchema", "annotations")


def of(tools: list[dict[str, Any]]) -> Listing:
    if len(tools) > MAX_TOOLS:
        raise Unreachable(f"it lists more than {MAX_TOOLS:,} tools")
    found: Listing = {}
    for tool in jsontext.storable(tools):
        described = {part: tool[part] for part in _PARTS if tool.get(part) not in (None, "")}
        if found.setdefault(tool["name"], described) != described:
            raise Unreachable(f"it lists two tools named {tool['name'][:100]!r}")
    if len(jsontext.dumps(found).encode()) > MAX_BYTES:
        raise Unreachable(f"its list of tools is larger than {MAX_BYTES // 1024**2} MiB")
    return found


def fingerprint(value: Any) -> str:
    return hashlib.sha256(jsontext.canonical(value).encode()).hexdigest()


def claims_read_only(described: Described) -> bool:
    return described.get("annotations", {}).get("readOnlyHint") is True
