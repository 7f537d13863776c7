"""Run `toolhub policy test` and `toolhub policy schema`, which need no settings or database.

A case is judged by `Policy.match` and `verdicts.combine`, as a real call is.
"""

import json
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from toolhub.calls.review.verdicts import Stance, Verdict, combine, takes_effect
from toolhub.display import counted, printable
from toolhub.policy import cases, file_schemas, parsing, yaml_nodes
from toolhub.policy.errors import WRONG_TYPE, PolicyError, shown, suggest
from toolhub.policy.evaluation import Match, Policy, millionths
from toolhub.policy.variables import Variables
from toolhub.tools.jsontext import DECIMAL

T = TypeVar("T")

HELP = {
    "test": "Check a policy file against cases, with no server or database. Exits with 1 if a "
    "case fails.",
    "schema": "Print the JSON Schema of a policy file or of a file of cases, for editors.",
}

_SCHEMAS = {"policy": file_schemas.POLICY, "cases": file_schemas.CASES}
_NO_RULE = Stance("ask", "No rule decides it, so it needs approval.")
_NEVER_STARTED = ("rejected", "denied", "expired", "cancelled")


def main(arguments: list[str]) -> None:
    parser = ArgumentParser(prog="toolhub policy")
    actions = parser.add_subparsers(dest="action")
    test, schema = (actions.add_parser(name, description=text) for name, text in HELP.items())
    test.add_argument("policy", type=Path, metavar="POLICY")
    test.add_argument("cases", type=Path, nargs="+", metavar="CASES")
    test.add_argument("--strict", action="store_true", help="also fail if no case reaches a rule")
    schema.add_argument("file", choices=_SCHEMAS, nargs="?", default="policy")
    options = parser.parse_args(arguments)
    if options.action == "schema":
        print(json.dumps(_SCHEMAS[options.file], indent=2))
    elif not _test(options.policy, options.cases, is_strict=options.strict):
        sys.exit(1)


def _test(policy_file: Path, case_files: list[Path], *, is_strict: bool) -> bool:
    """Print the report, and return whether the policy passed."""
    # Only an installation knows its groups and its default expiry.
    policy = _read(policy_file, lambda source: parsing.parse(source, default_expiry=None))
    found = [(file, case) for file in case_files for case in _read(file, cases.parse)]
    facts = {fact.name for rule in policy.rules for fact in rule.facts}
    reached, passed = set(), 0
    for file, case in found:
        place = f"{file}, line {case.line}"
        for name in sorted(case.call.facts.keys() - facts):
            problem = f"no rule has a fact named {shown(name)}{suggest(name, facts)}"
            print(printable(f"Warning: {place}: {problem}"), file=sys.stderr)
        verdict, rules = _judge(policy, case.call)
        reached |= rules
        if verdict.effect == case.expect:
            passed += 1
            continue
        print(printable(f"FAILED {case.name} ({place})"))
        print(f"  Expected {case.expect}, but the verdict is {verdict.effect}.")
        for reason in [*verdict.reasons, *_hints(verdict, case.call)]:
            print(printable(f"  {reason}"))
    unreached = [rule for rule in policy.rules if rule.name not in reached]
    for rule in unreached:
        print(printable(f"No case reaches the rule {rule.name} ({policy_file}, line {rule.line})"))
    print(
        f"{passed:,} of {counted(len(found), 'case')} passed, and "
        f"{len(reached):,} of {counted(len(policy.rules), 'rule')} took effect in some case."
    )
    return passed == len(found) and not (is_strict and unreached)


def _hints(verdict: Verdict, call: Variables) -> list[str]:
    """Point out quoted numbers, which a real tool's schema might have turned into numbers."""
    if not any(WRONG_TYPE in reason for reason in verdict.reasons):
        return []
    return [
        f"args.{name} is text here. If it is a number, write it without quotes."
        for name, value in call.args.items()
        if isinstance(value, str) and DECIMAL.fullmatch(value)
    ]


def _judge(policy: Policy, call: Variables) -> tuple[Verdict, set[str]]:
    """Return a call's verdict, and the rules that took effect even if a stricter one won."""
    matches = policy.match(call)
    counted_before = _earlier_matches(policy, call) if any(m.rule.limit for m in matches) else []

    def is_over(match: Match) -> bool:
        alike = (one for one in counted_before if one.rule is match.rule and one.per == match.per)
        return match.exceeds_limit(sum(millionths(one.amount or 0) for one in alike))

    reached = {match.rule.name for match in matches if takes_effect(match, is_over)}
    return combine(_NO_RULE, matches, is_over), reached


def _earlier_matches(policy: Policy, call: Variables) -> list[Match]:
    """Match the earlier calls that a limit would count, as if they had all just been made."""
    earlier = call.earlier or []
    return [
        match
        for at, one in enumerate(earlier)
        if one["status"] not in _NEVER_STARTED
        for match in policy.match(
            replace(call, tool=one["tool"], args=one["arguments"], earlier=earlier[:at])
        )
    ]


def _read(file: Path, parse: Callable[[bytes], T]) -> T:
    try:
        with file.open("rb") as stream:
            return parse(stream.read(yaml_nodes.MAX_BYTES + 1))
    except OSError as error:
        sys.exit(f"{file} cannot be read: {error.strerror}.")
    except PolicyError as error:
        sys.exit(printable(f"{file}, {error}"))
