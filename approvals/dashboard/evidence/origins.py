"""Search an agent's earlier results for the ids and addresses of a call, within fixed limits."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils.functional import cached_property

from approvals.dashboard.evidence.identifiers import Identifier, Leaf, leaves_of
from toolhub.calls import damaged_payloads
from toolhub.calls.models import Call, Kind, Payload, RunBy
from toolhub.calls.models.calls import first_id_at
from toolhub.calls.search import search_index, tokenizer
from toolhub.calls.status import Status
from toolhub.tools import content
from toolhub.tools.errors import Path
from toolhub.tools.masking import Scrubber

LATEST = 100
MOST_CHARACTERS = 2 * 1024**2
INDEXED_PERIOD = timedelta(days=7)
MOST_INDEXED = 50
_HIDDEN = "not yours to see"
_UNREPORTED = "not reported"


@dataclass(frozen=True)
class Earlier:
    """An earlier call whose content has been loaded, as it may be shown beside a later one."""

    call: Call
    scrub: Scrubber

    @cached_property
    def result(self) -> Any:
        return self.scrub(content.as_data(self.call.read(Kind.RESULT), self.call.definition.origin))


@dataclass(frozen=True)
class Spot:
    earlier: Earlier
    path: Path | None = None
    """Where the result holds the value, if it does."""
    may_be_chance: bool = False


@dataclass(frozen=True)
class Trace:
    identifier: Identifier
    origin: Spot | None
    """The latest result that holds it, of a call that was not given it."""
    use: Spot | None
    """The latest call that was given it. Its result may only repeat it, and so is no origin."""

    @property
    def is_in_a_result(self) -> bool:
        return bool(self.origin or (self.use and self.use.path is not None))


class Search:
    """A search of the results that a call's agent had been given when it submitted that call.

    No content is read from a call outside `readable`.
    """

    def __init__(self, call: Call, readable: QuerySet[Call], scrub: Scrubber) -> None:
        self._call, self._readable, self._scrub = call, readable, scrub
        self._tried: set[UUID] = set()
        self._holding: list[tuple[Earlier, list[Leaf], list[Leaf]]] = []
        """Each likely call, with the likely leaves of its arguments and of its result."""
        self._room = MOST_CHARACTERS
        self.gaps: Counter[str] = Counter()
        """How many results could not be searched in full, for each reason."""
        self.has_older = False
        """Whether there are more results than the latest ones, which are all that is read."""
        self.covers_conversation = False

    def trace(self, identifiers: list[Identifier]) -> list[Trace]:
        """Trace each identifier, or none if the agent reports no results at all."""
        call, before = self._call, Call.objects.filter(id__lt=self._call.id).order_by("-id")
        if call.conversation:
            own, has_more = self._received(before.filter(conversation=call.conversation), LATEST)
            self._read(own, identifiers)
            self.covers_conversation = not (has_more or self.gaps)
        succeeded = before.filter(agent=call.agent_id, status=Status.SUCCEEDED)
        latest, self.has_older = self._received(succeeded, LATEST)
        self._read(latest, identifiers)
        if self._tried and self.gaps[_UNREPORTED] == len(self._tried):
            return []
        if self.has_older and (lost := [one for one in identifiers if not self._trace(one).origin]):
            self._read(self._indexed(lost), identifiers)
        traces = map(self._trace, identifiers)
        # To someone who may not read the results, every value would look as if it were made up.
        return [one for one in traces if one.is_in_a_result or not self.gaps[_HIDDEN]]

    def _received(self, calls: QuerySet[Call], most: int) -> tuple[list[UUID], bool]:
        """Return which of the first calls had given the agent a result, and whether more follow.

        That is tested here, as in the query it could make the database choose a slow index.
        """
        rows = list(calls.values_list("id", "agent", "status", "finished_at")[: most + 1])
        wanted, asked_at = (self._call.agent_id, Status.SUCCEEDED), self._call.created_at
        ids = [
            call_id
            for call_id, agent, status, finished_at in rows[:most]
            if (agent, status) == wanted and finished_at and finished_at <= asked_at
        ]
        return sorted(ids, reverse=True), len(rows) > most

    def _indexed(self, identifiers: list[Identifier]) -> list[UUID]:
        """Return older calls that may hold these. The index can find a value, not rule it out."""
        since, found = first_id_at(self._call.created_at - INDEXED_PERIOD), set()
        for one in identifiers:
            if terms := [term for phrase in tokenizer.sought(one.text) for term in phrase]:
                found.update(search_index.call_ids(terms, since, self._call.id, MOST_INDEXED))
        found -= self._tried
        # A count of hits that the reader may not see would tell them where the value is.
        return self._received(self._readable.filter(id__in=found), len(found))[0][:LATEST]

    def _read(self, ids: list[UUID], identifiers: list[Identifier]) -> None:
        """Load those of these calls whose text suggests that they hold one of the identifiers."""
        if not (ids := [one for one in ids if one not in self._tried]):
            return
        self._tried.update(ids)
        rows = Payload.objects.filter(
            call__in=self._searchable(ids), kind__in=(Kind.ARGUMENTS, Kind.RESULT)
        )
        likely = set()
        for call_id, text in rows.values_list("call", damaged_payloads.decoded(F("text"))):
            text = text.lower()
            if any(one.clue in text for one in identifiers):
                likely.add(call_id)
        if calls := list(Call.objects.filter(id__in=likely)):
            damaged_payloads.load(*calls)
        has_clue = re.compile("|".join(re.escape(one.clue) for one in identifiers)).search
        for call in calls:
            if call.damaged:
                self.gaps["damaged"] += 1
                continue
            earlier = Earlier(call, self._scrub)
            given, returned = (
                [leaf for leaf in leaves_of(value) if has_clue(leaf[1].lower())]
                for value in (call.read(Kind.ARGUMENTS), earlier.result)
            )
            self._holding.append((earlier, given, returned))
        conversation = self._call.conversation
        self._holding.sort(
            key=lambda one: (one[0].call.conversation == conversation, one[0].call.id), reverse=True
        )

    def _searchable(self, ids: list[UUID]) -> list[UUID]:
        """Return the calls that may be read and that there is room for, and count the gaps."""
        columns = "id", "erased_at", "result_truncated", "run_by"
        marks = {row[0]: row[1:] for row in self._readable.filter(id__in=ids).values_list(*columns)}
        sizes: dict[UUID, Counter[str]] = defaultdict(Counter)
        stored = Payload.objects.filter(call__in=list(marks)).values_list("call", "kind", "size")
        for call_id, kind, characters in stored:
            sizes[call_id][kind] += characters
        searchable = []
        for call_id in ids:
            if call_id not in marks:
                self.gaps[_HIDDEN] += 1
                continue
            (erased_at, is_cut, run_by), size = marks[call_id], sizes[call_id]
            if erased_at:
                self.gaps["erased"] += 1
            elif size.total() > self._room:
                self.gaps["too large"] += 1
            else:
                self._room -= size.total()
                searchable.append(call_id)
                if is_cut:
                    self.gaps["cut short"] += 1
                elif run_by == RunBy.CALLER and size[Kind.RESULT] <= len("null"):
                    self.gaps[_UNREPORTED] += 1
        return searchable

    def _trace(self, identifier: Identifier) -> Trace:
        origins, uses = [], []
        for earlier, *leaves in self._holding:
            given, returned = map(identifier.place_in, leaves)
            if given and (returned or not given[1]):
                uses.append(Spot(earlier, *returned or ()))
            elif returned:
                origins.append(Spot(earlier, *returned))
        origin = min(origins, key=lambda one: one.may_be_chance, default=None)
        use = min(uses, key=lambda one: (one.path is None, one.may_be_chance), default=None)
        return Trace(identifier, origin, use)
