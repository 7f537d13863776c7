"""Find and do the work on calls that is overdue, such as expiring them or sending them again.

No message prompts this work, or the message was lost. Many processes can sweep at once.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from toolhub.audit import witness
from toolhub.audit.actors import SWEEP, Actor
from toolhub.broker.wakeups import dispatch
from toolhub.calls import locks, policies
from toolhub.calls.actions import attempts
from toolhub.calls.damaged_payloads import is_undecodable
from toolhub.calls.deployment import catalogue
from toolhub.calls.deployment.workers import behaviours_with_a_worker, has_an_idle_process
from toolhub.calls.models import Call, Registration, RunBy
from toolhub.calls.models.installation import definition_of
from toolhub.calls.review import judging
from toolhub.calls.review.rejudging import rejudge
from toolhub.calls.status import UNFINISHED, WAITING, Status
from toolhub.calls.transitions import (
    FIRST_REDISPATCH,
    default_expiry,
    locked,
    owed_to_workers,
    record,
    transition,
)
from toolhub.database import statements
from toolhub.tools.tool import Tool

logger = logging.getLogger(__name__)

BATCH = 200
MOST_REDISPATCHED = 40  # In one round. Behind a long backlog, most such messages are duplicates.
LONGEST_REDISPATCH = timedelta(seconds=15)
RENEWAL_SECONDS = 3  # After an outage, workers get this long to renew their leases.
SHORTEST_STALL_SECONDS = 2
LONGEST_JOB_SECONDS = 1  # One job gets this much processor time in one round.

_outage_seen_at = float("-inf")
_pulse_at = float("inf")


def pulse() -> None:
    """Note that the sweep's thread, which other jobs share, is not stuck."""
    global _pulse_at
    _notice_stall()
    _pulse_at = time.monotonic()


def _notice_stall() -> None:
    """Treat a long gap between pulses as an outage, since a frozen database raises no error."""
    global _outage_seen_at
    if time.monotonic() - _pulse_at > max(settings.LEASE_SECONDS / 2, SHORTEST_STALL_SECONDS):
        _outage_seen_at = time.monotonic()


class _Due:
    """A query for the calls that are due for one job. Finding that there are none is quick."""

    def __init__(self, at: Callable[[datetime], QuerySet[Call]]) -> None:
        self.at = at
        # Without an order, PostgreSQL may hope to come across one early in the table.
        self.any_at = statements.Select(
            lambda now: at(now).order_by("status").values_list("status")[:1]
        )

    def each(self, act: Callable[[Call], object]) -> None:
        """Act on each call that is due. A locked one is skipped, as the next round will find it."""
        if self.any_at(now := timezone.now()):
            for_each(self.at(now), act, wait=False)


def _of_disabled_or_removed(_: datetime) -> QuerySet[Call]:
    is_removed = Q(version=None, other_versions=[])
    removed = Registration.objects.filter(is_removed | Q(is_enabled=False)).values("name")
    return Call.objects.filter(
        Q(tool__in=removed) | Q(agent__is_active=False), status=Status.QUEUED
    )


def _behind(policy: int) -> QuerySet[Call]:
    is_behind = Q(checked_policy__lt=policy) | ~Q(checked_team=F("agent__team"))
    return Call.objects.filter(is_behind, status__in=WAITING)


def _waiting_for_workers() -> QuerySet[Call]:
    return Call.objects.filter(status__in=WAITING, run_by=RunBy.TOOLHUB)


_any_behind = statements.Select(
    lambda policy: _behind(policy).order_by("status").values_list("status")[:1]
)
_waiting_versions = statements.Select(
    lambda: _waiting_for_workers().values_list("tool", "version").annotate(Count("id"))
)
_unfinished = _Due(lambda _: Call.objects.filter(status__in=UNFINISHED))
_to_escalate = _Due(lambda now: Call.objects.filter(status=Status.PENDING, escalates_at__lte=now))
_to_expire = _Due(lambda now: Call.objects.filter(status__in=WAITING, expires_at__lte=now))
_lease_expired = _Due(lambda now: Call.objects.filter(status=Status.RUNNING, lease_until__lte=now))
_slot_expired = _Due(lambda now: Call.objects.filter(held_until__lte=now))
_grant_expired = _Due(
    lambda now: Call.objects.filter(status=Status.QUEUED, grant__expires_at__lte=now)
)
_unrunnable = _Due(_of_disabled_or_removed)
_to_dispatch = _Due(lambda now: owed_to_workers().filter(due_at__lte=now))


def sweep() -> None:
    """Do one bounded round of each job."""
    global _outage_seen_at
    jobs = (
        follow_policy,
        expire,
        follow_grants,
        escalate,
        recover_lost_calls,
        free_slots,
        deny_unrunnable,
        redispatch,
    )
    try:
        # After a rollback, a call that expired here would be said not to have run.
        if _unfinished.any_at(timezone.now()) and not witness.unnoticed_loss():
            for job in jobs:
                job()
    except (OperationalError, InterfaceError):
        _outage_seen_at = time.monotonic()
        raise


def follow_policy(actor: Actor = SWEEP) -> int:
    """Bring waiting calls under the policy in force and their agents' teams. Return how many."""
    current = policies.in_force(witness.newest())
    if current.is_rolled_back:
        return 0  # A call that was denied here would be said not to have run.
    if not _any_behind(current.number):
        return 0
    behind = _behind(current.number)
    return for_each(
        behind, lambda call: judging.catch_up(call, current, actor=actor), wait=actor != SWEEP
    )


def follow_grants() -> None:
    """Send queued calls back to review when their grant expires, even if no worker looks."""
    _grant_expired.each(lambda call: judging.reconsider(call, "approval_lapsed", actor=SWEEP))


def escalate() -> None:
    _to_escalate.each(lambda call: judging.escalate(call, actor=SWEEP))


def expire() -> None:
    _to_expire.each(lambda call: transition(call, to=Status.EXPIRED, actor=SWEEP))


def recover_lost_calls() -> None:
    """Give up on the running calls whose lease has expired, unless an outage may be the cause."""

    def give_up(call: Call) -> None:
        _notice_stall()
        if time.monotonic() - _outage_seen_at >= RENEWAL_SECONDS:
            attempts.give_up(call, "its lease lapsed", actor=SWEEP, may_be_running=True)

    _lease_expired.each(give_up)


def free_slots() -> None:
    """Release the slots of lost attempts whose timeout has passed."""
    _slot_expired.each(locks.release)


def deny_unrunnable() -> None:
    """Deny queued calls whose tool or agent is gone or disabled, as no worker may look at them."""
    seen = witness.newest()
    _unrunnable.each(lambda call: attempts.recheck(call, policies.in_force(seen), actor=SWEEP))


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
        seen, sent, taken = [], 0, cache(locks.taken)
        for call in due.select_for_update(skip_locked=True).order_by("due_at")[:BATCH]:
            if sent == MOST_REDISPATCHED:
                break
            seen.append(call)
            call.dispatches += 1
            call.due_at = now + min(FIRST_REDISPATCH * call.dispatches, LONGEST_REDISPATCH)
            if not call.awaits_preview:
                if locks.is_behind_a_stage(call):
                    continue
                if not call.expires_at:
                    record(call, "turn_came", actor=SWEEP, expires_at=default_expiry())
            if call.definition.behaviour in runnable and not locks.reason_to_wait(call, taken):
                dispatch(call)
                sent += 1
        for call in seen:
            statements.write(statements.update(call, ["dispatches", "due_at"]))


def follow_tools() -> None:
    """Register this server's tools, and judge again the calls whose version has been retired.

    This runs tools' hooks, which may be slow, so it is kept apart from `sweep`.
    """
    catalogue.register()
    for name, version, _ in _waiting_versions():
        tool = catalogue.offered().get(name)
        if tool is None or tool.definition.digest == version:
            continue
        calls = _waiting_for_workers().filter(tool=name, version=version).select_related("agent")
        theirs, own = definition_of(version).behaviour, tool.definition.behaviour
        in_force = catalogue.registration_of(name).behaviours
        if theirs not in in_force and in_force[:1] == [own]:
            _rejudge_each(calls, tool)
        elif _workers_have_moved_on(in_force, theirs, own):
            # These have no approvals to lose, and need not wait for the last old server to stop.
            _rejudge_each(calls.filter(needs_approval=False), tool)


def _workers_have_moved_on(in_force: list[str], older: str, newer: str) -> bool:
    """Return whether `newer` came into force after `older`, and workers have only `newer`."""
    if older not in in_force or newer not in in_force[in_force.index(older) + 1 :]:
        return False
    loaded = behaviours_with_a_worker()
    return newer in loaded and older not in loaded


def _rejudge_each(calls: QuerySet[Call], tool: Tool) -> None:
    if witness.unnoticed_loss():
        return  # After a rollback, a call that was denied here would be said not to have run.
    for call in calls[:BATCH]:
        with _skipping_on_failure(call.id):
            rejudge(call, tool, actor=SWEEP)


def for_each(calls: QuerySet[Call], act: Callable[[Call], object], *, wait: bool = True) -> int:
    """Act on each of some calls that still fits the query once locked, and return how many.

    Without `wait` it also stops early, so that costly rules cannot hold up the sweep's other jobs.
    """

    @judging.repeatable
    def act_on(call_id: UUID) -> None:
        with locked(call_id, wait=wait) as call:
            if calls.filter(id=call_id).exists():
                act(call)

    done, began = 0, time.thread_time()
    for call_id in calls.order_by("id").values_list("id", flat=True)[:BATCH]:
        with _skipping_on_failure(call_id):
            act_on(call_id)
            done += 1
        if not wait and time.thread_time() - began >= LONGEST_JOB_SECONDS:
            break
    return done


@contextmanager
def _skipping_on_failure(call_id: UUID) -> Iterator[None]:
    """Log a failure, so that one damaged call does not stop the rest. An outage ends the round."""
    try:
        yield
    except Call.DoesNotExist:
        pass
    except Exception as error:
        if isinstance(error, OperationalError | InterfaceError) and not is_undecodable(error):
            raise
        logger.exception("The sweep could not handle call %s.", call_id)
