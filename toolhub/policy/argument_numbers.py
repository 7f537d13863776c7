"""Convert the numbers in a call's arguments to a form that a condition can compare."""

from decimal import Decimal
from itertools import compress
from typing import Any

from toolhub.policy.cel.operators import INT64
from toolhub.policy.errors import TOO_MANY_DIGITS, EvaluationError
from toolhub.tools.jsontext import DECIMAL
from toolhub.tools.schemas.structure import Schema, alternatives, choices_of


class ArgumentSchemas:
    """The plain schemas that may describe the values at one place in the arguments.

    The items of a list share a shape, so their schemas are worked out once and not for each item.
    """

    def __init__(self, options: list[Schema], root: Schema, *, is_decimal: bool = False) -> None:
        self._options, self._root, self._is_decimal = options, root, is_decimal
        self._is_number = "number" in _types(options)
        self._named = {name for one in options for name in one.get("properties", ())}
        self._prefix = max((len(_tuple_of(one)[0]) for one in options), default=0)
        self._tags = [_tags_of(one) for one in options] if len(options) > 1 else []
        self._inner: dict[object, ArgumentSchemas] = {}

    @classmethod
    def of(cls, schemas: list[Any], root: Schema) -> "ArgumentSchemas":
        # Without dropping repeats, each level of a recursive union would multiply them.
        distinct: list[Schema] = []
        for schema in schemas:
            if isinstance(schema, dict) and schema not in distinct:
                distinct.append(schema)
        each = [alternatives(schema, root) for schema in distinct]
        is_decimal = any(map(_is_decimal, each))
        return cls([one for options in each for one in options], root, is_decimal=is_decimal)

    def exact(self, value: Any) -> Any:
        """Return the value with a Decimal wherever its schemas mean a fractional number."""
        if not self._options:
            return value
        if isinstance(value, dict):
            shape = self.narrowed(value)
            return {key: shape.member(key).exact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._item(at).exact(item) for at, item in enumerate(value)]
        if isinstance(value, str) and self._is_decimal and DECIMAL.fullmatch(value):
            try:
                return Decimal(value)
            except ArithmeticError:
                raise EvaluationError(TOO_MANY_DIGITS) from None
        return Decimal(value) if type(value) is int and self._is_number else value

    def narrowed(self, value: dict[str, Any]) -> "ArgumentSchemas":
        """Keep only the branches of a union that the object's tag fields point to."""
        if not any(self._tags):
            return self
        fits = tuple(
            all(name not in value or value[name] in choices for name, choices in tags.items())
            for tags in self._tags
        )
        if fits not in self._inner:
            self._inner[fits] = ArgumentSchemas(list(compress(self._options, fits)), self._root)
        return self._inner[fits]

    def member(self, key: str) -> "ArgumentSchemas":
        name = key if key in self._named else None
        if name not in self._inner:
            schemas = [schema for one in self._options for schema in _members(one, name)]
            self._inner[name] = ArgumentSchemas.of(schemas, self._root)
        return self._inner[name]

    def _item(self, position: int) -> "ArgumentSchemas":
        at = min(position, self._prefix)
        if at not in self._inner:
            tuples = map(_tuple_of, self._options)
            schemas = [first[at] if at < len(first) else rest for first, rest in tuples]
            self._inner[at] = ArgumentSchemas.of(schemas, self._root)
        return self._inner[at]


def for_cel(value: Any) -> Any:
    """Convert an exact value to CEL's types, or raise if that would round a number."""
    if isinstance(value, dict):
        return {key: for_cel(item) for key, item in value.items()}
    if isinstance(value, list):
        return [for_cel(item) for item in value]
    if type(value) is int and value not in INT64:
        raise EvaluationError(TOO_MANY_DIGITS)
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) == value:
            return float(value)
        if INT64.start <= value < INT64.stop and value == int(value):
            return int(value)
        raise EvaluationError(TOO_MANY_DIGITS)
    return value


def _members(schema: Schema, name: str | None) -> list[Any]:
    if name in schema.get("properties", ()):
        return [schema["properties"][name]]
    return [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]


def _tuple_of(schema: Schema) -> tuple[list[Any], Any]:
    """Return the schemas of an array's first items, and that of the rest."""
    if isinstance(schema.get("items"), list):
        return schema["items"], schema.get("additionalItems")
    return schema.get("prefixItems", []), schema.get("items")


def _tags_of(schema: Schema) -> dict[str, list[Any]]:
    fields = schema.get("properties", {}).items()
    return {name: tag for name, one in fields if isinstance(one, dict) and (tag := choices_of(one))}


def _types(options: list[Schema]) -> set[str]:
    stated = [one.get("type", []) for one in options]
    return {name for names in stated for name in ([names] if isinstance(names, str) else names)}


def _is_decimal(options: list[Schema]) -> bool:
    """Return whether these describe a Decimal, which pydantic does as a number or a string."""
    has_format = any(one.get("format") == "decimal" for one in options)
    return has_format or _types(options) >= {"number", "string"}
