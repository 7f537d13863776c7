"""Compare the tools that a source lists with those that an admin accepted."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from toolhub.calls.models import Registration
from toolhub.sources import stored_tools
from toolhub.sources.listing import FAULT, Described, comparable
from toolhub.sources.models import Source, StoredTool
from toolhub.tools.definition import NAME, WAIT_TOOL
from toolhub.tools.jsontext import fingerprint, same

_HEADINGS = {
    "title": "Title",
    "description": "Description",
    "request": "Request",
    "inputSchema": "Input schema",
    "outputSchema": "Output schema",
    "annotations": "Hints",
    FAULT: "Fault",
}


@dataclass(frozen=True)
class Change:
    kind: Literal["added", "changed", "removed"]
    tool: str
    """The server's own name for it."""
    name: str
    before: str
    after: str
    fault: str
    """Why it could not be offered even if accepted."""


def differing(source: Source) -> list[str]:
    """Return the server's names for the tools that it has added, changed or removed."""
    listed, accepted = source.listed, source.accepted
    return sorted(
        tool
        for tool in listed.keys() | accepted.keys()
        if listed.get(tool) is not accepted.get(tool)
        and not same(listed.get(tool), accepted.get(tool))
    )


def changes(source: Source) -> list[Change]:
    if not (tools := differing(source)):
        return []
    names = source.names | names_on_accepting(source)
    found = []
    for tool in tools:
        before, after = source.accepted.get(tool), source.listed.get(tool)
        found.append(
            Change(
                "added" if before is None else "removed" if after is None else "changed",
                tool,
                names.get(tool, tool),
                _as_text(comparable(before or {})),
                _as_text(comparable(after or {})),
                "" if after is None else fault_of(source, tool, names[tool]),
            )
        )
    return found


def digest(source: Source) -> str:
    """Return a hash of the current drift, so that accepting it cannot accept later drift."""
    return fingerprint([source.name, source.target, source.accepted, source.listed])[:32]


def names_on_accepting(source: Source) -> dict[str, str]:
    """Return a name for each listed tool. Once given, it never changes."""
    names = {tool: name for tool, name in source.names.items() if tool in source.listed}
    taken = set(Registration.objects.exclude(version=None).values_list("name", flat=True))
    taken |= set(StoredTool.objects.values_list("name", flat=True)) | {WAIT_TOOL}
    taken = (taken - set(source.names.values())) | set(names.values())
    new = source.listed.keys() - names.keys()
    # Those that need no respelling choose first.
    for tool in sorted(new, key=lambda tool: (not NAME.fullmatch(tool), tool)):
        name = plain = re.sub(r"[^A-Za-z0-9_-]", "_", f"{source.name}_{tool}")
        while name in taken or not NAME.fullmatch(name):
            name = f"{plain[:55]}_{fingerprint([source.name, tool, name])[:8]}"
        names[tool] = name
        taken.add(name)
    return names


def spec_and_secrets(source: Source, tool: str, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the spec and the secrets to store for a listed tool."""
    spec = {
        "source": source.name,
        "target": source.target,
        "tool": tool,
        "described": source.listed[tool],
        "timeout": source.timeout,
    }
    if source.kind != "mcp":
        api, request = source.api, source.listed[tool]["request"]
        spec |= {"url": api.url_of(request), "read_only": api.is_read_only(name)}
        return spec, api.secrets_for(request)
    return spec | {
        "max_concurrency": source.max_concurrency,
        "queue": source.queue or None,
        "trusts_hints": source.trusts_hints,
    }, {}


def fault_of(source: Source, tool: str, name: str) -> str:
    """Return why a listed tool cannot be offered, or "" if it can."""
    if fault := source.listed[tool].get(FAULT):
        return str(fault)
    if source.kind != "mcp":  # An operation is checked as its document is read.
        return ""
    try:
        stored_tools.build(
            StoredTool(name=name, kind="mcp", spec=spec_and_secrets(source, tool, name)[0])
        )
    except Exception as error:  # A server's bad schema must not affect its other tools.
        return str(error).removeprefix(f"Tool {name!r}: ")[:500] or type(error).__name__
    return ""


def _as_text(described: Described) -> str:
    """Return all that the fingerprint covers, with the server's lines indented under headings."""
    lines = []
    for part, heading in _HEADINGS.items():
        if (value := described.get(part)) is not None:
            if not isinstance(value, str):
                value = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
            lines += [f"{heading}:", *(f"  {line}" for line in value.split("\n"))]
    return "\n".join(lines)
