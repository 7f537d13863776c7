"""Take a run's turn in a worker's pool process: claim it, ask the model, store the reply."""

import asyncio
import importlib
import logging
import time
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.models import QuerySet
from django.utils import timezone

from agents.runs import transitions
from agents.runs.messages import Failure, Question, Reply
from agents.runs.models import Kind, Passage, Run, RunStatus, Step
from agents.runs.secrets import secrets_in
from toolhub.audit import witness
from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.actions.attempts import WorkerIdentity, lease_end
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Registration
from toolhub.tools import jsontext
from toolhub.tools.agent import BuiltInAgent
from toolhub.tools.running import event_loop
from toolhub.worker.interruption import or_die_after

logger = logging.getLogger(__name__)

RETRY_DELAYS = (2, 8)
"""These are the seconds before the second and the third try of a turn. There is no fourth."""
LONGEST_RETRY_DELAY = 300
LONGEST_ERROR = 2000
HEARTBEAT_SECONDS = 1
_SECONDS_TO_LOAD = 60
_UNUSABLE = {
    "length": ("AnswerCut", "The answer was cut off at the model's limit of tokens."),
    "content_filter": ("ContentFilter", "The model or its provider refused to give the answer."),
    "error": ("ModelError", "The provider stopped the answer before the model had finished it."),
}


def take(run_id: UUID, worker: WorkerIdentity, concurrency: int) -> None:
    """Take the run's turn, if one is queued and this worker has room."""
    try:
        claimed = _claim(run_id, worker, concurrency)
    except Run.DoesNotExist:
        return
    if claimed is None:
        return
    run, built_in, passages = claimed
    with or_die_after(built_in.timeout + _SECONDS_TO_LOAD):
        outcome = _while_leased(run, _ask(built_in, _question(run, built_in, passages)))
    if outcome:
        _record_despite_outages(run, outcome, worker.actor)
    waiting = Run.objects.filter(step=Step.ASK, status=RunStatus.QUEUED, tries=0)
    for one in waiting.filter(built_in__in=catalogue.agents()).order_by("changed_at")[:1]:
        transitions.dispatch(one)  # It may have been turned away for want of room.


def _claim(
    run_id: UUID, worker: WorkerIdentity, concurrency: int
) -> tuple[Run, BuiltInAgent, list[Passage]] | None:
    with transitions.locked(run_id) as run:
        built_in = catalogue.agents().get(run.built_in)
        is_resting = run.tries and not run.dispatches  # The sweep ends the delay before a retry.
        if run.status != RunStatus.QUEUED or is_resting or built_in is None:
            return None
        if witness.unnoticed_loss() or transitions.fail_if_disabled(run, actor=worker.actor):
            return None
        # Slow models may occupy only half of a worker's processes, so that calls can still run.
        policies.lock_installation()
        asking = Run.objects.filter(step=Step.ASK, status=RunStatus.RUNNING, worker_id=worker.id)
        if asking.filter(due_at__gt=timezone.now()).count() >= max(concurrency // 2, 1):
            return None
        transitions.record(
            run,
            "asking",
            actor=worker.actor,
            status=RunStatus.RUNNING,
            worker_id=worker.id,
            due_at=lease_end(),
            tries=run.tries + 1,
        )
        passages = run.passages.filter(kind__in=[Kind.REQUEST, Kind.MESSAGE, Kind.ANSWERS])
        return run, built_in, list(passages)


def _question(run: Run, built_in: BuiltInAgent, passages: list[Passage]) -> Question:
    said = {(one.kind, one.turn): one.value for one in passages}
    request = said[Kind.REQUEST, 0]
    turns = [(said[Kind.MESSAGE, n], said[Kind.ANSWERS, n]) for n in range(1, run.turns + 1)]
    tools = [
        one.definition
        for one in Registration.objects.filter(is_enabled=True).order_by("name")
        if built_in.may_use(one.name) and run.agent.may_call(one.name) and one.definition
    ]
    return Question(request["instructions"], request["input"], turns, tools)


async def _ask(built_in: BuiltInAgent, question: Question) -> Reply | Failure:
    try:
        # Importing takes seconds in which the lease must be renewed, so it happens on a thread.
        asking = await asyncio.to_thread(importlib.import_module, "agents.runs.model_requests")
        model = await asyncio.to_thread(asking.model_of, built_in)
        async with asyncio.timeout(built_in.timeout):
            outcome: Reply | Failure = await asking.ask(model, question)
    except TimeoutError:
        late = f"The model did not answer within {built_in.timeout:g} s."
        return Failure("Timeout", late, is_transient=True)
    except Exception as error:
        return Failure(type(error).__name__, str(error))
    return outcome


def _while_leased(run: Run, work: Coroutine[Any, Any, Reply | Failure]) -> Reply | Failure | None:
    """Do the work while renewing the lease. Return None if the run is cancelled or taken over."""

    async def start() -> asyncio.Task[Reply | Failure]:
        return asyncio.create_task(work)

    async def drop() -> None:
        task.cancel()
        await asyncio.wait([task])

    task: asyncio.Task[Reply | Failure] = event_loop.run(start())
    beat = min(HEARTBEAT_SECONDS, settings.LEASE_SECONDS / 4)
    while not event_loop.run(asyncio.wait([task], timeout=beat))[0]:
        try:
            if not _leased(run).update(due_at=lease_end()):
                event_loop.run(drop())
                return None
        except (OperationalError, InterfaceError):
            connection.close()
    return task.result()


def _leased(run: Run) -> QuerySet[Run]:
    """Select the run only while this try of this turn still has the lease."""
    return Run.objects.filter(
        id=run.id, status=RunStatus.RUNNING, step=Step.ASK, turns=run.turns, tries=run.tries
    )


def _record_despite_outages(claimed: Run, outcome: Reply | Failure, actor: Actor) -> None:
    """Store the outcome, retrying through an outage: it is the only copy of a paid reply."""
    while True:
        try:
            return _record(claimed, outcome, actor)
        except (OperationalError, InterfaceError) as error:
            logger.warning("The turn of run %s waits for the database: %s", claimed.id, error)
            connection.close()
            time.sleep(1)


def _record(claimed: Run, outcome: Reply | Failure, actor: Actor) -> None:
    with transitions.locked(claimed.id) as run:
        if isinstance(outcome, Failure):
            if _leased(claimed).exists():
                retry_or_fail(run, outcome, actor=actor)
        elif (run.step, run.turns) == (Step.ASK, claimed.turns):  # However late, if it is first.
            _store(run, outcome, actor)


def retry_or_fail(run: Run, failure: Failure, *, actor: Actor) -> None:
    """Retry a `locked` run's failed turn later if that could help, or else fail the run."""
    logger.warning("Run %s could not ask its model: %s.", run.id, failure.type)
    if failure.is_transient and run.tries <= len(RETRY_DELAYS):
        delay = min(max(RETRY_DELAYS[run.tries - 1], failure.retry_after), LONGEST_RETRY_DELAY)
        transitions.postpone(run, timedelta(seconds=delay), failure.type[:100], actor=actor)
    else:
        message = jsontext.storable(failure.message[:LONGEST_ERROR])
        transitions.fail(run, failure.type[:100], message, actor=actor)


def _store(run: Run, reply: Reply, actor: Actor) -> None:
    found = [secrets_in(call) for call in reply.calls]
    said = dict(vars(reply))
    passages = {
        Kind.MESSAGE: said.pop("message"),
        Kind.REPLY: {**said, "may_show": [secrets is None for secrets in found]},
    }
    if secrets := [secret for some in found for secret in some or []]:
        known = run.read(Kind.SECRETS) or []
        passages[Kind.SECRETS] = sorted({*known, *jsontext.storable(secrets)})
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    transitions.record(
        run,
        "replied",
        actor=actor,
        passages=passages,
        data={"model": reply.model, "calls": len(reply.calls), **usage},
        status=RunStatus.RUNNING,
        step=Step.SUBMIT,
        due_at=timezone.now(),
        turns=run.turns + 1,
        error_type="",
        **{name: getattr(run, name) + count for name, count in usage.items()},
    )
    error_type, error = _error_in(reply)
    if error or not reply.calls:
        status = RunStatus.FAILED if error else RunStatus.SUCCEEDED
        transitions.end(
            run, status, actor=actor, output=reply.text, error_type=error_type, error=error
        )


def _error_in(reply: Reply) -> tuple[str, str]:
    """Return the type and message of the error with which this reply ends its run, if any."""
    if reply.calls and reply.finish_reason == "length":
        return "", ""  # The call that was cut is refused, and the model may write it again.
    if reply.finish_reason in _UNUSABLE:
        return _UNUSABLE[reply.finish_reason]
    if not (reply.calls or reply.text.strip()):
        return "EmptyAnswer", "The model replied with neither text nor a call."
    return "", ""
