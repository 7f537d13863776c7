"""Parts of a valid policy that fit none of the tools."""

from collections.abc import Iterator, Mapping

from toolhub.policy.errors import shown, suggest
from toolhub.policy.evaluation import Policy
from toolhub.policy.expressions import compiled
from toolhub.policy.patterns import PatternIndex
from toolhub.policy.rules import Rule
from toolhub.tools.schemas import Schema, alternatives


def warnings(policy: Policy, tools: Mapping[str, Schema]) -> list[str]:
    """Patterns that fit no tool, and arguments that none of a rule's tools has."""
    patterns = list({pattern for rule in policy.rules for pattern in rule.tools} | {"*"})
    index = PatternIndex([pattern] for pattern in patterns)
    fitting: dict[str, list[str]] = {pattern: [] for pattern in patterns}
    for tool in tools:
        for position in index.fitting(tool):
            fitting[patterns[position]].append(tool)
    arguments = {tool: _arguments(schema) for tool, schema in tools.items()}
    found = []
    for rule in policy.rules:
        problems = [
            f"{shown(pattern)} fits no tool{suggest(pattern, tools)}"
            for pattern in rule.tools
            if not fitting[pattern]
        ]
        offered = [arguments[tool] for one in rule.tools or ["*"] for tool in fitting[one]]
        if offered and None not in offered:
            problems += _unknown_arguments(rule, {name for one in offered for name in one or ()})
        found += [f"line {rule.line}: in rule {rule.name}, {problem}" for problem in problems]
    return found


def _arguments(schema: Schema) -> set[str] | None:
    """The names of a tool's arguments; None if its schema says that it takes others too."""
    shapes = alternatives(schema, schema)
    for shape in shapes:
        if shape.get("additionalProperties", False) is not False or "patternProperties" in shape:
            return None
    return {name for shape in shapes for name in shape.get("properties", ())}


def _unknown_arguments(rule: Rule, known: set[str]) -> Iterator[str]:
    sources = filter(None, [rule.when, rule.limit.sum if rule.limit else None])
    read = {name for one in sources for name in compiled(one).reads.get("args", ()) if name}
    for name in sorted(read - known):
        yield f"none of the tools has args.{name}{suggest(name, known)}"
