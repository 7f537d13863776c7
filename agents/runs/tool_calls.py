"""Submit the calls of a turn as one batch, and collect their outcomes."""

from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from agents.runs import transitions
from agents.runs.messages import Answer, ToolCall
from agents.runs.models import Kind, Run, RunStatus, Step
from agents.runs.secrets import scrubber_of
from toolhub.audit.actors import SERVER, Actor
from toolhub.audit.models import Event
from toolhub.calls import status
from toolhub.calls.actions import batches, duplicates
from toolhub.calls.actions.batches import BatchRequest, Item, Turn
from toolhub.calls.models import Batch, Call
from toolhub.calls.preloading import entries_of
from toolhub.calls.refusals import Refusal
from toolhub.tools.agent import BuiltInAgent
from toolhub.tools.errors import Fault, InvalidArguments

LONGEST_ANSWER = 100_000


class _Superseded(Exception):
    """The run was cancelled, or another server submitted this turn."""


def submit(run: Run, built_in: BuiltInAgent) -> None:
    """Submit the calls of the latest reply. The batch and the run's step commit together."""
    request, reply = run.read(Kind.REQUEST), run.read(Kind.REPLY, run.turns)
    if not (request and reply):
        return  # It has just been erased.

    def is_owed(now: Run) -> bool:
        return (now.step, now.turns) == (Step.SUBMIT, run.turns)

    def note(batch: Batch) -> None:
        with transitions.locked(run.id) as now:
            if not is_owed(now):
                raise _Superseded
            now.calls.add(*(one.call for one in batch.entries.select_related("call") if one.call))
            transitions.record(
                now,
                "submitted",
                actor=SERVER,
                passages={Kind.BATCH: str(batch.id)},
                data={"batch": str(batch.id)},
                status=RunStatus.PENDING,
                step=Step.COLLECT,
                due_at=None,
            )

    items = [_item(call, is_cut=False) for call in reply["calls"][:-1]]
    items.append(_item(reply["calls"][-1], is_cut=reply["finish_reason"] == "length"))
    reason, turn = scrubber_of(run)(request["reason"]), Turn(run.id, built_in.may_use, note)
    try:
        if run.agent.is_active:
            batch = BatchRequest(items, "", reason, request["context"], turn)
            batches.submit_batch(run.agent, batch, key=None)
            collect(run.id)
        else:
            with transitions.locked(run.id) as now:
                if is_owed(now):
                    transitions.fail_if_disabled(now, actor=SERVER)
    except _Superseded:
        pass
    except Refusal as refusal:
        answer = Answer(text=f"No call of this turn was run. {refusal}", is_error=True)
        with transitions.locked(run.id) as now:
            if is_owed(now):
                _answer_model(now, [answer] * len(items), actor=SERVER)


def _item(call: ToolCall, *, is_cut: bool) -> Item:
    problem = ""
    if is_cut:  # What is left may well be valid, and lack the argument that narrows it.
        problem = "they were cut off at the model's limit of tokens"
    elif len(call["arguments"].encode()) > settings.MAX_REQUEST_BYTES:
        problem = f"they exceed the size limit of {settings.MAX_REQUEST_BYTES:,} bytes"
    if problem:
        return Item(call["id"][:255], call["tool"], fault=InvalidArguments([Fault((), problem)]))
    return Item(call["id"][:255], call["tool"], duplicates.as_sent(call["arguments"]))


def answered() -> QuerySet[Run]:
    """Return the runs whose awaited calls have all ended."""
    unfinished = Call.objects.filter(runs=OuterRef("id"), status__in=status.UNFINISHED)
    return Run.objects.filter(~Exists(unfinished), step=Step.COLLECT)


def after_event(call: Call, event: Event) -> None:
    """Continue a run as soon as its last call ends, without waiting for the sweep."""

    def collect_runs() -> None:
        for run_id in answered().filter(calls=call.id).values_list("id", flat=True):
            collect(run_id)

    if call.batch_id and call.finished:
        # Before the commit, two calls that end together would each see the other running.
        transaction.on_commit(collect_runs, robust=True)


def collect(run_id: UUID) -> None:
    """If the turn's calls have ended, store the final answers that the model will be given."""
    with transitions.locked(run_id) as run:
        if answered().filter(id=run_id).exists():
            entries = entries_of(Batch.objects.get(id=run.read(Kind.BATCH, run.turns)))
            told = map(batches.answer_to, entries)
            answers = [Answer(text=_cut(text), is_error=is_error) for text, is_error in told]
            _answer_model(run, answers, actor=SERVER)


def _answer_model(run: Run, answers: list[Answer], *, actor: Actor) -> None:
    if run.turns < run.max_turns:
        transitions.queue(run, "answered", actor=actor, passages={Kind.ANSWERS: answers})
    else:
        transitions.record(run, "answered", actor=actor, passages={Kind.ANSWERS: answers})
        limit = f"The model was still calling tools at its limit (max_turns={run.max_turns})."
        transitions.fail(run, "MaxTurns", limit, actor=actor)


def _cut(text: str) -> str:
    if len(text) <= LONGEST_ANSWER:
        return text
    return f"{text[:LONGEST_ANSWER]}… [cut: the result has {len(text):,} characters]"
