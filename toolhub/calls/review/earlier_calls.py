"""Answer the questions of rules about an agent's earlier calls, from what is stored.

A fact's call is sought among the agent's last few, and then through the search index, which has the
words of every call's arguments. A new rule or a backtest can therefore use any past call.
"""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from toolhub.calls.crypto import conversation_hash
from toolhub.calls.models import Call, Kind, Payload, RunBy
from toolhub.calls.models.calls import first_id_at
from toolhub.calls.models.installation import definition_of
from toolhub.calls.review import staleness
from toolhub.calls.review.verdicts import Watched
from toolhub.calls.search import search_index, tokenizer
from toolhub.calls.status import Status
from toolhub.database import statements
from toolhub.database.statements import Select
from toolhub.policy.cel.budget import Budget
from toolhub.policy.cel.earlier_values import Deferred, from_json
from toolhub.policy.cel.operators import equal
from toolhub.policy.durations import spell
from toolhub.policy.errors import AwaitsSettling, EvaluationError
from toolhub.policy.rules import Fact
from toolhub.policy.variables import ERASED, NO_CONVERSATION, Found
from toolhub.tools import content, jsontext
from toolhub.tools.masking import MASK

MOST_EARLIER = 1000
MOST_ARGUMENT_CHARACTERS = 8 * 1024**2
"""This is how much of the arguments in `earlier` the conditions of one call may read."""
MOST_SOUGHT_CHARACTERS = 4000
MOST_SCANNED = 10_000
"""Where the search index is no help, a fact is sought among this many of the agent's calls."""

_MOST_HITS = 100
_MOST_TERMS = 8
_FIRST_PAGE, _PAGE = 10, 200
# A call's id tells when it was submitted, and it may have waited for approval since.
_MAY_WAIT = timedelta(days=1)
_LAST_ID = UUID(int=2**128 - 1)


def _latest(call: Any, kind: Kind) -> QuerySet[Any]:
    return Payload.objects.filter(call=call, kind=kind).order_by("-seq").values_list("text")[:1]


_arguments = Select(lambda call: _latest(call, Kind.ARGUMENTS))


@Select
def _result(call: UUID, before: UUID) -> QuerySet[Any]:
    """Read a call's result, and whether the same call was made again later and then erased."""
    erased = Call.objects.filter(erased_at__isnull=False, id__gt=call, id__lt=before)
    again = erased.filter(fingerprint=OuterRef("fingerprint"), attempt__gt=0)
    result = Subquery(_latest(OuterRef("id"), Kind.RESULT))
    columns = "version", "result_truncated", "settled", result, Exists(again)
    return Call.objects.filter(id=call).values_list(*columns)


@Select
def _conversation(conversation: str, before: UUID) -> QuerySet[Any]:
    calls = Call.objects.filter(conversation=conversation, id__lt=before).order_by("-id")
    columns = "id", "tool", "status", "needs_approval", "started_at", "finished_at"
    return calls.values_list(*columns)[: MOST_EARLIER + 1]


@dataclass
class EarlierCalls:
    """The calls before one call, as a `toolhub.policy.variables.History`.

    A call that was submitted earlier gets the facts that it had then. If one has gone stale since,
    it is marked so. With `past`, all is as it stood at that time.
    """

    call: UUID
    agent: int
    run_by: str
    context: dict[str, Any]
    at: datetime
    """When the call was, or is being, submitted."""
    is_new: bool = False
    past: staleness.Past | None = None
    known_stale: Collection[Watched] = ()
    in_batch: Callable[[], list[dict[str, Any]]] = list
    """This returns the calls that precede a new one in its batch, which are not stored yet."""
    _characters_read: int = field(default=0, init=False)

    @property
    def _before(self) -> UUID:
        return _LAST_ID if self.is_new else first_id_at(self.at + timedelta(milliseconds=1))

    def find(self, fact: Fact, arguments: dict[str, Any]) -> Found:
        if len(text := jsontext.dumps(arguments)) > MOST_SOUGHT_CHARACTERS:
            raise EvaluationError("is missing, as its arguments are too long to look for")
        if MASK in text:
            raise EvaluationError("is missing, as a secret cannot be compared")
        source, values = self._source(fact, arguments)
        result = _result_of(source, self._before)
        if (str(source), tuple(arguments)) in self.known_stale:
            return Found(result, str(source), is_stale=True)
        then = (self.at, self.past) if self.past else None
        reason = staleness.why_stale(source, values, judged=self.call, then=then)
        if reason and (self.is_new or self.past):
            error = AwaitsSettling if reason == staleness.UNSETTLED else EvaluationError
            raise error(f"is stale, as {reason}")
        return Found(result, str(source), is_stale=bool(reason))

    def _source(self, fact: Fact, wanted: dict[str, Any]) -> tuple[UUID, list[Any]]:
        """Return the latest call that fits the fact, and its values of the fact's arguments."""
        for call_id, text in self._candidates(fact, wanted):
            stored = _loaded(text)
            if isinstance(stored, dict) and all(
                name in stored and _is_same(value, stored[name]) for name, value in wanted.items()
            ):
                return UUID(str(call_id)), [stored[name] for name in wanted]
        same = f" for that {' and '.join(wanted)}" if wanted else ""
        raise EvaluationError(
            f"is missing, as this agent has no result of {' or '.join(fact.tools)}{same} "
            f"from the last {spell(fact.max_age)}"
        )

    def _candidates(self, fact: Fact, wanted: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
        """Yield calls as `_read` does, newest first, among which is any that fits."""
        low = first_id_at(self.at - fact.max_age - _MAY_WAIT)

        def page_before(high: UUID, size: int) -> list[tuple[Any, ...]]:
            where = "agent_id = %s AND status = 'succeeded' AND id >= %s AND id < %s"
            return self._read(fact, where, [self.agent, low, high], size, is_prepared=True)

        # Most often the agent has only just made the call.
        yield from (page := page_before(self._before, _FIRST_PAGE))
        if len(page) < _FIRST_PAGE:
            return
        if terms := _terms(wanted):
            hits = search_index.call_ids(
                terms, low, UUID(str(page[-1][0])), _MOST_HITS, is_prepared=True
            )
            if len(hits) < _MOST_HITS:
                where, is_short = f"id IN ({statements.places(hits)})", len(hits) <= _FIRST_PAGE
                if hits:
                    yield from self._read(fact, where, hits, len(hits), is_prepared=is_short)
                return
        # The values have no words, or very many calls have those words.
        for scanned in range(_FIRST_PAGE, MOST_SCANNED, _PAGE):
            size = min(_PAGE, MOST_SCANNED - scanned)
            yield from (page := page_before(UUID(str(page[-1][0])), size))
            if len(page) < size:
                return
        raise EvaluationError(
            f"is missing, as it is not among this agent's last {MOST_SCANNED:,} results"
        )

    def _read(
        self, fact: Fact, where: str, values: list[Any], most: int, *, is_prepared: bool
    ) -> list[tuple[Any, ...]]:
        """Return the ids of the newest calls, each with its arguments if all else about it fits."""
        fits = "agent_id = %s AND status = 'succeeded' AND finished_at >= %s"
        fits += f" AND tool IN ({statements.places(fact.tools)})"
        tested = [self.agent, self.at - fact.max_age, *fact.tools]
        if self.run_by != RunBy.CALLER:
            fits += f" AND run_by <> '{RunBy.CALLER}'"
        if not self.is_new:
            fits += " AND finished_at <= %s"
            tested.append(self.at)
        # Arguments that are cut here cannot be parsed. The search index ends at the same place.
        arguments = f"substr({staleness.ARGUMENTS}, 1, {tokenizer.INDEXED_CHARACTERS})"
        return statements.fetch(
            f"SELECT id, CASE WHEN {fits} THEN {arguments} END FROM calls_call AS c "
            f"WHERE {where} ORDER BY id DESC LIMIT {most}",
            [*tested, *values],
            is_prepared=is_prepared,
        )

    def conversation(self) -> list[dict[str, Any]]:
        if not (conversation := conversation_hash(self.agent, self.context)):
            raise EvaluationError(NO_CONVERSATION)
        rows = _conversation(conversation, _LAST_ID if self.is_new else self.call)
        calls = [self._as_earlier(*row) for row in reversed(rows)] + self.in_batch()
        if len(calls) > MOST_EARLIER:
            raise EvaluationError(f"the conversation has more than {MOST_EARLIER:,} earlier calls")
        return calls

    def _as_earlier(
        self,
        call_id: UUID,
        tool: str,
        status: str,
        needs_approval: bool,
        started_at: datetime | None,
        finished_at: datetime | None,
    ) -> dict[str, Any]:
        if self.past and not (finished_at and finished_at <= self.at):
            waiting = Status.PENDING if needs_approval else Status.QUEUED
            status = (Status.RUNNING if started_at and started_at <= self.at else waiting).value
        arguments = Deferred(partial(self._read_arguments, call_id))
        return {"tool": tool, "arguments": arguments, "status": status}

    def _read_arguments(self, call_id: UUID) -> Any:
        if self._characters_read > MOST_ARGUMENT_CHARACTERS:
            raise EvaluationError("the arguments of the earlier calls are too large to read")
        text = _text_of_arguments(call_id)
        self._characters_read += len(text)
        if (arguments := _loaded(text)) is None:
            raise EvaluationError(ERASED)
        return arguments


def has_gone_stale(watched: Watched, *, judged: UUID) -> bool:
    """Return whether a fact that a verdict used is now stale, or has been erased."""
    source, names = UUID(watched[0]), watched[1]
    stored = _loaded(_text_of_arguments(source))
    if not isinstance(stored, dict):
        return True
    return bool(staleness.why_stale(source, [stored.get(name) for name in names], judged=judged))


def _text_of_arguments(call_id: UUID) -> str:
    return "".join(text for (text,) in _arguments(call_id))


def _loaded(text: str | None) -> Any:
    """Return a payload's value, or None if it is erased or damaged."""
    try:
        return json.loads(text or "null")
    except (ValueError, RecursionError):
        return None


def _is_same(wanted: Any, stored: Any) -> bool:
    if isinstance(wanted, str) and isinstance(stored, str):
        return wanted == stored  # As ids, "1.10" and "1.1" differ.
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(wanted) == len(stored) and all(map(_is_same, wanted, stored))
    if isinstance(wanted, dict) and isinstance(stored, dict):
        same_keys = wanted.keys() == stored.keys()
        return same_keys and all(_is_same(wanted[key], stored[key]) for key in wanted)
    return equal(from_json(wanted), from_json(stored), Budget())


def _terms(wanted: dict[str, Any]) -> list[str]:
    """Return terms of the search index that any arguments with these values have."""
    values = staleness.scalars_in(wanted, with_keys=False)
    texts = [str(one) for one in values if type(one) in (str, int)]
    return [term for phrase in tokenizer.sought(" ".join(texts)) for term in phrase][:_MOST_TERMS]


def _result_of(source: UUID, before: UUID) -> Any:
    [(version, is_cut, is_settled, text, was_erased_since)] = _result(source, before)
    if is_cut:
        raise EvaluationError("is missing, as its result was too large and has been cut")
    result = _loaded(text)
    if is_settled or was_erased_since or (result is None and text != "null"):
        raise EvaluationError("is missing, as its result was lost or erased")
    if not (blocks := content.of_result(result, definition_of(version).origin)):
        return result
    structured = blocks.get("structuredContent")
    # The MCP SDK wraps a tool's text in an object, as structured content must be one.
    is_text = isinstance(structured, dict) and isinstance(structured.get("result"), str)
    if structured is None or (is_text and len(structured) == 1):
        return content.as_text(blocks)
    return structured
