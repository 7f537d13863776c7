"""Applying the policy to a call, and putting the call where its verdict says."""

import dataclasses
from typing import Any

from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.calls import grants, limits, policies, quorum
from toolhub.calls.models import Call, Kind, Tally
from toolhub.calls.status import Status
from toolhub.calls.transitions import record, transition
from toolhub.calls.verdicts import Stance, Verdict, combine, kept_for_review
from toolhub.policy.evaluation import Facts


def judge(call: Call, stance: Stance, arguments: Any, context: Any) -> Verdict:
    """The verdict on a new or `locked` call. It joins the count of any limit that it is not in."""
    current = policies.in_force()
    schema = call.definition.input_schema
    facts = Facts(call.tool, call.agent.name, arguments, context, timezone.now(), schema)
    matches = current.policy.match(facts)
    if counted := limits.tallies(call, matches, facts.now):
        policies.take_turns()
        Tally.objects.bulk_create(counted, ignore_conflicts=True)
    verdict = combine(stance, matches, lambda match: limits.is_over(call, match))
    return dataclasses.replace(verdict, policy=current.number or None)


def settle(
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
    status, fields = _place(call, verdict)
    facts = {"effect": verdict.effect, "policy": verdict.policy, "rules": verdict.rules}
    change: dict[str, Any] = {
        "actor": actor,
        "payloads": {**(payloads or {}), Kind.VERDICT: verdict.as_json()},
        "data": {**(data or {}), **facts, "grant": verdict.grant},
        "needs_approval": verdict.effect != "allow",
        "grant_id": verdict.grant,
        "checked_policy": verdict.policy or 0,
        **fields,
        **changes,
    }
    if not set(verdict.rules) <= set(call.rules):
        change["rules"] = sorted({*call.rules, *verdict.rules})
    if status == call.status:
        record(call, kind, **change)
    else:
        transition(call, to=status, kind=kind, **change)


def _place(call: Call, verdict: Verdict) -> tuple[Status, dict[str, Any]]:
    if verdict.effect != "ask":
        return Status.DENIED if verdict.effect == "deny" else Status.QUEUED, {"requirements": []}
    now = timezone.now()
    so_far = quorum.as_of_now(call, verdict.requirements, call.held_at or now)
    if quorum.are_met(so_far):
        return Status.QUEUED, {"requirements": [one.as_json() for one in so_far]}
    held_at = call.held_at if call.status == Status.PENDING and call.held_at else now
    waiting = quorum.as_of_now(call, verdict.requirements, held_at)
    return Status.PENDING, quorum.holding(waiting, held_at)


def reconsider(call: Call, kind: str, *, actor: Actor) -> None:
    """Judge a `locked`, waiting call again, now that rules, grants or reviewers have changed.

    The tool's hooks are not asked again, and approvals of these arguments still count. If it all
    comes out the same, nothing is recorded.
    """
    if call.is_overdue:  # New rules do not bring back a call whose time has run out.
        transition(call, to=Status.EXPIRED, actor=actor)
        return
    before, arguments = call.read(Kind.VERDICT), call.read(Kind.ARGUMENTS)
    stance, context = Stance(**before["stance"]), call.read(Kind.CONTEXT, {})
    verdict = judge(call, stance, arguments, context)
    if call.needs_approval:
        verdict = kept_for_review(verdict)
    verdict = grants.still_lifted(call, verdict, arguments) or verdict
    status, fields = _place(call, verdict)
    now = status, fields["requirements"], verdict.rules, verdict.grant
    if now != (call.status, call.requirements, before["rules"], call.grant_id):
        settle(call, verdict, kind, actor=actor)
    else:
        call.checked_policy = verdict.policy or 0
        Call.objects.filter(id=call.id).update(checked_policy=call.checked_policy)


def catch_up(call: Call, current: policies.InForce, *, actor: Actor) -> None:
    """Bring a `locked`, waiting call under the policy that is in force."""
    if call.checked_policy != current.number:
        reconsider(call, "policy_changed", actor=actor)


def escalate(call: Call, *, actor: Actor) -> None:
    """Open a `locked`, pending call to the groups that its rules escalate to."""
    held_at = call.held_at or call.created_at
    widened = quorum.as_of_now(call, call.required, held_at)
    if quorum.are_met(widened):  # Someone in those groups had approved under another rule.
        met = [one.as_json() for one in widened]
        transition(call, to=Status.QUEUED, kind="escalated", actor=actor, requirements=met)
    else:
        record(call, "escalated", actor=actor, **quorum.holding(widened, held_at))


def deny(call: Call, reason: str, *, actor: Actor) -> None:
    """End a `locked`, waiting call that may no longer run, whatever the rules say."""
    verdict = Verdict("deny", [reason], Stance("deny", reason))
    transition(call, to=Status.DENIED, actor=actor, payloads={Kind.VERDICT: verdict.as_json()})
