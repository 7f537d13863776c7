"""Cut a JSON Schema into pieces that jsonschema-rs checks in time linear in the value."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from toolhub.tools import jsontext
from toolhub.tools.errors import MAX_FAULTS
from toolhub.tools.schemas import patterns
from toolhub.tools.schemas.structure import Schema, children, follow, map_children
from toolhub.tools.schemas.time_limit import Deadline

_ABOUT_THE_VALUE = {
    *("type", "enum", "const", "format", "minLength", "maxLength", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("required", "dependentRequired", "minProperties", "maxProperties"),
}
_ONE_FOR_EACH_MEMBER = {"properties", "additionalProperties", "prefixItems", "items"}
_FOR_THE_SAME_VALUES = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"),
    *("propertyNames", "contains", "minContains", "maxContains"),
}
_OF_UNKNOWN_COST = {
    *("patternProperties", "uniqueItems", "multipleOf"),
    *("unevaluatedProperties", "unevaluatedItems"),
}
_LISTING = {"properties", "dependentSchemas", "allOf", "anyOf", "oneOf"}
_MOST_WEIGHT = 24
_WEIGHT_OF_A_FORMAT = 8
_MOST_PARTS = 500
_MOST_LEVELS = 12


class Piece:
    """A part of a schema, compiled by jsonschema-rs."""

    def __init__(self, text: str, checks_formats: bool) -> None:
        self._validator = jsonschema_rs.Draft202012Validator(
            jsontext.loads(text),
            validate_formats=checks_formats,
            mask="the value",
            pattern_options=patterns.LINEAR_ENGINE,
        )
        self.fits = self._validator.is_valid

    def messages(self, value: Any) -> list[str]:
        """Return what is wrong, for a piece that does not look inside the value."""
        # Each error holds a copy of the value, and there is one for each field that is missing.
        if isinstance(value, dict | list) and len(jsontext.dumps(value)) > 1000:
            value = dict.fromkeys(value) if isinstance(value, dict) else [None] * len(value)
            try:
                self._validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                return [error.message]
            return ["the value is not one of those allowed"]
        return [error.message for error in islice(self._validator.iter_errors(value), MAX_FAULTS)]


_compiled = lru_cache(maxsize=256)(Piece)


@dataclass(frozen=True)
class _WrittenOut:
    schema: Schema
    weight: int
    """The most checks that it makes of any one value."""
    parts: int
    levels: int


class Pieces:
    """The pieces of one schema, each compiled when it is first needed."""

    def __init__(
        self, root: Schema, *, checks_formats: bool, takes_patterns: bool, frugally: bool = False
    ) -> None:
        self._root, self._checks_formats = root, checks_formats
        self._takes_patterns = takes_patterns
        # Compiled, a pattern or a written-out reference can take thousands of times its own size.
        self._left_out = _OF_UNKNOWN_COST | {"pattern", "$ref"} if frugally else _OF_UNKNOWN_COST
        self._own: dict[int, Piece | None] = {}
        self._whole: dict[int, Piece | None] = {}
        self._written: dict[int, _WrittenOut | None] = {}
        self._targets: dict[str, Schema] = {}

    def target(self, schema: Schema) -> Schema:
        if (reference := schema["$ref"]) not in self._targets:
            self._targets[reference] = follow(reference, self._root) or {}
        return self._targets[reference]

    def own(self, schema: Schema, deadline: Deadline) -> Piece | None:
        """Return the keywords that are about the value itself, if there are any."""
        if id(schema) not in self._own:
            with deadline.paused():
                own = _only(schema, _ABOUT_THE_VALUE)
                self._own[id(schema)] = self._piece(own) if own else None
        return self._own[id(schema)]

    def whole(self, schema: Schema, deadline: Deadline) -> Piece | None:
        """Return all of a subschema, if it is small and makes few checks of each value."""
        if id(schema) not in self._whole:
            with deadline.paused():
                written = self._written_out(schema)
                self._whole[id(schema)] = self._piece(written.schema) if written else None
        return self._whole[id(schema)]

    def _piece(self, schema: Schema) -> Piece:
        return _compiled(jsontext.dumps(schema), self._checks_formats)

    def _written_out(self, schema: Schema, depth: int = 0) -> _WrittenOut | None:
        """Return the subschema with its references written out, unless that is too much."""
        if id(schema) not in self._written:
            self._written[id(schema)] = None  # It stays None for a schema that recurses.
            if depth <= _MOST_LEVELS and self._left_out.isdisjoint(schema):
                self._written[id(schema)] = self._write_out(schema, depth + 1)
        return self._written[id(schema)]

    def _write_out(self, schema: Schema, depth: int) -> _WrittenOut | None:
        plain = _only(schema, _ABOUT_THE_VALUE | _ONE_FOR_EACH_MEMBER | _FOR_THE_SAME_VALUES)
        if "$ref" in schema:
            plain["allOf"] = [*plain.get("allOf", []), self.target(schema)]
        found = {}
        for child in children(plain):
            if not (written := self._written_out(child, depth)):
                return None
            found[id(child)] = written
        members = [found[id(one)] for one in children(_only(plain, _ONE_FOR_EACH_MEMBER))]
        others = [found[id(one)] for one in children(_only(plain, _FOR_THE_SAME_VALUES))]
        own_size = len(jsontext.dumps(_only(plain, _ABOUT_THE_VALUE)))
        breadth = sum(len(plain[one]) for one in _LISTING & plain.keys())
        weight = 1 + own_size // 100 + breadth // 8
        weight += _WEIGHT_OF_A_FORMAT * (self._checks_formats and "format" in plain)
        if "pattern" in schema:
            pattern = patterns.compiled(schema["pattern"])
            if not self._takes_patterns or pattern.for_linear_engine is None:
                return None
            plain["pattern"] = pattern.for_linear_engine
            weight += pattern.size // 3
        weight += max((one.weight for one in members), default=0)
        weight += sum(one.weight for one in others)
        parts = 1 + sum(one.parts for one in members + others)
        levels = 1 + max((one.levels for one in members + others), default=0)
        if weight > _MOST_WEIGHT or parts > _MOST_PARTS or levels > _MOST_LEVELS:
            return None
        whole = map_children(plain, lambda child: found[id(child)].schema)
        return _WrittenOut(whole, weight, parts, levels)


def _only(schema: Schema, keywords: set[str]) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword in keywords}
