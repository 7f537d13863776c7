"""Work that is owed and that no message may ever prompt. Safe in many processes at once."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Literal, NamedTuple
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from toolhub.audit.actors import SWEEP, Actor
from toolhub.calls import attempts, barriers, capacity, catalogue, governing, policies
from toolhub.calls.hints import dispatch
from toolhub.calls.keeper import behaviours_with_a_worker, has_an_idle_process
from toolhub.calls.models import Call, Registration
from toolhub.calls.rejudging import rejudge
from toolhub.calls.status import UNFINISHED, WAITING, Status
from toolhub.calls.transitions import (
    FIRST_REDISPATCH,
    default_expiry,
    locked,
    owed_to_workers,
    transition,
)
from toolhub.database import statements

logger = logging.getLogger(__name__)

BATCH = 200
MOST_REDISPATCHED = 40  # A round. Behind a long backlog, most such messages are duplicates.
LONGEST_REDISPATCH = timedelta(seconds=15)
RENEWAL_SECONDS = 3  # After an outage, for workers to renew the leases that it kept them from.

_outage_seen_at = float("-inf")


class Job(NamedTuple):
    """Jobs that name one thread take turns on it. Tools' hooks may be slow, so they have theirs."""

    run: Callable[[], object]
    seconds: float = 0.5
    thread: Literal["sweep", "hooks", "upkeep", "retention"] = "upkeep"


other_jobs: dict[str, Job] = {}
"""Higher apps add to this. Each server repeats each job."""


class _Owed:
    """The calls that need some work at a time. Mostly there are none, so that is quick to learn."""

    def __init__(self, at: Callable[[datetime], QuerySet[Call]]) -> None:
        self.at = at
        # Without an order, PostgreSQL may hope to come across one early in the table.
        self.any_at = statements.Select(
            lambda now: at(now).order_by("status").values_list("status")[:1]
        )

    def each(self, act: Callable[[Call], object]) -> None:
        """It waits for no lock: the sweep will come round again."""
        if self.any_at(now := timezone.now()):
            for_each(self.at(now), act, wait=False)


def _with_no_future(_: datetime) -> QuerySet[Call]:
    removed = Registration.objects.filter(Q(version=None) | Q(is_enabled=False)).values("name")
    return Call.objects.filter(
        Q(tool__in=removed) | Q(agent__is_active=False), status=Status.QUEUED
    )


_unfinished = _Owed(lambda _: Call.objects.filter(status__in=UNFINISHED))
_to_escalate = _Owed(lambda now: Call.objects.filter(status=Status.PENDING, escalates_at__lte=now))
_to_expire = _Owed(lambda now: Call.objects.filter(status__in=WAITING, expires_at__lte=now))
_lapsed = _Owed(lambda now: Call.objects.filter(status=Status.RUNNING, lease_until__lte=now))
_hopeless = _Owed(_with_no_future)
_to_dispatch = _Owed(lambda now: owed_to_workers().filter(due_at__lte=now))


def sweep() -> None:
    """Do one bounded round of each job."""
    global _outage_seen_at
    jobs = follow_policy, expire, escalate, settle_lapsed_leases, end_hopeless, redispatch
    try:
        for job in jobs if _unfinished.any_at(timezone.now()) else ():
            job()
    except (OperationalError, InterfaceError):
        _outage_seen_at = time.monotonic()
        raise


def follow_policy(actor: Actor = SWEEP) -> int:
    """Bring waiting calls under the policy in force. Gives how many it has dealt with."""
    current = policies.in_force()
    behind = Call.objects.filter(status__in=WAITING, checked_policy__lt=current.number)
    return for_each(
        behind, lambda call: governing.catch_up(call, current, actor=actor), wait=actor != SWEEP
    )


def escalate() -> None:
    _to_escalate.each(lambda call: governing.escalate(call, actor=SWEEP))


def expire() -> None:
    _to_expire.each(lambda call: transition(call, to=Status.EXPIRED, actor=SWEEP))


def settle_lapsed_leases() -> None:
    if time.monotonic() - _outage_seen_at < RENEWAL_SECONDS:
        return
    _lapsed.each(lambda call: attempts.give_up(call, "its lease lapsed", actor=SWEEP))


def end_hopeless() -> None:
    """Deny queued calls that no worker might ever look at."""
    _hopeless.each(lambda call: attempts.recheck(call, actor=SWEEP))


def redispatch() -> None:
    """Tell the workers again of queued calls, less often the longer each has waited."""
    if not _to_dispatch.any_at(now := timezone.now()):
        return
    due = _to_dispatch.at(now)
    if policies.in_force().is_paused:
        due = due.filter(awaits_preview=True)
    runnable = behaviours_with_a_worker()
    if runnable and not has_an_idle_process():
        return  # More messages would only pile up.
    with transaction.atomic():
        seen, sent, full = [], 0, set()
        for call in due.select_for_update(skip_locked=True).order_by("due_at")[:BATCH]:
            if sent == MOST_REDISPATCHED:
                break
            seen.append(call)
            call.dispatches += 1
            call.due_at = now + min(FIRST_REDISPATCH * call.dispatches, LONGEST_REDISPATCH)
            if not call.awaits_preview:
                if barriers.is_behind_one(call):
                    continue
                call.expires_at = call.expires_at or default_expiry()
                if call.tool in full or capacity.is_full(call):
                    full.add(call.tool)
                    continue
            if call.definition.behaviour in runnable:
                dispatch(call)
                sent += 1
        for call in seen:
            statements.write(statements.update(call, ["dispatches", "due_at", "expires_at"]))


def follow_tools() -> None:
    """Register this server's tools, and judge again the calls made against other versions.

    This runs tools' hooks, which may be slow, so it is kept apart from `sweep`.
    """
    catalogue.register()
    waiting = Call.objects.filter(status__in=WAITING)
    for name, version in waiting.values_list("tool", "version").distinct():
        tool = catalogue.offered().get(name)
        if tool is None or tool.definition.digest == version:
            continue
        behaviour, current = tool.definition.behaviour, catalogue.current(name)
        if current and current.behaviour == behaviour:
            stale = waiting.filter(tool=name, version=version).exclude(version__behaviour=behaviour)
            for call in stale.select_related("agent")[:BATCH]:
                with _skipping_on_failure(call.id):
                    rejudge(call, tool, actor=SWEEP)


def for_each(calls: QuerySet[Call], act: Callable[[Call], object], *, wait: bool = True) -> int:
    """Act on a batch of calls, each if it still fits the query once locked. Gives how many."""
    done = 0
    for call_id in calls.order_by("id").values_list("id", flat=True)[:BATCH]:
        with _skipping_on_failure(call_id), locked(call_id, wait=wait) as call:
            if calls.filter(id=call_id).exists():
                act(call)
            done += 1
    return done


@contextmanager
def _skipping_on_failure(call_id: UUID) -> Iterator[None]:
    """One damaged call must not hold up the rest. An outage ends the round."""
    try:
        yield
    except Call.DoesNotExist:
        pass
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("The sweep could not handle call %s.", call_id)
