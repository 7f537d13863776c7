"""Tool definitions in the shapes that model providers take."""

from typing import Any

from toolhub.tools.schemas import Schema, alternatives, follow, map_children, types_of, walk
from toolhub.tools.tool import Definition

DIALECTS = ("openai", "openai-responses", "anthropic", "mcp")

# What OpenAI's strict mode accepts. A schema that needs more is sent as not strict.
_STRICT_KEYWORDS = {
    *("type", "description", "enum", "const", "anyOf", "$ref", "$defs"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "format", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_STRICT_FORMATS = {
    *("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
}
# These move into the description: the server still enforces them.
_TOLD_IN_WORDS = ("default", "minLength", "maxLength", "uniqueItems", "format")
_DROPPED = {"title", "examples", "writeOnly", "readOnly", "deprecated", "$schema", "$comment"}
_STRICT_MAX_DEPTH = 10


def render(definition: Definition, dialect: str) -> dict[str, Any]:
    """One entry of a provider's `tools` list."""
    schema = inline(definition.input_schema)
    schema.setdefault("properties", {})
    named = {"name": definition.name, "description": definition.description}
    if dialect == "anthropic":
        return {**named, "input_schema": schema}
    if dialect == "mcp":
        return {**named, "inputSchema": schema, **_mcp_details(definition)}
    if dialect not in DIALECTS:
        raise ValueError(f"There is no dialect {dialect!r}; use one of {', '.join(DIALECTS)}.")
    closed = _strict(inline(definition.input_schema))
    is_strict = _fits_strict_mode(closed)
    function = {**named, "parameters": closed if is_strict else schema, "strict": is_strict}
    if dialect == "openai":
        return {"type": "function", "function": function}
    return {"type": "function", **function}


def _mcp_details(definition: Definition) -> dict[str, Any]:
    hints = {
        "readOnlyHint": definition.options.get("read_only", False),
        "idempotentHint": definition.options.get("idempotent", False),
    }
    output = inline(definition.output_schema or {})
    return {"annotations": hints} | (
        {"outputSchema": output} if output.get("type") == "object" else {}
    )


def inline(root: Schema) -> Schema:
    """Put definitions in place of the references to them, except where they recurse."""
    recursive: dict[str, None] = {}

    def expand(schema: Schema, within: frozenset[str]) -> Schema:
        schema = {
            key: value
            for key, value in schema.items()
            if key not in ("$defs", "definitions", "discriminator")
        }
        reference = schema.get("$ref", "")
        target = follow(reference, root)
        if target is not None and reference not in within:
            del schema["$ref"]
            return expand({**target, **schema}, within | {reference})
        if target is not None and reference != "#":
            recursive[reference] = None
            schema["$ref"] = f"#/$defs/{reference.rsplit('/', 1)[-1]}"
        return map_children(schema, lambda child: expand(child, within))

    inlined = expand(root, frozenset("#"))
    definitions: Schema = {}
    while todo := [one for one in recursive if one.rsplit("/", 1)[-1] not in definitions]:
        within = frozenset({"#", *recursive})
        definitions[todo[0].rsplit("/", 1)[-1]] = expand(follow(todo[0], root) or {}, within)
    return {**inlined, "$defs": definitions} if definitions else inlined


def _strict(schema: Schema) -> Schema:
    """Close each object, and make its optional fields required but nullable."""
    schema = {key: value for key, value in schema.items() if key not in _DROPPED}
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    notes = [
        f"{keyword}: {schema.pop(keyword)!r}"
        for keyword in _TOLD_IN_WORDS
        if keyword in schema and not (keyword == "format" and schema[keyword] in _STRICT_FORMATS)
    ]
    if notes := [note for note in notes if note != "default: None"]:
        schema["description"] = f"{schema.get('description', '')} ({', '.join(notes)})".strip()
    schema = map_children(schema, _strict)
    if "properties" in schema:
        required = schema.get("required", [])
        schema["properties"] = {
            name: part if name in required else _nullable(part)
            for name, part in schema["properties"].items()
        }
        schema["required"] = list(schema["properties"])
        schema.setdefault("additionalProperties", False)
    return schema


def _nullable(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    options = alternatives(schema, {})
    if "$ref" not in schema and any("null" in types_of(option) for option in options):
        return schema
    rest = dict(schema)
    described = {"description": rest.pop("description")} if "description" in rest else {}
    branches = rest["anyOf"] if list(rest) == ["anyOf"] else [rest]
    return {"anyOf": [*branches, {"type": "null"}], **described}


def _fits_strict_mode(root: Schema) -> bool:
    return "anyOf" not in root and _depth(root) <= _STRICT_MAX_DEPTH and all(map(_fits, walk(root)))


def _fits(schema: Schema) -> bool:
    if not schema.keys() <= _STRICT_KEYWORDS or not schema.keys() & {"type", "anyOf", "$ref"}:
        return False
    kinds = types_of(schema) if "type" in schema else frozenset()
    if "object" in kinds and schema.get("additionalProperties") is not False:
        return False
    if not all(isinstance(part, dict) for part in schema.get("properties", {}).values()):
        return False
    return "array" not in kinds or isinstance(schema.get("items"), dict)


def _depth(schema: Any) -> int:
    if not isinstance(schema, dict):
        return 0
    nested = [*schema.get("properties", {}).values(), schema.get("items")]
    return max([1 + max(map(_depth, nested)), *map(_depth, schema.get("anyOf", []))])
