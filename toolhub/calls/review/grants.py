"""Let a call run under a reviewer's grant, instead of asking for approval."""

import dataclasses
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from toolhub.calls.models import Call, Grant
from toolhub.calls.review import quorum
from toolhub.calls.review.verdicts import Verdict
from toolhub.database.statements import Select
from toolhub.policy.argument_numbers import ArgumentSchemas
from toolhub.policy.errors import EvaluationError
from toolhub.tools.schemas.structure import Schema


def is_usable(now: datetime) -> Q:
    return Q(revoked_at=None, expires_at__gt=now, used__lt=F("uses"))


def usable(agent: int, tool: str, now: datetime) -> QuerySet[Grant]:
    return Grant.objects.filter(is_usable(now), agent=agent, tool=tool)


_oldest_usable_first = Select(
    lambda agent, tool, now: usable(agent, tool, now).select_related("granted_by").order_by("id")
)


def use_one(call: Call, verdict: Verdict, arguments: dict[str, Any]) -> Verdict | None:
    """Spend one use of a grant that covers a new call, if there is one."""
    if not verdict.is_grantable:
        return None
    terms = call.agent_id, call.tool, timezone.now()
    for grant in _oldest_usable_first(*terms):
        # The update repeats the filter, so of two calls that race for the last use, one gets it.
        still_usable = usable(*terms).filter(id=grant.id)
        if _covers(grant, call, verdict, arguments) and still_usable.update(used=F("used") + 1):
            return _granted(verdict, grant)
    return None


def still_granted(call: Call, verdict: Verdict, arguments: dict[str, Any]) -> Verdict | None:
    """Return the verdict under the grant that the call used, if that still lasts and covers it."""
    grant = call.grant
    if grant is None or grant.revoked_at or grant.expires_at <= timezone.now():
        return None
    return _granted(verdict, grant) if _covers(grant, call, verdict, arguments) else None


def _covers(grant: Grant, call: Call, verdict: Verdict, arguments: dict[str, Any]) -> bool:
    """Return whether the grant's maker could approve this call, under the rules that they saw."""
    required = verdict.for_team(call.agent.team).requirements
    return (
        verdict.is_grantable
        and grant.behaviour == call.definition.behaviour
        and set(verdict.rules) <= set(grant.rules)
        and all(quorum.qualifies(call, grant.granted_by, one) for one in required)
        and _has_values(arguments, grant.values, call.definition.input_schema)
    )


def _has_values(arguments: dict[str, Any], values: dict[str, Any], schema: Schema) -> bool:
    """Compare values as rules do: text is a number only where the schema describes a decimal."""
    shape = ArgumentSchemas.of([schema], schema).narrowed(arguments)

    def read(name: str, value: Any) -> Any:
        try:
            return _comparable(shape.member(name).exact(value))
        except EvaluationError:
            return _comparable(value)

    return all(
        name in arguments and read(name, arguments[name]) == read(name, value)
        for name, value in values.items()
    )


def _comparable(value: Any) -> Any:
    """Return the value in a form in which 5 equals 5.0, but 1 does not equal true."""
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_comparable, value))
    if isinstance(value, bool):
        return (value,)
    return Decimal(repr(value)) if isinstance(value, float) else value


def _granted(verdict: Verdict, grant: Grant) -> Verdict:
    reason = f"{grant.granted_by.name} approved calls like this ahead, with grant {grant.id}."
    return dataclasses.replace(
        verdict, effect="allow", reasons=[reason], requirements=[], grant=grant.id
    )
