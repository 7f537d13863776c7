"""Lay out a JSON Schema as a table, with a row for each field and a path for nested ones."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from approvals.dashboard.components import schema_labels
from toolhub.display import shortened
from toolhub.tools.schemas.structure import Schema

MOST_ROWS = 200
DEEPEST = 5
_LONGEST_VALUE = 400

_LIMITS = {
    "const": "Always {}",
    "minimum": "At least {}",
    "exclusiveMinimum": "More than {}",
    "maximum": "At most {}",
    "exclusiveMaximum": "Less than {}",
    "multipleOf": "A multiple of {}",
    "minLength": "Length at least {}",
    "maxLength": "Length at most {}",
    "minItems": "Items: at least {}",
    "maxItems": "Items: at most {}",
    "pattern": "Matches {}",
    "default": "Default: {}",
}


@dataclass(frozen=True)
class Row:
    within: str
    name: str
    type: str
    is_required: bool
    description: str
    limits: list[str]


class SchemaTable:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.type = self._type(schema, DEEPEST)
        found = list(islice(self._rows(schema, "", ()), MOST_ROWS + 1))
        self.rows, self.is_cut = found[:MOST_ROWS], len(found) > MOST_ROWS

    def _branches(self, declared: Any) -> list[Schema]:
        whole = schema_labels.resolved(declared, self.schema)
        union = whole.get("anyOf") or whole.get("oneOf") or []
        branches = [schema_labels.resolved(one, self.schema) for one in union]
        # A union may only say which of the fields beside it are required.
        return branches if any("type" in one or "enum" in one for one in branches) else [whole]

    def _rows(self, declared: Any, path: str, above: tuple[Any, ...]) -> Iterator[Row]:
        branches = self._branches(declared)
        shapes = [one for one in branches if one.get("properties")]
        for branch in branches:
            if branch in above or len(above) >= DEEPEST:  # A schema may refer to itself.
                continue
            if "items" in branch:
                yield from self._rows(branch["items"], f"{path}[]", (*above, branch))
            form = f" (form {shapes.index(branch) + 1})" if branch in shapes and shapes[1:] else ""
            within = f"{path}{form}.".lstrip(" .")
            for name, field in branch.get("properties", {}).items():
                yield self._row(within, name, field, name in branch.get("required", []))
                yield from self._rows(field, within + name, (*above, branch))

    def _row(self, within: str, name: str, declared: Any, is_required: bool) -> Row:
        whole = schema_labels.resolved(declared, self.schema)
        parts = [*self._branches(declared), whole]
        limits = dict.fromkeys(limit for part in parts for limit in _limits(part))
        description = " ".join(str(whole.get("description", "")).split())
        return Row(within, name, self._type(declared, 2), is_required, description, list(limits))

    def _type(self, declared: Any, steps: int) -> str:
        if declared is False:
            return "never allowed"
        words = []
        for branch in self._branches(declared):
            kinds = branch.get("type", "choice" if branch.keys() & {"enum", "const"} else "any")
            for kind in kinds if isinstance(kinds, list) else [kinds]:
                if kind == "array" and steps and branch.get("items"):
                    item = self._type(branch["items"], steps - 1)
                    words.append(f"array of ({item})" if " or " in item else f"array of {item}")
                elif kind == "string" and (spelling := branch.get("format")):
                    words.append("secret" if spelling == "password" else f"string ({spelling})")
                else:
                    words.append(kind)
        return " or ".join(dict.fromkeys(words))


def _limits(schema: Schema) -> Iterator[str]:
    if "enum" in schema:
        yield shortened(f"One of {', '.join(map(_spelt, schema['enum']))}", _LONGEST_VALUE)
    for keyword, words in _LIMITS.items():
        if keyword in schema:
            value = schema[keyword] if keyword == "pattern" else _spelt(schema[keyword])
            yield shortened(words.format(value), _LONGEST_VALUE)


def _spelt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
