"""Do the overdue work of runs that no message will prompt. Many processes may do so at once."""

import logging
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from agents.runs import actions, tool_calls, transitions, turns
from agents.runs.messages import Failure
from agents.runs.models import Run, RunStatus, Step
from toolhub.audit.actors import SWEEP
from toolhub.calls.actions.attempts import lease_end
from toolhub.calls.deployment import catalogue
from toolhub.calls.deployment.workers import behaviours_with_a_worker, has_an_idle_process
from toolhub.calls.sweep import BATCH, LONGEST_REDISPATCH
from toolhub.calls.transitions import FIRST_REDISPATCH
from toolhub.database.statements import Select
from toolhub.tools.agent import queue_of

logger = logging.getLogger(__name__)

_LOST = Failure("WorkerLost", "The worker was lost while it asked the model.", is_transient=True)

_any_under_way = Select(
    lambda: Run.objects.filter(step__gt=Step.NONE).order_by("step").values_list("step")[:1]
)


def sweep() -> None:
    """Do one bounded round of each job."""
    if not _any_under_way():
        return
    _for_each(_due(Step.STOP), lambda run_id: actions.stop_calls(run_id, actor=SWEEP))
    _for_each(tool_calls.answered(), tool_calls.collect)
    lost = _due(Step.ASK).filter(status=RunStatus.RUNNING)
    _for_each_locked(lost, lambda run: turns.retry_or_fail(run, _LOST, actor=SWEEP))
    expire()
    redispatch()


def submit_replies() -> None:
    """Submit the calls that models have asked for. A server does, as it does for any agent."""
    if not catalogue.agents():
        return
    due = _due(Step.SUBMIT).filter(built_in__in=catalogue.agents())

    def submit(run_id: UUID) -> None:
        if due.filter(id=run_id).update(due_at=lease_end()):
            run = Run.objects.select_related("agent").get(id=run_id)
            if run.step == Step.SUBMIT:
                tool_calls.submit(run, catalogue.agents()[run.built_in])

    _for_each(due, submit)


def expire() -> None:
    """End runs that nobody takes up, such as those of a built-in agent that has been removed."""
    since = timezone.now() - timedelta(seconds=settings.EXPIRY_SECONDS)
    stuck = Run.objects.filter(step__in=[Step.ASK, Step.SUBMIT], changed_at__lte=since)
    why = "It waited too long for a worker or a server that holds its built-in agent."
    _for_each_locked(
        stuck.exclude(step=Step.ASK, status=RunStatus.RUNNING),
        lambda run: transitions.fail(run, "Expired", why, actor=SWEEP),
    )


def redispatch() -> None:
    """Send queued turns to the workers again, less often the longer each has waited."""
    due = _due(Step.ASK).filter(status=RunStatus.QUEUED)
    if not (names := set(due.values_list("built_in", flat=True))) or not has_an_idle_process():
        return
    queues = behaviours_with_a_worker()

    def dispatch(run: Run) -> None:
        run.dispatches += 1
        run.due_at = timezone.now() + min(FIRST_REDISPATCH * run.dispatches, LONGEST_REDISPATCH)
        run.save(update_fields=["dispatches", "due_at"])
        transitions.dispatch(run)

    _for_each_locked(due.filter(built_in__in=[n for n in names if queue_of(n) in queues]), dispatch)


def _due(step: Step) -> QuerySet[Run]:
    return Run.objects.filter(step=step, due_at__lte=timezone.now())


def _for_each_locked(runs: QuerySet[Run], act: Callable[[Run], object]) -> None:
    """Act on each run that can be locked at once, and that still fits the query then."""

    def act_if_free(run_id: UUID) -> None:
        with transitions.locked(run_id, wait=False) as run:
            if runs.filter(id=run_id).exists():
                act(run)

    _for_each(runs, act_if_free)


def _for_each(runs: QuerySet[Run], act: Callable[[UUID], object]) -> None:
    """Act on each run. A damaged run does not stop the rest, but an outage ends the round."""
    for run_id in runs.order_by("changed_at").values_list("id", flat=True)[:BATCH]:
        try:
            act(run_id)
        except Run.DoesNotExist:
            pass
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            logger.exception("The sweep could not handle run %s.", run_id)
