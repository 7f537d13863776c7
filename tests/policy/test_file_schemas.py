"""The published JSON Schemas accept what the parsers accept."""

import itertools
import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from toolhub.policy import cases, file_schemas, parsing
from toolhub.policy.errors import PolicyError

DOCS = Path(__file__).parents[2] / "docs"

# Each key has valid values and then, after the `...`, invalid ones.
RULE = {
    "name": ["a", 7, ..., "", "a" * 201, ["a"]],
    "tools": ["a", ["a", "b*"], ..., [], [""], {"a": "b"}],
    "agents": ["a", ["a"], ..., []],
    "facts": [{"a": {"tool": "b"}}, ..., {"a b": {"tool": "b"}}, {"a": "b"}, ["a"]],
    "when": ["true", True, ..., "", ["true"]],
    "effect": ["allow", "ask", "deny", ..., "permit"],
    "reviewers": [["a"], ..., []],
    "approvals": [1, 100, ..., 0, 101, 1.5],
    "expires_after": ["2h", "1 hour 30 minutes", ..., 5, "soon"],
    "escalate_after": ["1m", ..., 5],
    "escalate_to": [["a"], ..., []],
    "allow_self_approval": [True, ..., "maybe"],
    "confirm_within": ["5m", ..., 5, "soon"],
    "message": ["a", None, ..., "a" * 2001],
    "limit": [{"window": "1h", "count": 1}, ..., {}, "1h"],
    "shadow": [True, False, ..., 1, None],
}
LIMIT = {
    "window": ["1h", ..., 1],
    "count": [0, ..., -1, 10**9 + 1],
    "sum": ["args.a", ..., ""],
    "over": [0.5, ..., -1],
    "per": ["agent", "all", "args.a", ..., ""],
}
FACT = {
    "tool": ["a", ["a", "b"], ..., []],
    "arguments": [{"a": "args.a", "b": 1, "c": True}, ..., ["a"], {"a": None}],
    "max_age": ["15m", ..., 15],
}
CASE = {
    "name": ["a", 7, ..., ""],
    "tool": ["a", ..., "", ["a"]],
    "agent": ["a", ..., ""],
    "args": [{"a": [1]}, None, ..., [1], "a"],
    "context": [{}, ..., 1],
    "facts": [{"a": 1}, ..., ["a"]],
    "earlier": [[], [{"tool": "a", "arguments": {}, "status": "failed"}], ..., [{}], ["a"], None],
    "now": ["2026-03-14T09:30:00Z", ..., ""],
    "expect": ["allow", "ask", "deny", ..., "pending"],
}


def changed(base, samples):
    """Yield the mapping with each sample, with each pair of keys, and with a key more or less."""
    for key, values in samples.items():
        yield from ({**base, key: value} for value in values if value is not ...)
    for keys in itertools.combinations(samples, 2):
        yield {**{key: samples[key][0] for key in keys}, **base}
    yield from ({key: base[key] for key in base if key != gone} for gone in base)
    yield {**base, "other": 1}


def disagreements(schema, parse, files):
    def is_parsed(file):
        try:
            parse(json.dumps(file))
        except PolicyError:
            return False
        return True

    validator = jsonschema_rs.validator_for(schema)
    return [file for file in files if validator.is_valid(file) != is_parsed(file)]


def test_the_samples_cover_every_key():
    assert [*map(set, [RULE, LIMIT, FACT, CASE])] == [
        *map(set, [file_schemas.RULE, file_schemas.LIMIT, file_schemas.FACT, file_schemas.CASE])
    ]


def test_the_schema_and_the_parser_accept_the_same_rules():
    bases = [{"name": "a", "effect": effect} for effect in ("allow", "ask", "deny")]
    rules = [rule for base in bases for rule in changed(base, RULE)]
    for base in ({"count": 1}, {"sum": "args.a", "over": 1}):
        rules += [{**bases[1], "limit": one} for one in changed({"window": "1h", **base}, LIMIT)]
    rules += [{**bases[0], "facts": {"a": one}} for one in changed({"tool": "a"}, FACT)]

    assert (
        disagreements(file_schemas.POLICY, parsing.parse, [{"rules": [one]} for one in rules]) == []
    )


def test_the_schema_and_the_parser_accept_the_same_cases():
    files = [{"cases": [one]} for one in changed({"name": "a", "tool": "a", "expect": "ask"}, CASE)]

    assert disagreements(file_schemas.CASES, cases.parse, files) == []


@pytest.mark.parametrize(
    ("name", "schema"), [("policy", file_schemas.POLICY), ("cases", file_schemas.CASES)]
)
def test_the_published_schema_is_current_and_accepts_the_examples_of_the_manual(name, schema):
    file = DOCS / "schemas" / f"{name}.schema.json"
    page = "".join(one.read_text() for one in DOCS.rglob("*.md"))
    examples = re.findall(rf"```yaml\n({schema['required'][0]}:\n.*?)```", page, re.DOTALL)

    assert json.loads(file.read_text()) == schema, f"Run: toolhub policy schema {name} > {file}"
    assert examples
    for example in examples:
        jsonschema_rs.validate(schema, yaml.safe_load(example))
