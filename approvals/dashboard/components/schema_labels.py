"""Find the part of a JSON Schema that gives a value its title and description."""

from typing import Any

from toolhub.calls.review.edits import ABSENT
from toolhub.tools.schemas.structure import Schema, choices_of, follow

_MOST_STEPS = 6
_TYPES: dict[type, tuple[str, ...]] = {
    list: ("array",),
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
}


def describing(value: Any, schema: Any, root: Schema, steps: int = _MOST_STEPS) -> Schema:
    """Return `schema` with references followed, and a union narrowed if one branch fits."""
    if not isinstance(schema, dict) or not steps:
        return {}
    parts = [follow(str(schema.get("$ref")), root), *schema.get("allOf", [])]
    found = [describing(value, part, root, steps - 1) for part in parts]
    union = schema.get("anyOf") or schema.get("oneOf") or []
    branches = [describing(value, branch, root, steps - 1) for branch in union]
    # A null is described by what it stands in for.
    fitting = [branch for branch in branches if branch.get("type") != "null"]
    if len(fitting) > 1:
        fitting = [branch for branch in fitting if _fits(value, branch)]
    if len(fitting) > 1 and type(value) is int:
        fitting = [branch for branch in fitting if branch.get("type") == "integer"]
    merged: Schema = {}
    for part in (*found, *(fitting if len(fitting) == 1 else [])):
        merged |= {key: item for key, item in part.items() if key != "title"}
    return merged | schema


def resolved(schema: Any, root: Schema) -> Schema:
    """Return `schema` with references followed, where there is no value to narrow it by."""
    return describing(ABSENT, schema, root)


def of_item(schema: Schema, index: int) -> Any:
    leading = schema.get("prefixItems", [])
    return leading[index] if index < len(leading) else schema.get("items")


def _fits(value: Any, branch: Schema) -> bool:
    if not isinstance(value, dict):
        allowed = choices_of(branch) or [value]
        return branch.get("type") in _TYPES.get(type(value), ()) and value in allowed
    properties = branch.get("properties", {})
    tags = {k: v["const"] for k, v in properties.items() if isinstance(v, dict) and "const" in v}
    return (
        branch.get("type") == "object"
        and set(branch.get("required", [])) <= value.keys()
        and (not properties or value.keys() <= properties.keys())
        and all(value.get(key, tag) == tag for key, tag in tags.items())
    )
