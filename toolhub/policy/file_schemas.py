"""Describe a policy file and a file of cases as JSON Schemas, for editors.

The parsers accept only the keys that are listed here, so both always know the same keys.
"""

from typing import Any

from toolhub.policy.rules import EFFECTS
from toolhub.policy.yaml_fields import MAX_NAME
from toolhub.tools.schemas.structure import Schema

MAX_RULES = 5000
MAX_APPROVALS = 100
MAX_COUNT = 10**9
MAX_MESSAGE = 2000
MAX_FACTS = 10
FACT_NAME = "^[A-Za-z_][A-Za-z0-9_]*$"

# This is the newest draft that all common YAML editors read.
_DRAFT = "http://json-schema.org/draft-07/schema#"

_TEXT: Schema = {"type": "string", "minLength": 1}
_NAME: Schema = {"type": ["string", "number"], "minLength": 1, "maxLength": MAX_NAME}
_NAMES: Schema = {"anyOf": [_TEXT, {"type": "array", "items": _NAME, "minItems": 1}]}
_DURATION: Schema = {"type": "string", "pattern": "^[0-9].*[A-Za-z]$", "examples": ["15m", "24h"]}
_FLAG: Schema = {"type": "boolean", "default": False}
_EFFECT: Schema = {"enum": list(EFFECTS)}


def _key(description: str, schema: Schema, **more: Any) -> Schema:
    return {"description": description, **schema, **more}


def _mapping(keys: dict[str, Schema], *required: str, **more: Any) -> Schema:
    closed = {"type": "object", "properties": keys, "additionalProperties": False}
    return {**closed, "required": list(required), **more}


def _only_with(effects: list[str], keys: list[str]) -> Schema:
    return {
        "if": {"anyOf": [{"required": [key]} for key in keys]},
        "then": {"properties": {"effect": {"enum": effects}}},
    }


LIMIT = {
    "window": _key("How far back the total reaches.", _DURATION),
    "count": _key(
        "The most calls in the window.", {"type": "integer"}, minimum=0, maximum=MAX_COUNT
    ),
    "sum": _key("A CEL expression for the amount that a call adds.", _TEXT),
    "over": _key("The most that the amounts may add up to.", {"type": "number"}, minimum=0),
    "per": _key(
        "Which calls share a total: agent, all, or those with one value of a CEL expression.",
        _TEXT,
        default="agent",
    ),
}

FACT = {
    "tool": _key("The tool whose latest result is the fact, or a list of tools.", _NAMES),
    "arguments": _key(
        "The arguments that the call must have had, each as a CEL expression.",
        {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
    ),
    "max_age": _key("How old the result may be at submission.", _DURATION, default="1h"),
}

ASKING = {
    "reviewers": _key("The groups whose members may decide. The default is any reviewer.", _NAMES),
    "approvals": _key(
        "How many people must approve.", {"type": "integer"}, minimum=1, maximum=MAX_APPROVALS
    ),
    "expires_after": _key("How long the call may wait for a decision.", _DURATION),
    "escalate_after": _key("How long until the groups in escalate_to may decide too.", _DURATION),
    "escalate_to": _key("The groups that may also decide after escalate_after.", _NAMES),
    "allow_self_approval": _key(
        "Whether the agent's owner, or the person that the call is for, may approve it.", _FLAG
    ),
    "confirm_within": _key("How recently an approver must have proved who they are.", _DURATION),
}
"""The keys that only an `ask` rule may have."""

RULE = {
    "name": _key("A name that no other rule has.", _NAME),
    "tools": _key("The names or globs of the tools. The default is all tools.", _NAMES),
    "agents": _key("The names or globs of the agents. The default is all agents.", _NAMES),
    "facts": _key(
        "Results of the agent's earlier calls, which conditions read as facts.NAME.",
        {"type": "object", "additionalProperties": _mapping(FACT, "tool")},
        propertyNames={"pattern": FACT_NAME},
        maxProperties=MAX_FACTS,
    ),
    "when": _key("A CEL condition that the call must meet.", _TEXT, type=["string", "boolean"]),
    "effect": _key("Of the rules that match, deny beats ask, and ask beats allow.", _EFFECT),
    **ASKING,
    "message": _key(
        "Text that reviewers see, and that the model is told if the call is denied.",
        {"type": ["string", "null"], "maxLength": MAX_MESSAGE},
    ),
    "limit": _key(
        "The rule takes effect only for a call that would take a total above this.",
        _mapping(LIMIT, "window"),
        oneOf=[{"required": ["count"]}, {"required": ["sum"]}],
        dependencies={"sum": ["over"], "over": ["sum"]},
    ),
    "shadow": _key("Whether the rule is only recorded, and changes nothing.", _FLAG),
}

_RULE = _mapping(
    RULE,
    "name",
    "effect",
    dependencies={"escalate_after": ["escalate_to"], "escalate_to": ["escalate_after"]},
    allOf=[_only_with(["ask"], list(ASKING)), _only_with(["ask", "deny"], ["limit"])],
)
_RULES = _key(
    "The rules. Their order does not matter.", {"type": "array"}, items=_RULE, maxItems=MAX_RULES
)

POLICY = {"$schema": _DRAFT, "title": "Toolhub policy", **_mapping({"rules": _RULES}, "rules")}

STATUSES = (
    *("pending", "queued", "running", "succeeded", "failed", "timed_out"),
    *("rejected", "denied", "expired", "cancelled", "unknown"),
)

_OBJECT: Schema = {"type": ["object", "null"]}

EARLIER_CALL = {
    "tool": _key("The tool's name.", _TEXT),
    "arguments": _key("The call's arguments.", _OBJECT),
    "status": _key("The call's status.", {"enum": list(STATUSES)}, default="succeeded"),
}

CASE = {
    "name": _key("What the case shows. It is printed if the case fails.", _NAME),
    "tool": _key("The tool's name.", _TEXT),
    "agent": _key("The agent's name. Without one, rules for named agents do not match.", _TEXT),
    "args": _key("The arguments, including any that the tool gives a default.", _OBJECT),
    "context": _key("What the agent sends as context.", _OBJECT),
    "facts": _key("The result for each fact, by its name. Any other fact is missing.", _OBJECT),
    "earlier": _key(
        "The conversation's earlier calls, oldest first. Limits count them too.",
        {"type": "array", "items": _mapping(EARLIER_CALL, "tool")},
    ),
    "now": _key("The time. The default is the present.", _TEXT, examples=["2026-03-14T09:30:00Z"]),
    "expect": _key("The verdict that the call must get. If no rule matches, it is ask.", _EFFECT),
}

_CASES = _key(
    "Calls, each with the verdict that it must get.",
    {"type": "array", "items": _mapping(CASE, "name", "tool", "expect")},
)

CASES = {"$schema": _DRAFT, "title": "Toolhub policy cases", **_mapping({"cases": _CASES}, "cases")}
