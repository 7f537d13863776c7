"""Walk a JSON Schema, and read its references, alternatives and types."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
Spend = Callable[[int], object]
"""A function that is told how many steps are about to be taken, and raises to stop them."""

ALL_TYPES = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
MAX_ALTERNATIVES = 1000

_ONE_CHILD = {
    *("items", "additionalProperties", "unevaluatedProperties", "propertyNames", "contains"),
    *("not", "if", "then", "else", "contentSchema", "additionalItems", "unevaluatedItems"),
}
_LIST_OF_CHILDREN = {"anyOf", "oneOf", "allOf", "prefixItems", "items"}
_NAMED_CHILDREN = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
}
_COMBINERS = ("$ref", "allOf", "anyOf", "oneOf")


def unlimited(steps: int) -> None:
    """Count nothing. This is the `Spend` for work that needs no limit."""


def json_type(value: Any) -> str:
    if value is None:
        return "null"
    for kind, name in ((bool, "boolean"), (int, "integer"), (float, "number"), (str, "string")):
        if isinstance(value, kind):
            return name
    return "array" if isinstance(value, list) else "object"


def types_of(schema: Schema) -> frozenset[str]:
    """Return the JSON types that a plain schema admits."""
    if "type" in schema:
        stated = schema["type"]
        names = {stated} if isinstance(stated, str) else set(stated)
    elif choices := choices_of(schema):
        names = {json_type(choice) for choice in choices}
    else:
        return ALL_TYPES
    return frozenset(names | {"integer"} if "number" in names else names)


def choices_of(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", []))


def is_secret(schema: Schema) -> bool:
    """Return whether the schema marks a secret, as pydantic does for `SecretStr`."""
    return schema.get("format") == "password" or schema.get("writeOnly") is True


def holds_secret(schema: Schema, root: Schema) -> bool:
    """Return whether a value of this schema can have a secret anywhere in it."""
    reached = [schema, *(follow(one, root) or {} for one in references(schema, root))]
    return any(is_secret(part) for one in reached for part in walk(one))


def secret_holders(root: Schema) -> list[Schema]:
    """Return each subschema whose values can have a secret anywhere in them."""
    parts = list(walk(root))
    parents: dict[int, list[Schema]] = {}
    seen = set(map(id, parts))
    for part in parts:  # It grows by what only a reference leads to.
        for child in (*children(part), follow(part.get("$ref", ""), root)):
            if child:
                parents.setdefault(id(child), []).append(part)
                if id(child) not in seen:
                    seen.add(id(child))
                    parts.append(child)
    holders = list(filter(is_secret, parts))
    for holder in holders:
        holders += parents.pop(id(holder), [])
    return holders


def reach(root: Schema) -> dict[str, set[str]]:
    """Map each local reference to all those that it leads to, itself too if it recurses."""
    direct = {
        reference: {part["$ref"] for part in walk(follow(reference, root) or {}) if "$ref" in part}
        for reference in references(root, root)
    }
    reached: dict[str, set[str]] = {}
    for reference in reversed(direct):
        found: set[str] = set()
        todo = set(direct[reference])
        while todo:
            found.add(one := todo.pop())
            found |= reached.get(one, set())
            todo = (todo | direct.get(one, set())) - found
        reached[reference] = found
    return reached


def references(schema: Schema, root: Schema) -> list[str]:
    """Return each local reference that can be reached from the schema, however indirectly."""
    found: dict[str, None] = {}
    todo = [schema]
    while todo:
        for part in walk(todo.pop()):
            reference = part.get("$ref", "")
            if reference not in found and (target := follow(reference, root)) is not None:
                found[reference] = None
                todo.append(target)
    return list(found)


def follow(reference: str, root: Schema) -> Schema | None:
    """Return what a local `#/...` reference points to, or None for any other kind."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, ValueError, TypeError):
        return None
    return target if isinstance(target, dict) else {}


def alternatives(
    schema: Any, root: Schema, spend: Spend = unlimited, seen: frozenset[str] = frozenset()
) -> list[Schema]:
    """Flatten references, `allOf`, `anyOf` and `oneOf` into plain schemas, one of which applies."""
    if not isinstance(schema, dict):
        return [{}]
    spend(1 + (len(schema) + len(seen)) // 10)
    flat = [{key: value for key, value in schema.items() if key not in _COMBINERS}]
    parts = [alternatives(part, root, spend, seen) for part in schema.get("allOf", [])]
    if (reference := schema.get("$ref")) and reference not in seen:
        parts.append(alternatives(follow(reference, root), root, spend, seen | {reference}))
    for keyword in ("anyOf", "oneOf"):
        if branches := schema.get(keyword):
            parts.append([one for it in branches for one in alternatives(it, root, spend, seen)])
    for options in parts:
        combined = (_merge(base, option, spend) for base in flat for option in options)
        flat = list(islice(combined, MAX_ALTERNATIVES))
    return flat


def _merge(outer: Schema, inner: Schema, spend: Spend) -> Schema:
    merged = {**inner, **outer}
    spend(1 + len(merged) // 10)
    if "type" in outer and "type" in inner:
        merged["type"] = sorted(types_of(outer) & types_of(inner))
    if "properties" in outer and "properties" in inner:
        ours, theirs = outer["properties"], inner["properties"]
        spend((len(ours) + len(theirs)) // 5)
        shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        merged["properties"] = {**theirs, **ours, **shared}
    if "required" in outer and "required" in inner:
        merged["required"] = [*outer["required"], *inner["required"]]
        spend(len(merged["required"]) // 10)
    return merged


def map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Return a copy with `change` applied to each direct subschema, but not to data."""

    def apply(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _LIST_OF_CHILDREN and isinstance(value, list):
            copy[keyword] = [apply(child) for child in value]
        elif keyword in _ONE_CHILD:
            copy[keyword] = apply(value)
        elif keyword in _NAMED_CHILDREN:
            copy[keyword] = {name: apply(child) for name, child in value.items()}
    return copy


def misshapen(schema: Schema) -> list[str]:
    """Return the keywords that should hold subschemas, and hold something else."""

    def is_in_shape(keyword: str, value: Any) -> bool:
        if keyword in _NAMED_CHILDREN:
            return isinstance(value, dict)
        if keyword in _LIST_OF_CHILDREN and isinstance(value, list):
            return all(isinstance(one, dict | bool) for one in value)
        if keyword in _ONE_CHILD:
            return isinstance(value, dict | bool)
        return keyword not in _LIST_OF_CHILDREN

    return [keyword for keyword, value in schema.items() if not is_in_shape(keyword, value)]


def children(schema: Schema) -> list[Schema]:
    """Return the direct subschemas."""
    found: list[Any] = []
    for keyword, value in schema.items():
        if keyword in _LIST_OF_CHILDREN and isinstance(value, list):
            found += value
        elif keyword in _ONE_CHILD:
            found.append(value)
        elif keyword in _NAMED_CHILDREN and isinstance(value, dict):
            found += value.values()
    return [child for child in found if isinstance(child, dict)]


def walk(schema: Schema) -> Iterator[Schema]:
    """Yield the schema and every subschema in it."""
    todo = [schema]
    while todo:
        part = todo.pop()
        todo += reversed(children(part))
        yield part
