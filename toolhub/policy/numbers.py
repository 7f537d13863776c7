"""The numbers in a call's arguments, in the form that a condition can compare."""

import re
from decimal import Decimal
from typing import Any

from toolhub.policy.errors import EvaluationError
from toolhub.tools.schemas import Schema, alternatives, choices_of

_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_INT64 = range(-(2**63), 2**63)
_TOO_LONG = "a number has too many digits to be compared exactly"


def exact(value: Any, schemas: list[Any], root: Schema) -> Any:
    """The value with a Decimal wherever one of its possible schemas means a fractional number."""
    if isinstance(value, dict):
        shapes = shapes_of(value, schemas, root)
        return {key: exact(item, members(shapes, key), root) for key, item in value.items()}
    if isinstance(value, list):
        shapes = shapes_of(value, schemas, root)
        return [exact(item, _items(shapes, at), root) for at, item in enumerate(value)]
    if isinstance(value, str):
        if _DECIMAL.fullmatch(value) and any(_is_decimal(one, root) for one in schemas):
            try:
                return Decimal(value)
            except ArithmeticError:
                raise EvaluationError(_TOO_LONG) from None
    elif type(value) is int and any("number" in _types(one, root) for one in schemas):
        return Decimal(value)
    return value


def for_cel(value: Any, *, doubles: bool) -> Any:
    """An exact value in CEL's types, which are refused where they would round a number.

    With `doubles`, whole numbers become doubles too, as far as a double can hold them.
    """
    if isinstance(value, dict):
        return {key: for_cel(item, doubles=doubles) for key, item in value.items()}
    if isinstance(value, list):
        return [for_cel(item, doubles=doubles) for item in value]
    if type(value) is int:
        if value not in _INT64:
            raise EvaluationError(_TOO_LONG)
        return float(value) if doubles and abs(value) <= 2**53 else value
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) == value:
            return float(value)
        if _INT64.start <= value < _INT64.stop and value == int(value):
            return int(value)
        raise EvaluationError(_TOO_LONG)
    return value


def shapes_of(value: Any, schemas: list[Any], root: Schema) -> list[Schema]:
    """The plain schemas that may describe a value; a tag picks its own branch of a union."""
    shapes = [shape for schema in schemas for shape in _plain(schema, root)]
    if len(shapes) > 1 and isinstance(value, dict):
        return [shape for shape in shapes if _tags_fit(value, shape)]
    return shapes


def members(shapes: list[Schema], key: str) -> list[Any]:
    """The schemas that may describe one member of an object."""
    found = []
    for shape in shapes:
        if key in shape.get("properties", ()):
            found.append(shape["properties"][key])
        else:
            found += [*shape.get("patternProperties", {}).values()]
            found.append(shape.get("additionalProperties"))
    return found


def _items(shapes: list[Schema], position: int) -> list[Any]:
    found = []
    for shape in shapes:
        first, rest = shape.get("prefixItems", []), shape.get("items")
        if isinstance(rest, list):
            first, rest = rest, shape.get("additionalItems")
        found.append(first[position] if position < len(first) else rest)
    return found


def _tags_fit(value: dict[str, Any], shape: Schema) -> bool:
    for name, schema in shape.get("properties", {}).items():
        choices = choices_of(schema) if isinstance(schema, dict) else []
        if choices and name in value and value[name] not in choices:
            return False
    return True


def _plain(schema: Any, root: Schema) -> list[Schema]:
    if not isinstance(schema, dict):
        return []
    if schema.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf")):
        return [schema]
    return alternatives(schema, root)


def _types(schema: Any, root: Schema) -> set[str]:
    """The types that a schema states, with "decimal" for that format."""
    names: set[str] = set()
    for shape in _plain(schema, root):
        stated = shape.get("type", [])
        names.update([stated] if isinstance(stated, str) else stated)
        if shape.get("format") == "decimal":
            names.add("decimal")
    return names


def _is_decimal(schema: Any, root: Schema) -> bool:
    """Pydantic describes a Decimal as a number or a string."""
    names = _types(schema, root)
    return "decimal" in names or names >= {"number", "string"}
