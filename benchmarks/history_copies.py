"""Model calls made by the real actions, and copies of them with their own values and hashes."""

import json
import random
import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from types import SimpleNamespace

from django.db import connection, transaction

from agents.models import Agent, Person
from approvals import deciding
from benchmarks.history_tools import AGENT, CUSTOMER, FIRST, ORDER, SECOND, STORIES, CallPage
from toolhub.audit import events
from toolhub.audit.actors import SWEEP
from toolhub.audit.models import Event
from toolhub.calls import crypto
from toolhub.calls.actions import attempts, batches, cancellation, submission
from toolhub.calls.models import Batch, BatchEntry, Call, Decision, Kind, Payload
from toolhub.calls.review import frozen_arguments
from toolhub.calls.search import tokenizer
from toolhub.calls.status import Status
from toolhub.calls.transitions import locked, transition
from toolhub.worker import runner

CALLS_AN_ORDER = 3
REASON = f"Demo data: {CUSTOMER} asked about {ORDER}."
CONTEXT = {"conversation_id": f"chat-{ORDER}", "channel": "support"}

_WORKER = attempts.WorkerIdentity(uuid.UUID(int=1), "demo-worker")
_COMMENTS = {"approve": "", "second": "Checked against the invoice.", "reject": "Refunded before."}


def order_id(number):
    """The order that the call of this number is about."""
    return f"ORD-{number // CALLS_AN_ORDER + 1:08}"


@dataclass
class Model:
    story: CallPage
    call: Call
    events: list[Event]
    rows: dict
    """The values of its rows as the database takes them, by table."""


def make_model(story):
    """Play a story for real, keep what it wrote, and take it back."""
    with transaction.atomic():
        call = _submit(story)
        for step in story.steps:
            _take_step(call, step)
        call = Call.objects.select_related("agent").get(id=call.id)
        chain = list(Event.objects.filter(chain=call.chain).order_by("seq"))
        instances = {
            Batch: Batch.objects.filter(id=call.batch_id),
            BatchEntry: BatchEntry.objects.filter(call=call),
            Call: [call],
            Payload: call.stored,
            Decision: call.votes,
            Event: chain,
        }
        rows = {table: list(map(_values, some)) for table, some in instances.items()}
        transaction.set_rollback(True)
    return Model(story, call, chain, rows)


def _submit(story):
    agent = Agent.objects.get(name=AGENT)
    if not story.is_batched:
        request = submission.Request(story.tool, story.arguments, REASON, CONTEXT)
        return submission.submit(agent, request)[0]
    item = batches.Item("call_1", story.tool, story.arguments)
    request = batches.BatchRequest([item], "", REASON, CONTEXT)
    return batches.submit_batch(agent, request, key=None)[0].calls.get()


def _take_step(call, step):
    if step in _COMMENTS:
        by = Person.objects.get(name=SECOND if step == "second" else FIRST)
        word = "reject" if step == "reject" else "approve"
        deciding.decide(call.id, word, digest=call.digest, by=by, comment=_COMMENTS[step])
    elif step == "run":
        runner.run(call.id, _WORKER)
    elif step == "cancel":
        cancellation.cancel(call.id, actor=call.agent.actor)
    elif step == "expire":
        with locked(call.id) as held:
            transition(held, to=Status.EXPIRED, actor=SWEEP)
    else:
        attempts.claim(call.id, _WORKER)
        with locked(call.id) as held:
            attempts.give_up(held, "its lease lapsed", actor=SWEEP)


def _values(instance):
    fields = [field for field in instance._meta.concrete_fields if not field.auto_created]
    return {
        field.column: field.get_db_prep_save(getattr(instance, field.attname), connection)
        for field in fields
    }


def _stored(moment):
    return moment.isoformat(" ")[:-6]


def _id_at(moment, chance):
    head = int(moment.timestamp() * 1000) << 16 | 0x7000 | chance.getrandbits(12)
    return uuid.UUID(int=head << 64 | 1 << 63 | chance.getrandbits(62))


@dataclass
class Copier:
    """Makes the rows of any range of calls, without the database, and so in any process."""

    models: list[Model]
    agents: list[Agent]
    reviewers: list[Person]
    start: datetime
    step: timedelta

    def rows(self, numbers):
        """Tuples by table, in the order of `columns`."""
        chance, rows = random.Random(numbers.start), defaultdict(list)
        weights = list(accumulate(story.weight for story in STORIES))
        for number in numbers:
            [model] = chance.choices(self.models, cum_weights=weights)
            for table, values in _Copy(self, model, number, chance).rows():
                rows[table].append(tuple(values.values()))
        return rows

    def columns(self, table):
        return next(list(row) for model in self.models for row in model.rows[table])


class _Copy:
    def __init__(self, copier, model, number, chance):
        self.model, self.chance, self.number = model, chance, number
        # A few agents make most of the calls.
        self.agent = copier.agents[int(len(copier.agents) * chance.random() ** 3)]
        self.reviewers = dict(zip((FIRST, SECOND), chance.sample(copier.reviewers, 2), strict=True))
        self.times = self._times(copier.start + copier.step * (number + chance.random()))
        self.id, self.salt = _id_at(self.times[0], chance), chance.randbytes(16).hex()
        self.batch = _id_at(self.times[0], chance) if model.story.is_batched else None
        self.chain, self.order = f"call:{self.id}", order_id(number)
        self.customer = f"customer.{chance.randrange(200_000):08}@example.com"
        self.arguments = json.loads(self._own(model.call.payload(Kind.ARGUMENTS).text))
        tool = {"tool": model.call.tool, "definition": model.call.definition}
        self.digest = frozen_arguments._digest_of(
            SimpleNamespace(id=self.id, agent=self.agent, salt=self.salt, **tool),
            SimpleNamespace(shown=self.arguments, frozen=self.arguments, withheld=[]),
            {key: self._own(value) for key, value in CONTEXT.items()},
        )

    def _own(self, text):
        return text.replace(ORDER, self.order).replace(CUSTOMER, self.customer)

    def _times(self, first):
        """People take about a minute, and machines a moment."""
        times = [first]
        for event in self.model.events[1:]:
            is_slow = event.actor.startswith("person:") or event.kind in ("expired", "cancelled")
            seconds = self.chance.lognormvariate(4 if is_slow else -2.5, 1)
            times.append(times[-1] + timedelta(seconds=min(seconds, 900)))
        return times

    def rows(self):
        payloads = list(self._payloads())
        chain = list(self._events(payloads))
        if self.batch:
            yield from self._batch()
        yield Call, self._call(head=chain[-1]["hash"])
        yield from ((Payload, row) for row in payloads)
        yield from ((Event, row) for row in chain)
        for vote, row in zip(self.model.call.votes, self.model.rows[Decision], strict=True):
            own = {"call_id": self.id.hex, "reviewer_id": self.reviewers[vote.reviewer.name].id}
            at = _stored(self.times[vote.seq - 1])
            yield Decision, row | own | {"digest": self.digest, "created_at": at}

    def _payloads(self):
        for row in self.model.rows[Payload]:
            if row["kind"] == Kind.ENCRYPTED:
                text = f'"{crypto.encrypt({"submitted": self.arguments}, owner=self.chain)}"'
            else:
                text = self._own(row["text"])
            terms = row["terms"] and (
                row["terms"] if text == row["text"] else tokenizer.indexed(text)
            )
            yield row | {"call_id": self.id.hex, "text": text, "size": len(text), "terms": terms}

    def _events(self, payloads):
        actors = {f"person:{name}": person.actor for name, person in self.reviewers.items()}
        actors[f"agent:{AGENT}"] = self.agent.actor
        previous, times = "", self._columns_of_time()
        for event, row, at in zip(
            self.model.events, self.model.rows[Event], self.times, strict=True
        ):
            hashes = {
                one["kind"]: crypto.salted_hash(self.salt, one["kind"], one["text"])
                for one in payloads
                if one["seq"] == event.seq
            }
            data = event.data | {"digest": self.digest, "payloads": hashes}
            data |= {name: events.timestamp(times[name]) for name in times if data.get(name)}
            if "batch" in data:
                data["batch"] = str(self.batch)
            actor = actors.get(event.actor, event.actor)
            new = events.build(
                self.chain, event.seq, previous, event.kind, actor=actor, data=data, at=at
            )
            previous = new.hash
            yield {column: getattr(new, column) for column in row} | {"at": _stored(at)}

    def _columns_of_time(self):
        at = {event.kind: at for event, at in zip(self.model.events, self.times, strict=True)}
        first, day = self.times[0], timedelta(days=1)
        return {
            **dict.fromkeys(("created_at", "held_at", "due_at"), first),
            **dict.fromkeys(("finished_at", "cancel_requested_at", "lease_until"), self.times[-1]),
            "started_at": at.get("started"),
            "expires_at": self.times[-1] if "expired" in at else first + day,
        }

    def _call(self, head):
        call, [row], times = self.model.call, self.model.rows[Call], self._columns_of_time()
        return (
            row
            | {name: _stored(moment) for name, moment in times.items() if getattr(call, name)}
            | {"id": self.id.hex, "agent_id": self.agent.id, "salt": self.salt, "head": head}
            | {"digest": self.digest, "frozen_digest": self.digest}
            | {"batch_id": self.batch and self.batch.hex}
            | {"fingerprint": self.chance.randbytes(32).hex()}
        )

    def _batch(self):
        [batch], [entry] = self.model.rows[Batch], self.model.rows[BatchEntry]
        own = {"id": self.batch.hex, "agent_id": self.agent.id}
        run = uuid.UUID(int=self.number // 100 + 1).hex
        yield Batch, batch | own | {"run_id": run, "created_at": _stored(self.times[0])}
        yield BatchEntry, entry | {"batch_id": self.batch.hex, "call_id": self.id.hex}
