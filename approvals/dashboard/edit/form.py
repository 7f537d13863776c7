"""Build the form for a call's arguments from its tool's schema."""

from collections.abc import Iterator
from typing import Any

from cryptography.exceptions import InvalidTag
from django.http import QueryDict

from approvals.dashboard.components import schema_labels
from approvals.dashboard.edit.fields import Control, Entries, Field
from approvals.invisible_characters import escaped_json
from toolhub.calls import crypto
from toolhub.calls.refusals import Refusal
from toolhub.calls.review.edits import ABSENT
from toolhub.tools import jsontext
from toolhub.tools.errors import Fault, Path
from toolhub.tools.masking import MASK
from toolhub.tools.schemas.structure import Schema, choices_of, holds_secret

# These keep a form within what a request may hold. An object past the first is edited as JSON.
MOST_FIELDS = 300
LONGEST_VALUE = 100_000


class EditForm:
    """This form keeps a value exactly as it is if its entry is missing or unchanged."""

    def __init__(self, arguments: Any, schema: Schema, entries: Entries) -> None:
        self._schema, self._entries = schema, entries
        self._room = MOST_FIELDS
        self.root = self._field("f", (), arguments, schema, is_optional=False)

    @property
    def fields(self) -> list[Field]:
        return list(_walk(self.root))

    @property
    def has_errors(self) -> bool:
        return any(one.errors for one in self.fields)

    @property
    def touched(self) -> Entries:
        """Return the entries that differ from the call."""
        fields = [one for one in self.fields if one.is_touched]
        modes = {f"{one.name}-mode": one.mode for one in fields}
        return modes | {one.name: one.text for one in fields}

    @property
    def new_secrets(self) -> list[Field]:
        return [one for one in self.fields if one.control == "secret" and one.text]

    def blame(self, faults: list[Fault]) -> None:
        """Attach each fault to the innermost field that contains its path."""
        for fault in faults:
            holders = [one for one in self.fields if fault.path[: len(one.path)] == one.path]
            holder = max(holders, key=lambda one: len(one.path))
            holder.errors.append(str(Fault(fault.path[len(holder.path) :], fault.message)))

    def _field(self, name: str, path: Path, value: Any, declared: Any, is_optional: bool) -> Field:
        whole = schema_labels.resolved(declared, self._schema)
        union = whole.get("anyOf") or whole.get("oneOf") or []
        branches = [schema_labels.resolved(one, self._schema) for one in union] or [whole]
        types = {kind for branch in branches for kind in _types(branch)}
        choices = _choices(branches, value)
        made = Field(
            name,
            path,
            value,
            _control(value, whole, types - {"null"}, choices),
            self._entries,
            title=str(whole.get("title", "")) if path else "",
            description=" ".join(str(whole.get("description", "")).split()) if path else "",
            is_nullable=any(map(_admits_null, [whole, *branches])),
            is_optional=is_optional,
            holds_secret=isinstance(declared, dict) and holds_secret(declared, self._schema),
            choices=choices,
        )
        if made.original is None and not made.is_nullable:
            made.control = "json"
        if isinstance(value, dict) and len(types - {"null"}) <= 1:
            self._open(made, whole)
        return made

    def _open(self, group: Field, schema: Schema) -> None:
        properties = schema.get("properties", {})
        keys = list(group.original | properties)
        if not properties or len(keys) > self._room:
            return
        self._room -= len(keys)
        group.control = "group"
        for at, key in enumerate(keys):
            value = group.original.get(key, ABSENT)
            declared = properties.get(key, schema.get("additionalProperties"))
            is_optional = value is ABSENT or key not in schema.get("required", [])
            name, path = f"{group.name}-{at}", (*group.path, key)
            group.children.append(self._field(name, path, value, declared, is_optional))


def carried(kept: Entries, owner: str) -> str:
    """Encrypt entries, which may be secret, for a hidden field to take to the next step."""
    return crypto.encrypt(kept, owner=owner) if kept else ""


def entries(form: QueryDict, owner: str) -> Entries:
    """Return what was typed, merged over what earlier steps carried."""
    kept: Entries = {}
    if encrypted := form.get("carried"):
        try:
            kept = crypto.decrypt(encrypted, owner=owner)
        except (InvalidTag, ValueError):
            raise Refusal("The form is incomplete. Try again.") from None
    typed = {name: str(text).replace("\r\n", "\n") for name, text in form.dict().items()}
    # An empty password field leaves alone the secret that was typed before.
    return kept | typed | {name: text for name, text in kept.items() if not typed.get(name)}


def _walk(field: Field) -> Iterator[Field]:
    yield field
    for child in field.children:
        yield from _walk(child)


def _types(schema: Schema) -> list[str]:
    kinds = schema.get("type", "any")
    return kinds if isinstance(kinds, list) else [kinds]


def _admits_null(schema: Schema) -> bool:
    return "null" in _types(schema) or None in choices_of(schema) or schema.get("nullable") is True


def _choices(branches: list[Schema], value: Any) -> list[Any]:
    """Return the field's choices other than null, if they are listed and `value` is one."""
    found: list[Any] = []
    for branch in branches:
        if "const" in branch or "enum" in branch:
            found += branch.get("enum") or [branch.get("const")]
        elif set(_types(branch)) <= {"boolean", "null"}:
            found += [True, False] * ("boolean" in _types(branch))
        else:
            return []
    is_listed = value in (None, ABSENT) or any(jsontext.same(value, one) for one in found)
    return [one for one in found if one is not None] if is_listed else []


def _control(value: Any, schema: Schema, types: set[str], choices: list[Any]) -> Control:
    is_empty = value is None or value is ABSENT
    if value == MASK or (is_empty and schema.get("format") == "password"):
        return "secret"
    if not is_empty and len(jsontext.dumps(value)) > LONGEST_VALUE:
        return "fixed"
    if choices:
        return "choice"
    if types and types <= {"integer", "number"} and (is_empty or type(value) in (int, float)):
        return "number"
    # A decimal is a number or a string. As a string, it keeps every digit that is typed.
    if types in ({"string"}, {"string", "number"}) and (is_empty or _is_plain(value)):
        return "text"
    return "json"


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) and escaped_json(value) == value
