"""Applying a policy file: all of it, or nothing."""

import hashlib
from collections.abc import Collection
from datetime import datetime, timedelta
from itertools import islice

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log
from toolhub.calls import limits, policies, sweep
from toolhub.calls.models import Call, Installation, Kind, PolicyVersion, Registration, Tally
from toolhub.calls.reading import preload
from toolhub.calls.refusals import Conflict
from toolhub.policy import parsing
from toolhub.policy.evaluation import Facts, Policy

_CALLS_AT_ONCE = 500


def check_policy(text: str, *, groups: Collection[str]) -> Policy:
    """A draft, if it could be applied here. Raises `PolicyError`."""
    expiry = timedelta(seconds=settings.EXPIRY_SECONDS)
    return parsing.parse(text, groups=groups, default_expiry=expiry)


def warnings_for(policy: Policy) -> list[str]:
    """Patterns and argument names that fit none of the registered tools."""
    definitions = filter(None, (one.definition for one in Registration.objects.all()))
    return parsing.warnings(policy, {one.name: one.input_schema for one in definitions})


def apply_policy(
    text: str, *, groups: Collection[str], actor: Actor, replacing: int | None = None
) -> tuple[PolicyVersion, bool]:
    """Gives the version now in force, and whether it is new. Raises `PolicyError`.

    `replacing` is the number of the version that an editor started from.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    policy = check_policy(text, groups=groups)
    digest, started = hashlib.sha256(text.encode()).hexdigest(), timezone.now()
    _count_history(policy)
    with transaction.atomic():
        policies.take_turns()
        current = policies.current_version()
        if current and current.digest == digest:
            return current, False
        if replacing is not None and replacing != (current.id if current else 0):
            raise Conflict("Someone else has applied a policy since you began. Compare it again.")
        _count_history(policy, since=started)
        version = PolicyVersion.objects.create(text=text, digest=digest, applied_by=str(actor))
        Installation.objects.update(policy=version)
        log(CONFIGURATION, "policy_applied", actor=actor, version=version.id, digest=digest)
    while sweep.follow_policy(actor):
        pass
    return version, True


def _count_history(policy: Policy, since: datetime | None = None) -> None:
    """A new limit starts from the calls already in its window, not from nothing."""
    known = {(one.meter, one.limit.window) for one in policies.in_force().policy.rules if one.limit}
    new = [
        one.limit
        for one in policy.rules
        if one.limit and (one.meter, one.limit.window) not in known
    ]
    if not new:
        return
    since = since or timezone.now() - max(limit.window for limit in new)
    recent = (
        Call.objects.filter(created_at__gte=since).select_related("agent").order_by("id").iterator()
    )
    calls = (call for call in recent if policy.limited(call.tool, call.agent.name))
    while some := list(islice(calls, _CALLS_AT_ONCE)):
        preload(some, kinds=[Kind.ARGUMENTS, Kind.CONTEXT])
        counted = [
            one
            for call in some
            for one in limits.tallies(call, policy.match(_facts(call)), call.created_at)
        ]
        Tally.objects.bulk_create(counted, ignore_conflicts=True)


def _facts(call: Call) -> Facts:
    arguments, context = call.read(Kind.ARGUMENTS, {}), call.read(Kind.CONTEXT, {})
    schema = call.definition.input_schema
    return Facts(call.tool, call.agent.name, arguments, context, call.created_at, schema)
