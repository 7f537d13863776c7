"""Warn of the parts of a valid policy that fit no tool or agent, or that are easy to get past."""

import re
from collections.abc import Collection, Iterator, Mapping

from toolhub.policy import starter
from toolhub.policy.cel import syntax
from toolhub.policy.cel.expressions import compiled
from toolhub.policy.cel.interpreter import MACROS
from toolhub.policy.cel.syntax import Node
from toolhub.policy.errors import shown, suggest
from toolhub.policy.evaluation import PatternIndex, Policy
from toolhub.policy.rules import Rule
from toolhub.tools.schemas.structure import Schema, alternatives

# For each function: the words in an argument's name that call for it, and what a prefix lets by.
_KINDS = {
    "url": ("url|uri|endpoint|link|href", "https://example.com.evil.test", "url({}).host"),
    "within": (
        "(file)?path|file(name)?|dir(ectory)?|folder|cwd",
        "/srv/app/../../etc",
        "within({}, FOLDER)",
    ),
    "shell": ("command|cmd|cmdline|script", "ls && rm -rf ~", "shell({})"),
}
_KEEP_THE_TEXT = ("trim", "lowerAscii", "upperAscii", "string")


def warnings(
    policy: Policy, tools: Mapping[str, Schema], agents: Collection[str] | None = None
) -> list[str]:
    """List patterns that fit no tool or none of `agents`, and arguments that the tools lack."""
    fitting = _fitting({"*", *(one for rule in policy.rules for one in rule.tools)}, tools)
    fitting_agents = _fitting(
        {one.casefold() for rule in policy.rules for one in rule.agents},
        [name.casefold() for name in agents or ()],
    )
    arguments = {tool: _arguments(schema) for tool, schema in tools.items()}
    found = []
    for rule in policy.rules:
        problems = [
            f"{shown(pattern)} fits no tool{suggest(pattern, tools)}"
            for pattern in rule.tools
            # A coding agent's tool is not known until it is first called.
            if not fitting[pattern] and pattern not in starter.allowed_tools()
        ]
        problems += [
            f"{shown(pattern)} fits no agent{suggest(pattern, agents)}"
            for pattern in rule.agents
            if agents is not None and not fitting_agents[pattern.casefold()]
        ]
        offered = [arguments[tool] for one in rule.tools or ["*"] for tool in fitting[one]]
        if offered and None not in offered:
            problems += _unknown_arguments(rule, {name for one in offered for name in one or ()})
        problems += _doubtful_facts(rule, arguments)
        if rule.effect == "allow" and rule.when:
            problems += _prefix_warnings(rule.when)
        found += [f"line {rule.line}: in rule {rule.name}, {problem}" for problem in problems]
    return found


def _fitting(patterns: Collection[str], names: Collection[str]) -> dict[str, list[str]]:
    """Return, for each pattern, the names that fit it."""
    ordered = list(patterns)
    index = PatternIndex([pattern] for pattern in ordered)
    fitting: dict[str, list[str]] = {pattern: [] for pattern in ordered}
    for name in names:
        for position in index.fitting(name):
            fitting[ordered[position]].append(name)
    return fitting


def _arguments(schema: Schema) -> set[str] | None:
    """Return the names of a tool's arguments, or None if a call to it may hold others too."""
    shapes = alternatives(schema, schema)
    if any(map(_is_open, shapes)):
        return None
    named = (
        name for one in shapes for key in ("properties", "required") for name in one.get(key, ())
    )
    return set(named)


def _is_open(shape: Schema) -> bool:
    """Return whether unnamed fields are allowed, as they are if no properties are listed."""
    others = shape.get("additionalProperties", shape.get("unevaluatedProperties"))
    if others is None:
        others = "properties" not in shape
    return others is not False or bool(shape.get("patternProperties"))


def _unknown_arguments(rule: Rule, known: set[str]) -> Iterator[str]:
    read = {name for one in rule.expressions for name in compiled(one).arguments}
    for name in sorted(read - known):
        yield f"none of the tools has args.{name}{suggest(name, known)}"


def _doubtful_facts(rule: Rule, arguments: Mapping[str, set[str] | None]) -> Iterator[str]:
    """Warn of facts that no call could supply, and of those that make no difference."""
    named = {name for one in rule.expressions for name in compiled(one).facts}
    for fact in rule.facts:
        for tool in fact.tools:
            if tool not in arguments:
                near = suggest(tool, arguments)
                yield f"the fact {fact.name} needs {shown(tool)}, which is not a tool{near}"
            elif (known := arguments[tool]) is not None:
                for name in sorted(dict(fact.arguments).keys() - known):
                    near = suggest(name, known)
                    yield f"the fact {fact.name} needs {shown(name)}, which {tool} lacks{near}"
        if fact.name not in named and rule.effect != "allow":
            yield f"nothing reads facts.{fact.name}, so the rule applies with it or without"


def _prefix_warnings(condition: str) -> list[str]:
    """Warn of each URL, path or command that a condition tests only by how it starts."""
    if "startsWith" not in condition and "matches" not in condition:
        return []
    try:
        tests = list(_prefix_tests(syntax.parse(condition), {}))
    except ValueError:
        return []
    found = []
    for name, prefix in tests:
        if kind := _kind(name, prefix):
            _, example, remedy = _KINDS[kind]
            found.append(
                f"{name} is tested by its prefix, which text such as `{example}` gets past; "
                f"use {remedy.format(name)}"
            )
    return list(dict.fromkeys(found))


def _prefix_tests(node: Node, bound: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each argument with its prefix. `bound` says which list a macro's name goes through."""
    match node:
        case Node("call", macro, (items, Node("variable", name), *_)) if macro in MACROS:
            bound = {**bound, name: (whole := _argument(items, bound)) and f"{whole}[i]"}
        case Node("call", "startsWith", (text, prefix)) if name := _argument(text, bound):
            yield name, str(prefix.value) if prefix.kind == "literal" else ""
        case Node("call", "matches", (text, Node("literal", str(pattern)))):
            is_open_ended = not pattern.rstrip(")").endswith(("$", r"\z"))
            if pattern.startswith("^") and is_open_ended and (name := _argument(text, bound)):
                yield name, pattern[1:]
    for child in node.children:
        yield from _prefix_tests(child, bound)


def _argument(node: Node, bound: dict[str, str]) -> str:
    """Return the name of the part of `args` or `context` that the node reads, or ""."""
    match node:
        case Node("variable", name):
            return bound.get(name, name if name in ("args", "context") else "")
        case Node("field", name, (owner,)) | Node("operator", "[]", (owner, Node("literal", name))):
            step = f".{name}" if isinstance(name, str) else f"[{name}]"
            return (start := _argument(owner, bound)) and start + step
        case Node("call", name, (text,)) if name in _KEEP_THE_TEXT:
            return _argument(text, bound)
    return ""


def _kind(name: str, prefix: str) -> str | None:
    """Guess from an argument's name, or else from the prefix, which function should read it."""
    last = re.findall("[A-Z]?[a-z]+|[A-Z]+", name.replace("[i]", "").rpartition(".")[2])
    for word in reversed(last):
        for kind, (words, _, _) in _KINDS.items():
            if re.fullmatch(f"({words})s?", word.lower()):
                return kind
    return "url" if "://" in prefix else "within" if prefix.startswith("/") else None
