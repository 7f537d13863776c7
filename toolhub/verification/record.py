"""Check the whole record: every chain, every call against its events, and the checkpoints."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from uuid import UUID

from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from toolhub.audit import chains, events, keys, sealing, witness
from toolhub.audit.actors import Actor
from toolhub.audit.models import Chain, Event
from toolhub.audit.signatures import BrokenRecord, Signed
from toolhub.audit.snapshot import snapshot, streamed_rows
from toolhub.calls import hooks
from toolhub.calls.actions.batch_events import check_batches
from toolhub.calls.models import Call
from toolhub.verification import checkpoints
from toolhub.verification.calls import CALLS_AT_ONCE, check_calls
from toolhub.verification.configuration import (
    check_grants,
    check_policies,
    check_switches,
    check_tools,
)

VERIFIED = "verified"
FAILED = "verification_failed"

_EVENTS_AT_ONCE = 2000
_SHORT_CHAIN_EVENTS = 40
_SEALS_SHARE = 0.2  # Checking the checkpoints takes about this share of the time.
_CALL_CHAIN = re.compile("call:[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}")


@dataclass
class Findings:
    events: int = 0
    sealed: int = 0
    checkpoints: int = 0
    compared_with: list[int] = field(default_factory=list)  # Checkpoints kept elsewhere.
    first_break: str = ""


def verify(
    kept: Sequence[Signed] = (), findings: Findings | None = None
) -> Generator[int, None, None]:
    """Check the record as it is now, and against checkpoints `kept` elsewhere.

    Yields steps of progress that add up to the number of events. Raises `BrokenRecord`.
    """
    findings = findings or Findings()
    seen, held_key = witness.seen(), keys.current().public_key
    with snapshot():
        findings.events = Event.objects.count()
        reported, done = 0, 0.0
        try:
            for share, counts in [
                (1 - _SEALS_SHARE, _check_chains(findings.events)),
                (_SEALS_SHARE, checkpoints.check_seals(held_key)),
            ]:
                with closing(counts):
                    for count in counts:
                        done += count * share
                        yield int(done) - reported
                        reported = int(done)
        except (
            ValueError,
            TypeError,
            AttributeError,
            ValidationError,
            ObjectDoesNotExist,
        ) as error:
            raise BrokenRecord(
                f"a row holds a value that Toolhub never writes ({error})"
            ) from error
        for one in kept:
            checkpoints.check_kept(one)
        last = sealing.latest()
        witness.check(seen, last)
        if last:
            findings.sealed, findings.checkpoints = last.says["size"], last.says["number"]
    yield findings.events - reported


def examine(kept: Sequence[Signed], progress: Callable[[int, int], object]) -> Findings:
    """Run `verify` and return its findings. `progress` gets the events done, and their total."""
    findings, done = Findings(compared_with=[one.says["number"] for one in kept]), 0
    try:
        with closing(verify(kept, findings)) as steps:
            for step in steps:
                done += step
                progress(done, findings.events)
    except BrokenRecord as error:
        # It may quote the database, and goes to a terminal.
        findings.first_break = str(error)[:500].encode("unicode_escape").decode()
    return findings


def note(findings: Findings, *, actor: Actor) -> None:
    """Put the outcome of a verification on the record."""
    kind = FAILED if findings.first_break else VERIFIED
    with transaction.atomic():
        events.log(events.VERIFICATIONS, kind, actor=actor, **asdict(findings))


def _check_chains(total: int) -> Generator[int, None, None]:
    checked = 0
    for part in (_check_named_chains(), check_calls()):
        for count in part:
            checked += count
            yield count
    if checked != total:
        raise BrokenRecord(f"{_a_stray_chain()}: its events are there, but its own row is gone")
    own = check_policies, check_tools, check_switches, check_grants, check_batches
    for check in (*own, *hooks.verify):
        check()


def _check_named_chains() -> Iterator[int]:
    """Check the chains outside calls. Short ones are read many at once, and long ones streamed."""
    after, ordered = "", _named_chains().order_by("name").values_list("name", "length", "head")
    while page := list(ordered.filter(name__gt=after)[:CALLS_AT_ONCE]):
        after, ends = page[-1][0], {name: (length, head) for name, length, head in page}
        short = [name for name, (length, _) in ends.items() if length <= _SHORT_CHAIN_EVENTS]
        rows = chains.rows_of(short)
        for name in short:
            yield sum(1 for _ in chains.walk(name, rows[name], *ends.pop(name), keys.tag_of))
        for name, end in ends.items():
            long = Event.objects.filter(chain=name).order_by("seq").values_list(*chains.COLUMNS)
            with streamed_rows(long, _EVENTS_AT_ONCE) as stream:
                bodies = chains.walk(name, stream, *end, keys.tag_of)
                while count := sum(1 for _ in islice(bodies, _EVENTS_AT_ONCE)):
                    yield count


def _named_chains() -> QuerySet[Chain]:
    """Return the chains outside calls, so that no row here can stand in for a removed call."""
    return Chain.objects.exclude(name__startswith="call:")


def _a_stray_chain() -> str:
    named = _named_chains().filter(name=OuterRef("chain"))
    names = Event.objects.exclude(Exists(named)).order_by("chain").values_list("chain")
    with streamed_rows(names.distinct(), _EVENTS_AT_ONCE) as stream:
        while some := [name for (name,) in islice(stream, CALLS_AT_ONCE)]:
            ids = [UUID(name[5:]) for name in some if _CALL_CHAIN.fullmatch(name)]
            known = Call.objects.filter(id__in=ids).values_list("id", flat=True)
            if stray := set(some) - {f"call:{one}" for one in known}:
                return str(min(stray))
    return "a chain"
