"""Read past calls as they were submitted, a few at a time."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet

from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call, Decision, Kind, Payload
from toolhub.calls.models.installation import definition_of
from toolhub.calls.review.earlier_calls import EarlierCalls
from toolhub.calls.review.staleness import Past
from toolhub.calls.review.verdicts import Stance
from toolhub.history.reviews import editors_of
from toolhub.policy.variables import Variables

_CALLS_AT_ONCE = 1000
_PAYLOADS_AT_ONCE = 100  # Of each kind. A call's arguments may be as large as a request.
_COLUMNS = (
    *("id", "tool", "agent__name", "version_id", "created_at", "finished_at"),
    *("attempt", "returns", "edited", "agent_id", "run_by", "agent__team"),
)


@dataclass(frozen=True)
class PastCall:
    id: UUID
    variables: Variables
    verdict: dict[str, Any]
    dropped_at: datetime | None
    """When it ended, if it never started."""
    objections: list[str]
    """Such as "rejected by NAME"."""
    team: str
    """Its agent's team now."""


def latest(count: int | None = None) -> QuerySet[Call]:
    """Return the `count` most recent calls, or all, without any that arrive from now on."""
    ids = Call.objects.order_by("-id").values_list("id", flat=True)
    if (newest := ids.first()) is None:
        return Call.objects.none()
    calls = Call.objects.filter(id__lte=newest)
    too_old = ids.filter(id__lte=newest)[count:].first() if count else None
    return calls.filter(id__gt=too_old) if too_old else calls


def oldest_first(calls: QuerySet[Call]) -> Iterator[PastCall | None]:
    """Yield each call, or None for one whose content has been erased or is damaged."""
    ordered = calls.order_by("id").values_list(*_COLUMNS, named=True)
    rows = list(ordered[:_CALLS_AT_ONCE])
    past = Past(rows[0].created_at if rows else None)
    while rows:
        yield from _completed({row.id: row for row in rows}, past)
        # The newer bound goes first: of two on one column, SQLite seeks by the first.
        rest = Call.objects.filter(id__gt=rows[-1].id) & calls
        rows = list(rest.order_by("id").values_list(*_COLUMNS, named=True)[:_CALLS_AT_ONCE])


def _completed(rows: dict[UUID, Any], past: Past) -> Iterator[PastCall | None]:
    objections = _objections(list(rows), [row.id for row in rows.values() if row.edited])
    for call_id, own in groupby(_texts(sorted(rows)), key=itemgetter(0)):
        if row := rows.pop(call_id, None):
            try:
                values = {kind: json.loads(text) for _, kind, text in own if text}
                call = _past_call(row, values, objections.get(call_id, []), past)
            except (ValueError, LookupError, TypeError, RecursionError):
                call = None
            yield call
    yield from [None] * len(rows)


def _texts(ids: list[UUID]) -> Iterator[tuple[UUID, str, str | None]]:
    """Yield the first payloads in short queries, since no cursor can stay open behind a pooler."""
    kinds = [Kind.ARGUMENTS, Kind.CONTEXT, Kind.VERDICT]
    payloads = Payload.objects.filter(seq=1, kind__in=kinds)
    texts = payloads.values_list("call_id", "kind", damaged_payloads.decoded(F("text")))
    for start in range(0, len(ids), _PAYLOADS_AT_ONCE):
        some = ids[start : start + _PAYLOADS_AT_ONCE]
        yield from texts.filter(call__in=some).order_by("call_id")


def _past_call(
    row: Any, values: dict[str, Any], objections: list[str], past: Past
) -> PastCall | None:
    arguments, verdict = values.get(Kind.ARGUMENTS), values.get(Kind.VERDICT)
    if arguments is None or not verdict or "stance" not in verdict:
        return None
    schema, context = definition_of(row.version_id).input_schema, values.get(Kind.CONTEXT, {})
    is_whole = {"effect", "rules", "grant"} <= set(verdict) and Stance(**verdict["stance"])
    if not (is_whole and isinstance(arguments, dict) and isinstance(context, dict)):
        return None
    history = EarlierCalls(row.id, row.agent_id, row.run_by, context, row.created_at, past=past)
    said = row.tool, row.agent__name, arguments, context
    variables = Variables(*said, row.created_at, schema, history=history)
    dropped_at = None if row.attempt > row.returns else row.finished_at
    return PastCall(row.id, variables, verdict, dropped_at, objections, row.agent__team)


def _objections(ids: list[UUID], edited: list[UUID]) -> dict[UUID, list[str]]:
    found: dict[UUID, list[str]] = defaultdict(list)
    for call_id, names in editors_of(edited).items():
        found[call_id] += [f"edited by {name}" for name in names]
    rejections = Decision.objects.filter(call__in=ids, decision=Decision.REJECT)
    for call_id, name in rejections.values_list("call_id", "reviewer__name"):
        found[call_id].append(f"rejected by {name}")
    return found
