"""Normalise and compare a server's descriptions of its tools, which an admin accepts."""

import contextlib
from typing import Any, TypeAlias

from toolhub.sources.mcp.server import Unreachable
from toolhub.tools import jsontext
from toolhub.tools.schemas.sorting import in_order

MAX_TOOLS = 1000
MAX_BYTES = 4 * 1024**2

Described: TypeAlias = dict[str, Any]
Listing: TypeAlias = dict[str, Described]
"""A server's tools, by its own name for each."""

PARTS = ("title", "description", "inputSchema", "outputSchema", "annotations")
FAULT = "fault"
"""The key, beside those parts, under which Toolhub notes why it cannot use a tool."""

_KEYS = (*PARTS, FAULT)
_SCHEMAS = ("inputSchema", "outputSchema")


def normalised(tools: list[dict[str, Any]]) -> Listing:
    """Return an MCP server's tools by name, with only the parts that an admin accepts."""
    if len(tools) > MAX_TOOLS:
        raise Unreachable(f"it lists more than {MAX_TOOLS:,} tools")
    found: Listing = {}
    for tool in jsontext.storable(tools):
        described = {part: tool[part] for part in _KEYS if tool.get(part) not in (None, "")}
        if "outputSchema" in described:  # A tool's version holds its fingerprint.
            described["outputSchema"] = comparable(described)["outputSchema"]
        if found.setdefault(tool["name"], described) != described:
            raise Unreachable(f"it lists two tools named {tool['name'][:100]!r}")
    if len(jsontext.dumps(found).encode()) > MAX_BYTES:
        raise Unreachable(f"its list of tools is larger than {MAX_BYTES // 1024**2} MiB")
    return found


def comparable(described: Described) -> Described:
    """Return a copy whose schemas have their lists sorted, wherever order means nothing."""
    copy = dict(described)
    for part in copy.keys() & _SCHEMAS:
        with contextlib.suppress(AttributeError, RecursionError):  # It may be no valid schema.
            copy[part] = in_order(copy[part])
    return copy


def identity(described: Described) -> str:
    """Return a hash of a tool's description, which a mere reordering does not change."""
    return jsontext.fingerprint(comparable(described))


def same(one: Described, other: Described) -> bool:
    return jsontext.same(one, other) or identity(one) == identity(other)


def without_reordering(tools: Listing, *, accepted: Listing, listed: Listing) -> Listing:
    """Return the tools, with each part that was only reordered written as it was before."""
    found = {}
    for name, described in tools.items():
        known = accepted.get(name, {}), listed.get(name, {})
        parts = {part: _earlier_spelling(part, value, known) for part, value in described.items()}
        # A fault alone is no change to accept. A call of the tool is refused, and names it.
        is_accepted = jsontext.same(known[0], {key: parts[key] for key in parts.keys() - {FAULT}})
        found[name] = known[0] if known[0] and is_accepted else parts
    return found


def _earlier_spelling(part: str, value: Any, known: tuple[Described, ...]) -> Any:
    earlier = (described[part] for described in known if part in described)
    return next((one for one in earlier if same({part: one}, {part: value})), value)


def claims_read_only(described: Described) -> bool:
    return described.get("annotations", {}).get("readOnlyHint") is True
