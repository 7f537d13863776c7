"""Small policies and calls."""

import json
from datetime import UTC, datetime

from toolhub.policy.parsing import parse
from toolhub.policy.variables import Variables

NOW = datetime(2026, 3, 1, 14, 30, tzinfo=UTC)

SAMPLE = """\
rules:
  - name: large-refunds
    tools: [refund_*]
    when: args.amount > 500
    effect: ask
    reviewers: [finance, legal]
    approvals: 2
    expires_after: 4h
    escalate_after: 90m
    escalate_to: [leads]
    message: Refunds over 500 need two people.
  - name: daily-total
    agents: [support-*]
    effect: deny
    limit: {window: 24h, sum: args.amount, over: 1000}
"""


def policy_of(*rules):
    named = [{"name": f"rule-{at}", "effect": "ask", **rule} for at, rule in enumerate(rules)]
    return parse(json.dumps({"rules": named}, ensure_ascii=False))


def call(args=None, *, tool="refund", agent="support", schema=None, context=None, now=NOW):
    return Variables(tool, agent, args or {}, context or {}, now, schema or {})


def outcome(when, args=None, **facts):
    """True or False, or the error of a condition that fails."""
    matches = policy_of({"when": when}).match(call(args, **facts))
    return (matches[0].error or True) if matches else False
