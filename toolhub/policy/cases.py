"""Parse a file of cases: sample calls, each with the verdict that a policy must give it."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from dateutil.parser import isoparse

from toolhub.policy import file_schemas, yaml_nodes
from toolhub.policy.errors import PolicyError, shown
from toolhub.policy.rules import EFFECTS, Effect
from toolhub.policy.variables import Variables
from toolhub.policy.yaml_fields import Fields
from toolhub.policy.yaml_nodes import Node
from toolhub.tools.jsontext import DEFAULT_MAX_DEPTH

_LEVELS_ABOVE_A_VALUE = 5
_BOOLEANS = {"true": True, "false": False}
# A leading zero marks an id or a postcode, so `007` stays text.
_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
_INTEGER = re.compile(rf"[-+]?{_WHOLE}")
_FLOAT = re.compile(rf"[-+]?(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
_LONGEST_NUMBER = 300


@dataclass(frozen=True)
class Case:
    name: str
    line: int
    call: Variables
    expect: Effect


def parse(source: str | bytes) -> list[Case]:
    """Read a file of cases, or raise PolicyError."""
    root = yaml_nodes.read(source, DEFAULT_MAX_DEPTH + _LEVELS_ABOVE_A_VALUE)
    if root is None or not root.value or not isinstance(root.value, tuple):
        problem = "a file of cases starts with `cases:`, followed by a list of cases"
        raise PolicyError(problem, root.line if root else 1)
    fields, now = Fields(root, ["cases"], "the top level"), datetime.now(UTC)
    if not isinstance(nodes := fields.node("cases").value, list):
        raise fields.refusal("cases", "expected a list; start each case with `- name:`")
    return [_case(Fields(node, file_schemas.CASE, "a case"), now) for node in nodes]


def _case(fields: Fields, now: datetime) -> Case:
    name, tool = fields.required("name"), fields.required("tool")
    if (expect := fields.choice("expect", EFFECTS)) is None:
        raise PolicyError(
            "this case expects nothing; add `expect:` allow, ask or deny", fields.line
        )
    context = _object(fields, "context")
    call = Variables(
        tool=tool,
        agent=fields.text("agent") or "",
        args=_object(fields, "args"),
        context=context,
        now=_time(fields) or now,
        schema={},
        facts=_object(fields, "facts"),
        earlier=_earlier(fields, context),
    )
    return Case(" ".join(name.split()), fields.line, call, expect)


def _time(fields: Fields) -> datetime | None:
    if (text := fields.text("now")) is None:
        return None
    try:
        moment = isoparse(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        problem = f"{shown(text)} is not a time; write it like 2026-03-14T09:30:00Z"
        raise fields.refusal("now", problem) from None


def _earlier(fields: Fields, context: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the earlier calls, or None for a call that belongs to no conversation."""
    if "earlier" not in fields:
        return [] if context.get("conversation_id") not in (None, "") else None
    if not isinstance(nodes := fields.node("earlier").value, list):
        raise fields.refusal("earlier", "expected a list, as in [{tool: fetch_page}], or []")
    return [
        {
            "tool": call.required("tool"),
            "arguments": _object(call, "arguments"),
            "status": call.choice("status", file_schemas.STATUSES) or "succeeded",
        }
        for call in (Fields(node, file_schemas.EARLIER_CALL, "an earlier call") for node in nodes)
    ]


def _object(fields: Fields, key: str) -> dict[str, Any]:
    if key not in fields or fields.node(key).value is None:
        return {}
    if not isinstance(value := _json(fields.node(key), 0), dict):
        raise fields.refusal(key, "expected `key: value` pairs, as in {amount: 20}")
    return value


def _json(node: Node, depth: int) -> Any:
    """Return the JSON value that a node stands for."""
    if depth > DEFAULT_MAX_DEPTH:
        raise PolicyError(f"this is nested more deeply than {DEFAULT_MAX_DEPTH} levels", node.line)
    if isinstance(node.value, list):
        return [_json(item, depth + 1) for item in node.value]
    if not isinstance(node.value, tuple):
        return _scalar(node.value, node.line) if node.quoted is None else node.quoted
    members: dict[str, Any] = {}
    for key, value in node.value:
        name = _key(key, value)
        if name in members:
            raise PolicyError(f"duplicate key {shown(name)}; keep one", key.line)
        members[name] = _json(value, depth + 1)
    return members


def _key(key: Node, value: Node) -> str:
    if key.quoted is not None:
        return key.quoted
    if not isinstance(key.value, str):
        raise PolicyError("a key must be text; put it in quotes", key.line)
    # YAML reads {amount: 1,200} and {amount:5} as having a key with no value.
    if value.value is None and re.fullmatch(r"[0-9.]+|.*:.*", key.value):
        remedy = "write numbers without commas, and put a space after a colon"
        raise PolicyError(f"{shown(key.value)} is read as a key with no value; {remedy}", key.line)
    return key.value


def _scalar(text: str | None, line: int) -> Any:
    """Read a value that is not quoted. As in YAML 1.2, `no` and dates are text."""
    if text is None or not (_FLOAT.fullmatch(text) or _NOT_FINITE.fullmatch(text)):
        return text and _BOOLEANS.get(text.lower(), text)
    if _NOT_FINITE.fullmatch(text) or len(text) > _LONGEST_NUMBER or math.isinf(float(text)):
        raise PolicyError(
            f"no call can hold the number {shown(text)}; quote it if it is text", line
        )
    return int(text) if _INTEGER.fullmatch(text) else float(text)
