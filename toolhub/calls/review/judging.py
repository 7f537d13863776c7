"""Apply the policy to a call, and move the call to the status that its verdict demands.

Matching rules can be slow, so it is never done inside a transaction. A `Case` keeps a call's
matches, and `run_transaction` computes them first. If the transaction then finds another policy in
force, it is rolled back, the rules are matched again, and the transaction is repeated. The facts
that rules read are looked up as they are matched, so `recheck_facts` checks them again later.
"""

import dataclasses
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.models import Batch, Call, Kind, Tally
from toolhub.calls.review import grants, limits, quorum
from toolhub.calls.review.earlier_calls import EarlierCalls, has_gone_stale
from toolhub.calls.review.verdicts import (
    Stance,
    Verdict,
    Watched,
    combine,
    kept_for_review,
    with_facts,
)
from toolhub.calls.status import Status
from toolhub.calls.transitions import record, transition
from toolhub.policy.cel.budget import Budget
from toolhub.policy.evaluation import EMPTY, Matches, Policy
from toolhub.policy.rules import Effect
from toolhub.policy.variables import Variables

P = ParamSpec("P")
T = TypeVar("T")

_cases: ContextVar[dict[object, "Case"]] = ContextVar("cases")
# Guessing that the policy which this process used last is still in force saves each call a query.
_latest = "", EMPTY


class Case:
    """A call with one set of arguments, and the rules that match it under one policy."""

    def __init__(self, call: Call, arguments: Any, context: Any, schema: Any) -> None:
        self.arguments = arguments
        self.at = timezone.now()
        """When the rules were matched."""
        self.in_batch: Callable[[], list[dict[str, Any]]] = list
        """This returns the calls that precede it in its batch, as they appear in `earlier`."""
        self._call, self._context, self._schema = call, context, schema
        self._stale: set[Watched] = set()
        self._matches = Matches()
        self._digest: str | None = None

    def matches(self, current: policies.InForce) -> Matches:
        """Return the matches. If they are not known yet, `run_transaction` starts again."""
        if self._digest != current.digest:
            if _cases.get(None) is not None:
                raise _NotMatchedYet(current)
            self.match(current.digest, current.policy, Budget())
        return self._matches

    def likely_effect(self, stance: Stance) -> Effect:
        """Guess the verdict without a query, from the matches so far, with no limit exceeded."""
        return combine(stance, self._matches, lambda _: False).effect

    def learn_stale(self, facts: set[Watched]) -> None:
        """Have the rules matched again, unless they know already that these facts are stale."""
        if not facts <= self._stale:
            self._stale |= facts
            self._digest = None

    def doubtful_denials(self) -> set[str]:
        return {match.rule.name for match in self._matches if match.is_doubtful_denial}

    def match(self, digest: str, policy: Policy, budget: Budget) -> None:
        if self._digest != digest:
            self.at = timezone.now()
            self._matches = policy.match(self.variables(), budget)
            self._digest = digest

    def variables(self) -> Variables:
        call, is_new = self._call, not self._call.revision
        history = EarlierCalls(
            call.id,
            call.agent_id,
            call.run_by,
            self._context,
            at=self.at if is_new else call.created_at,
            is_new=is_new,
            known_stale=self._stale,
            in_batch=self.in_batch,
        )
        said = call.tool, call.agent.name, self.arguments, self._context
        return Variables(*said, self.at, self._schema, history=history)


class _NotMatchedYet(Exception):
    def __init__(self, current: policies.InForce) -> None:
        self.current = current


def run_transaction(transact: Callable[[], T], cases: Iterable[Case] = ()) -> T:
    """Match the rules, then call a function that judges calls in a transaction, again if need be.

    `cases` are the new arguments that it will judge. They share one budget.
    """
    global _latest
    known: dict[object, Case] = dict(enumerate(cases))
    token, guess = _cases.set(known), _latest
    try:
        while True:
            budget = Budget()
            for case in known.values():
                case.match(*guess, budget)
            try:
                return transact()
            except _NotMatchedYet as unmatched:
                _latest = guess = unmatched.current.digest, unmatched.current.policy
    finally:
        _cases.reset(token)


def repeatable(transact: Callable[P, T]) -> Callable[P, T]:
    """Call a function through `run_transaction`, because it may judge a stored call."""

    @wraps(transact)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_transaction(lambda: transact(*args, **kwargs))

    return wrapper


def case_of(call: Call) -> Case:
    """Return the case of a stored call's arguments. It is kept while `run_transaction` repeats."""
    known, key = _cases.get({}), (call.id, call.frozen_digest)
    if key not in known:
        said = call.read(Kind.ARGUMENTS), call.read(Kind.CONTEXT, {})
        known[key] = Case(call, *said, call.definition.input_schema)
    return known[key]


def judge(call: Call, stance: Stance, case: Case) -> Verdict:
    """Return the verdict on a new or `locked` call, and count the call towards its limits.

    The transaction must come from `run_transaction`, and have taken the `policies.judging` lock.
    """
    current = policies.in_force()
    matches = case.matches(current)
    if counted := limits.tallies(call, matches, case.at):
        # A shadow rule's total may be inexact, but it must not make calls wait for each other.
        if any(one.rule.limit and not one.rule.shadow for one in matches):
            policies.lock_installation()
        Tally.objects.bulk_create(counted, ignore_conflicts=True)
    verdict = combine(stance, matches, limits.exceeded_by(call, matches))
    if matches.readings:
        verdict = with_facts(verdict, matches.readings)
    return dataclasses.replace(verdict, policy=current.number or None)


def record_verdict(
    call: Call,
    verdict: Verdict,
    kind: str,
    *,
    actor: Actor,
    payloads: dict[Kind, Any] | None = None,
    data: dict[str, Any] | None = None,
    **changes: Any,
) -> None:
    """Record a verdict on a new or `locked`, waiting call, and move the call if it must."""
    status, fields = _status_for(call, verdict)
    facts = {"effect": verdict.effect, "policy": verdict.policy, "rules": verdict.rules}
    change: dict[str, Any] = {
        "actor": actor,
        "payloads": {**(payloads or {}), Kind.VERDICT: verdict.as_json()},
        "data": {**(data or {}), **facts, "grant": verdict.grant},
        "needs_approval": verdict.effect != "allow",
        "grant_id": verdict.grant,
        "checked_policy": verdict.policy or 0,
        "checked_team": call.agent.team,
        **fields,
        **changes,
    }
    if not set(verdict.rules) <= set(call.rules):
        change["rules"] = sorted({*call.rules, *verdict.rules})
    if status == call.status:
        record(call, kind, **change)
    else:
        transition(call, to=status, kind=kind, **change)


def _status_for(call: Call, verdict: Verdict) -> tuple[Status, dict[str, Any]]:
    """Return the status that a verdict gives the call, and the fields that go with it."""
    if verdict.effect != "ask":
        return Status.DENIED if verdict.effect == "deny" else Status.QUEUED, {"requirements": []}
    now, required = timezone.now(), verdict.for_team(call.agent.team).requirements
    so_far = quorum.as_of_now(call, required, call.held_at or now)
    if quorum.are_met(so_far):
        return Status.QUEUED, {"requirements": [one.as_json() for one in so_far]}
    held_at = call.held_at if call.status == Status.PENDING and call.held_at else now
    waiting = quorum.as_of_now(call, required, held_at) if call.held_at else so_far
    return Status.PENDING, quorum.pending_fields(waiting, held_at)


def reconsider(call: Call, kind: str, *, actor: Actor) -> None:
    """Judge a `locked`, waiting call again, now that rules, grants or reviewers have changed.

    The tool's hooks are not asked again, and approvals of these arguments still count. If it all
    comes out the same, nothing is recorded.
    """
    if call.is_overdue:  # New rules do not bring back a call whose time has run out.
        transition(call, to=Status.EXPIRED, actor=actor)
        return
    policies.start_judging()
    before, case = call.read(Kind.VERDICT), case_of(call)
    verdict = judge(call, Stance(**before["stance"]), case)
    if call.needs_approval:
        verdict = kept_for_review(verdict)
    verdict = grants.still_granted(call, verdict, case.arguments) or verdict
    data = {}
    if case.doubtful_denials() - set(before["rules"]):
        # Whoever approved it could count on a deny rule, which can no longer vouch for it.
        data["lapsed"] = quorum.void_decisions(call)
    status, fields = _status_for(call, verdict)
    now = status, fields["requirements"], verdict.rules, verdict.grant
    is_same = now == (call.status, call.requirements, before["rules"], call.grant_id)
    if data or not is_same or set(verdict.watched) - _watched_by(before):
        record_verdict(call, verdict, kind, actor=actor, data=data)
    else:
        call.checked_policy, call.checked_team = verdict.policy or 0, call.agent.team
        call.save(update_fields=["checked_policy", "checked_team"])


def recheck_facts(call: Call, current: policies.InForce, *, actor: Actor) -> None:
    """Judge a `locked`, queued call again if a fact in its verdict has gone stale.

    The installation stays locked until the commit, so the next call to be checked sees this one
    running. The call must therefore start in this transaction.
    """
    try:
        unchecked = _watched_by(call.read(Kind.VERDICT, {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        if any(rule.facts for rule in current.policy.enforced):
            deny(call, "Its verdict is damaged, so its facts cannot be checked.", actor=actor)
        return
    if not unchecked:
        return
    # Judging and `locks.acquire` take these two before the installation's lock, so we must too.
    policies.start_judging()
    if call.batch_id:
        Batch.objects.select_for_update(no_key=True).get(id=call.batch_id)
    policies.lock_installation()
    checked: set[Watched] = set()
    while unchecked and call.status == Status.QUEUED:
        if stale := {one for one in unchecked if has_gone_stale(one, judged=call.id)}:
            case_of(call).learn_stale(stale)
            reconsider(call, "fact_stale", actor=actor)
        checked |= unchecked
        unchecked = _watched_by(call.read(Kind.VERDICT)) - checked


def _watched_by(verdict: dict[str, Any]) -> set[Watched]:
    return {(source, tuple(names)) for source, names in verdict.get("watched", ())}


def catch_up(call: Call, current: policies.InForce, *, actor: Actor) -> None:
    """Bring a `locked`, waiting call under the policy that is in force, and its agent's team."""
    if call.checked_policy != current.number:
        reconsider(call, "policy_changed", actor=actor)
    elif call.checked_team != call.agent.team:
        reconsider(call, "team_changed", actor=actor)


def escalate(call: Call, *, actor: Actor) -> None:
    """Open a `locked`, pending call to the groups that its rules escalate to."""
    held_at = call.held_at or call.created_at
    widened = quorum.as_of_now(call, call.required, held_at)
    if quorum.are_met(widened):  # Someone in those groups had approved under another rule.
        met = [one.as_json() for one in widened]
        transition(call, to=Status.QUEUED, kind="escalated", actor=actor, requirements=met)
    else:
        record(call, "escalated", actor=actor, **quorum.pending_fields(widened, held_at))


def deny(call: Call, reason: str, *, actor: Actor, **change: Any) -> None:
    """End a `locked` call that may no longer run, whatever the rules say."""
    verdict = Verdict("deny", [reason], Stance("deny", reason))
    payloads = {**change.pop("payloads", {}), Kind.VERDICT: verdict.as_json()}
    transition(call, to=Status.DENIED, actor=actor, payloads=payloads, **change)
