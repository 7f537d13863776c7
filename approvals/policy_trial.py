"""Try a draft policy on a sample call, or on recent calls. Nothing is stored or run."""

import time
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from django.conf import settings

from agents.models import Agent
from toolhub.calls import policies
from toolhub.calls.actions import submission
from toolhub.calls.deployment import catalogue, declared_tools
from toolhub.calls.models import Call, Registration
from toolhub.calls.refusals import Refusal
from toolhub.calls.review import limits
from toolhub.calls.review.verdicts import Stance, Verdict, combine
from toolhub.history import replay
from toolhub.history.backtest import Backtest, Miss
from toolhub.policy.evaluation import Match, Policy
from toolhub.tools import jsontext
from toolhub.tools.definition import NAME
from toolhub.tools.errors import InvalidArguments

BACKTEST_CALLS = 5000
BACKTEST_SECONDS = 10
MISSES_SHOWN = 100

_HOOKS = ("validate_input", "check_permissions", "needs_approval", "idempotency_key")


@dataclass(frozen=True)
class Trial:
    verdict: Verdict
    arguments: dict[str, Any]
    """These are as the rules saw them: repaired, with defaults, and with secrets masked."""
    notes: list[str]


@dataclass(frozen=True)
class RecentBacktest:
    backtest: Backtest
    misses: list[Miss]
    """The newest ones, newest first."""
    wanted: int
    """How many calls were to be replayed. Fewer were if time ran out."""
    is_partial: bool
    """Whether there are older calls than those."""


def backtest_recent(draft: Policy) -> RecentBacktest:
    """Replay as many of the latest calls as a request has time for."""
    backtest, calls = Backtest(draft), replay.latest(BACKTEST_CALLS)
    deadline, wanted = time.monotonic() + BACKTEST_SECONDS, calls.count()
    in_time = takewhile(lambda _: time.monotonic() < deadline, replay.oldest_first(calls))
    misses = list(backtest.replay(in_time))
    is_partial = wanted >= BACKTEST_CALLS and Call.objects.count() > wanted
    return RecentBacktest(backtest, misses[::-1][:MISSES_SHOWN], wanted, is_partial)


def try_call(draft: Policy, agent: Agent, tool: str, arguments: str, context: str) -> Trial:
    """Judge a call given as JSON texts. Raise `Refusal` if it would not be accepted."""
    if tool in catalogue.offered() and not agent.may_call(tool):
        raise Refusal(f"{agent.name} may not call {tool}, so no rule would be consulted.")
    request = submission.Request(
        tool,
        _object("arguments", arguments),
        context=_object("context", context),
        caller_run=_last_declared(agent, tool),
    )
    try:
        sample = submission.prepare(agent, request)
    except InvalidArguments as error:
        raise Refusal(f"The tool refuses these arguments: {error}") from None
    matches = draft.match(sample.case.variables())
    stance = Stance.of(sample.screening, is_question=sample.tool.asks_questions)
    verdict = combine(stance, matches, limits.exceeded_by(sample.call, matches))
    notes = [_on_hooks(sample), *_on_limits(matches)]
    if verdict.is_grantable:
        notes.append("A grant could stand in for this approval. Grants were not looked at.")
    if not agent.is_active or Registration.objects.filter(name=tool, is_enabled=False).exists():
        notes.append("The agent or the tool is disabled, so a real call would not run.")
    return Trial(verdict.for_team(agent.team), sample.screening.arguments.shown, notes)


def _last_declared(agent: Agent, tool: str) -> submission.CallerRun | None:
    own = declared_tools.versions().filter(declared_by=agent, name=tool)
    version = own.order_by("created_at").last() if NAME.fullmatch(tool) else None
    return submission.CallerRun.of(version.as_definition()) if version else None


def _object(name: str, text: str) -> dict[str, Any]:
    try:
        value = jsontext.loads(text.strip() or "{}")
    except jsontext.MalformedJSON as error:
        raise Refusal(f"The {name} cannot be read as JSON: {error}") from None
    if not isinstance(value, dict):
        raise Refusal(f'Write the {name} as a JSON object, such as {{"name": "value"}}.')
    if fault := next(jsontext.faults(value, settings.MAX_NESTING), None):
        raise Refusal(f"The {name} cannot be used: {InvalidArguments([fault])}")
    return value


def _on_hooks(sample: submission.Draft) -> str:
    hooks = [name for name in _HOOKS if callable(getattr(sample.tool.options, name))]
    if not hooks:
        return "The tool has no hooks to consult, so its options spoke for it."
    return f"The tool's own hooks were consulted, as for a real call. It has {', '.join(hooks)}."


def _on_limits(matches: list[Match]) -> list[str]:
    counted = {rule.meter for rule in policies.in_force().policy.rules if rule.limit}
    return [
        f"The limit of {match.rule.name} was checked against its present total."
        if match.rule.meter in counted
        else f"The limit of {match.rule.name} is new, so it has no up-to-date total here. "
        "Applying the draft counts the calls already in its window."
        for match in matches
        if match.rule.limit
    ]
