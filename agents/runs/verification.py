"""Checking that each run still says what its events say."""

from collections import defaultdict
from itertools import islice
from typing import Any

from agents.runs.models import Passage, Run
from toolhub.audit.models import Chain, Event
from toolhub.audit.signatures import BrokenRecord

_AT_ONCE = 200


def check_runs() -> None:
    runs = Run.objects.select_related("agent").order_by("id").iterator()
    count = 0
    while some := list(islice(runs, _AT_ONCE)):
        events: dict[str, list[Event]] = defaultdict(list)
        for event in Event.objects.filter(chain__in=[run.chain for run in some]).order_by("seq"):
            events[event.chain].append(event)
        digests: dict[Any, dict[tuple[int, str], str]] = defaultdict(dict)
        for one in Passage.objects.filter(run__in=some).iterator(chunk_size=20):
            digests[one.run_id][one.turn, one.kind] = one.digest
        for run in some:
            _check(run, events[run.chain], digests[run.id])
        count += len(some)
    chains = Chain.objects.filter(name__startswith="run:")
    if chains.count() != count:
        kept = {f"run:{run_id}" for run_id in Run.objects.values_list("id", flat=True)}
        gone = min(set(chains.values_list("name", flat=True)) - kept)
        raise BrokenRecord(f"{gone}: its events are there, but its own row is gone")


def _check(run: Run, events: list[Event], digests: dict[tuple[int, str], str]) -> None:
    if not events:
        raise BrokenRecord(f"{run.chain}: it has no events")
    first, last = events[0], events[-1]
    is_erased = last.kind == "run_erased"
    written = {
        (event.data["turn"], kind): digest
        for event in events
        for kind, digest in event.data["passages"].items()
    }
    stored_and_said = {
        "agent": (str(run.agent.actor), first.actor),
        "built-in agent": (run.built_in, first.data["built_in"]),
        "status": (run.status, last.data["status"]),
        "count of turns": (run.turns, last.data["turn"]),
        "token use": (
            [run.input_tokens, run.output_tokens],
            [sum(e.data.get(n, 0) for e in events) for n in ("input_tokens", "output_tokens")],
        ),
        "erasure": (run.erased_at is not None, is_erased),
        "conversation": (digests, {} if is_erased else written),
    }
    for name, (stored, said) in stored_and_said.items():
        if stored != said:
            raise BrokenRecord(f"{run.chain}: its {name} is not what its events say")
