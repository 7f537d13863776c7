"""Taking a run's turn in a worker's pool process: claiming it, asking, and storing the reply."""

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

from agents.runs import changes
from agents.runs.exchange import Failure, Question, Reply
from agents.runs.models import Kind, Passage, Run, RunStatus, Step
from agents.runs.secrets import secrets_in
from toolhub.audit.actors import Actor
from toolhub.calls import catalogue, policies
from toolhub.calls.attempts import WorkerIdentity, lease_end
from toolhub.calls.models import Registration
from toolhub.calls.previewing import or_die_after
from toolhub.tools import eventloop, jsontext
from toolhub.tools.agent import BuiltInAgent

logger = logging.getLogger(__name__)

PAUSES = (2, 8)
"""Seconds before the second and the third try of a turn. There is no fourth."""
LONGEST_PAUSE = 300
LONGEST_ERROR = 2000
HEARTBEAT_SECONDS = 1
_SECONDS_TO_LOAD = 60
_UNUSABLE = {
    "length": ("AnswerCut", "The answer was cut off at the model's limit of tokens."),
    "content_filter": ("ContentFilter", "The provider's content filter stopped the answer."),
    "error": ("ModelError", "The provider stopped the answer with an error."),
}


def take(run_id: UUID, worker: WorkerIdentity, concurrency: int) -> None:
    """Take the run's turn, if it is owed one and this worker has room."""
    try:
        claimed = _claim(run_id, worker, concurrency)
    except Run.DoesNotExist:
        return
    if claimed is None:
        return
    run, built_in, passages = claimed
    with or_die_after(built_in.timeout + _SECONDS_TO_LOAD):
        outcome = _while_held(run, _ask(built_in, _question(run, built_in, passages)))
    if outcome:
        _keep(run, outcome, worker.actor)
    waiting = Run.objects.filter(step=Step.ASK, status=RunStatus.QUEUED, tries=0)
    for one in waiting.filter(built_in__in=catalogue.agents()).order_by("changed_at")[:1]:
        changes.dispatch(one)  # It may have been turned away for want of room.


def _claim(
    run_id: UUID, worker: WorkerIdentity, concurrency: int
) -> tuple[Run, BuiltInAgent, list[Passage]] | None:
    with changes.locked(run_id) as run:
        built_in = catalogue.agents().get(run.built_in)
        is_resting = run.tries and not run.dispatches  # The sweep ends the pause before a retry.
        if run.status != RunStatus.QUEUED or is_resting or built_in is None:
            return None
        if changes.fail_if_disabled(run, actor=worker.actor):
            return None
        # Slow models may hold half of a worker's processes, and never those that calls need.
        policies.take_turns()
        asking = Run.objects.filter(step=Step.ASK, status=RunStatus.RUNNING, worker_id=worker.id)
        if asking.filter(due_at__gt=timezone.now()).count() >= max(concurrency // 2, 1):
            return None
        changes.record(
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
        # On a thread, because importing takes seconds in which the lease must be renewed.
        asking = await asyncio.to_thread(importlib.import_module, "agents.runs.asking")
        model = await asyncio.to_thread(asking.model_of, built_in)
        async with asyncio.timeout(built_in.timeout):
            outcome: Reply | Failure = await asking.ask(model, question)
    except TimeoutError:
        late = f"The model did not answer within {built_in.timeout:g} s."
        return Failure("Timeout", late, may_pass=True)
    except Exception as error:
        return Failure(type(error).__name__, str(error))
    return outcome


def _while_held(run: Run, work: Coroutine[Any, Any, Reply | Failure]) -> Reply | Failure | None:
    """Do the work while renewing the lease. None if the run is cancelled or taken over."""

    async def start() -> asyncio.Task[Reply | Failure]:
        return asyncio.create_task(work)

    async def drop() -> None:
        task.cancel()
        await asyncio.wait([task])

    task: asyncio.Task[Reply | Failure] = eventloop.run(start())
    beat = min(HEARTBEAT_SECONDS, settings.LEASE_SECONDS / 4)
    while not eventloop.run(asyncio.wait([task], timeout=beat))[0]:
        try:
            if not _held(run).update(due_at=lease_end()):
                eventloop.run(drop())
                return None
        except (OperationalError, InterfaceError):
            connection.close()
    return task.result()


def _held(run: Run) -> QuerySet[Run]:
    """The run, for as long as this try of this turn is the one that is awaited."""
    return Run.objects.filter(
        id=run.id, status=RunStatus.RUNNING, step=Step.ASK, turns=run.turns, tries=run.tries
    )


def _keep(claimed: Run, outcome: Reply | Failure, actor: Actor) -> None:
    """Keep trying through an outage: this is the only copy of a reply that was paid for."""
    while True:
        try:
            return _record(claimed, outcome, actor)
        except (OperationalError, InterfaceError) as error:
            logger.warning("The turn of run %s waits for the database: %s", claimed.id, error)
            connection.close()
            time.sleep(1)


def _record(claimed: Run, outcome: Reply | Failure, actor: Actor) -> None:
    with changes.locked(claimed.id) as run:
        if isinstance(outcome, Failure):
            if _held(claimed).exists():
                give_up(run, outcome, actor=actor)
        elif (run.step, run.turns) == (Step.ASK, claimed.turns):  # However late, if it is first.
            _store(run, outcome, actor)


def give_up(run: Run, failure: Failure, *, actor: Actor) -> None:
    """A try of a `locked` run's turn has failed. Have another made, if that could help."""
    logger.warning("Run %s could not ask its model: %s.", run.id, failure.type)
    if failure.may_pass and run.tries <= len(PAUSES):
        pause = min(max(PAUSES[run.tries - 1], failure.retry_after), LONGEST_PAUSE)
        changes.postpone(run, timedelta(seconds=pause), failure.type[:100], actor=actor)
    else:
        message = jsontext.storable(failure.message[:LONGEST_ERROR])
        changes.fail(run, failure.type[:100], message, actor=actor)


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
    changes.record(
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
    if not reply.calls:
        error_type, error = _UNUSABLE.get(reply.finish_reason, ("", ""))
        status = RunStatus.FAILED if error else RunStatus.SUCCEEDED
        changes.end(run, status, actor=actor, output=reply.text, error_type=error_type, error=error)
