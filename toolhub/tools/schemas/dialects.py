"""Write tool definitions in the forms that model providers take."""

from typing import Any

from toolhub.tools.errors import DefinitionError
from toolhub.tools.schemas import drafts
from toolhub.tools.schemas.aliases import aliases_of
from toolhub.tools.schemas.strict_mode import strict
from toolhub.tools.schemas.structure import (
    Schema,
    alternatives,
    follow,
    map_children,
    reach,
    unlimited,
    walk,
)
from toolhub.tools.tool import Definition

DIALECTS = ("openai", "openai-responses", "anthropic", "mcp")

# OpenAI and Anthropic refuse these at the root of a schema. The server still enforces them.
_NOT_AT_THE_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum")


def render(definition: Definition, dialect: str) -> dict[str, Any]:
    """Return one entry of a provider's `tools` list."""
    root = _plain_root(_for_models(_inline(definition.input_schema)))
    schema = {**root, "properties": root.get("properties", {})}
    named = {"name": definition.name, "description": definition.description}
    if dialect == "anthropic":
        return {**named, "input_schema": schema}
    if dialect == "mcp":
        return {**named, "inputSchema": schema, **_mcp_details(definition)}
    if dialect not in DIALECTS:
        raise ValueError(f"There is no dialect {dialect!r}; use one of {', '.join(DIALECTS)}.")
    closed = strict(root)
    function = {**named, "parameters": closed or schema, "strict": closed is not None}
    if dialect == "openai":
        return {"type": "function", "function": function}
    return {"type": "function", **function}


def _mcp_details(definition: Definition) -> dict[str, Any]:
    hints = {
        "readOnlyHint": definition.options.get("read_only", False),
        "idempotentHint": definition.options.get("idempotent", False),
    }
    try:
        output = _inline(definition.output_schema or {})
    except DefinitionError:  # A client that cannot compile one tool's schema may list none.
        output = {}
    return {"annotations": hints} | (
        {"outputSchema": output} if output.get("type") == "object" else {}
    )


def _plain_root(schema: Schema) -> Schema:
    """Merge the root's variants into one object, which requires what all of them require."""
    if not schema.keys() & _NOT_AT_THE_ROOT:
        return schema
    options = alternatives(schema, schema)
    variants: dict[str, list[Any]] = {}
    for option in options:
        for name, part in option.get("properties", {}).items():
            if part not in variants.setdefault(name, []):
                variants[name].append(part)
    required = [
        name
        for name in dict.fromkeys(options[0].get("required", []))
        if all(name in option.get("required", []) for option in options)
    ]
    properties = {
        name: one[0] if len(one) == 1 else {"anyOf": one} for name, one in variants.items()
    }
    rest = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    return {**rest, "properties": properties, "required": required} if properties else rest


def _for_models(root: Schema) -> Schema:
    """Rewrite the forms that are valid but make a provider refuse its whole request."""
    aliases = aliases_of({name for part in walk(root) for name in part.get("properties", {})})

    def rewrite(part: Schema) -> Schema:
        part = map_children(part, rewrite)
        if "array" in part.get("type", ()) and not isinstance(part.get("items"), dict):
            if part.get("items") is False:
                part["maxItems"] = len(part.get("prefixItems", []))
            part["items"] = {}
        if "required" in part:
            part["required"] = [aliases.get(name, name) for name in part["required"]]
        if "properties" in part:
            part["properties"] = {
                aliases.get(name, name): _named(field, name if name in aliases else "")
                for name, field in part["properties"].items()
                if field is not False
            }
        return part

    return rewrite(root)


def _named(field: Schema | bool, own_name: str) -> Schema:
    """Return a field's schema as an object. Under an alias it also gives the field's own name."""
    field = field if isinstance(field, dict) else {}
    if not own_name:
        return field
    return {**field, "description": f"{field.get('description', '')} (for {own_name})".strip()}


def _inline(written: Schema) -> Schema:
    """Return the schema in draft 2020-12, with references written out unless they recurse."""
    root = drafts.modern(drafts.well_formed(written, leniently=True), unlimited, leniently=True)
    recursive = {reference for reference, reached in reach(root).items() if reference in reached}
    kept: list[str] = []

    def expand(part: Schema, is_root: bool = False) -> Schema:
        part = {key: value for key, value in part.items() if key != "$defs"}
        if (reference := part.get("$ref")) in recursive and not is_root:
            if reference not in kept:
                kept.append(reference)
        elif reference:
            del part["$ref"]
            return expand({**(follow(reference, root) or {}), **part})
        return map_children(part, expand)

    inlined = expand(root, is_root=True)
    definitions = {
        reference.removeprefix("#/$defs/"): expand(follow(reference, root) or {})
        for reference in kept  # It grows as it is read.
    }
    return {**inlined, "$defs": definitions} if definitions else inlined
