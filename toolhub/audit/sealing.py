"""Sealing events under signed checkpoints. Safe in many processes at once.

The database is not trusted: only events with a true tag are sealed, and only onto a checkpoint that
we signed and that is no older than the one we last saw.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from toolhub.audit import events, keys, merkle, witness
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.signatures import CHECKPOINT, BrokenRecord, Signed, Signer
from toolhub.tools import jsontext

BATCH = 1000
"""The most events that one checkpoint adds, which bounds how long a write lock is held."""

WRONG_KEY = (
    "the last checkpoint is not signed with this process's key. Either the record was tampered "
    "with, or TOOLHUB_SIGNING_KEY (or signing.key in TOOLHUB_HOME) is not the newest key"
)


@dataclass
class Head:
    """The end of the sealed record, checked, and ready to be added to."""

    checkpoint: Signed | None
    signer: Signer
    tree: merkle.Tree


def seal() -> int:
    """Seal the events that have been committed so far. Gives how many. Raises `BrokenRecord`."""
    total = 0
    while True:
        sealed = seal_batch()
        total += sealed or 0
        if sealed is not None and sealed < BATCH:
            return total


def seal_batch() -> int | None:
    """Add one checkpoint if events wait. Gives how many, or None if another process was first."""
    head = checked_head()
    waiting = list(_waiting())
    if not waiting:
        return 0
    rows = [(pk, head.tree.size + 1, head.tree.add(event_hash)) for pk, event_hash in waiting]
    signed = sign_next(head)
    try:
        with transaction.atomic():
            store(signed)  # First: of two sealers, only one can take this number.
            _place(rows)
    except IntegrityError:
        if latest() == head.checkpoint:
            raise BrokenRecord("an event has a position that no checkpoint gave it") from None
        return None
    return len(rows)


def latest() -> Signed | None:
    row = Checkpoint.objects.order_by("-number").values_list("body", "signature").first()
    return Signed(*row) if row else None


def lag_seconds() -> float:
    """How long the oldest unsealed event has waited: 0 when all are sealed."""
    oldest: datetime | None = unsealed().order_by("id").values_list("at", flat=True).first()
    return max((timezone.now() - oldest).total_seconds(), 0) if oldest else 0


def unsealed() -> QuerySet[Event]:
    return Event.objects.filter(position=None)


def checked_head() -> Head:
    seen = witness.seen()
    last = latest()
    witness.check(seen, last)
    if last is None:
        return Head(None, keys.current(), merkle.Tree())
    signer = keys.holding(last.says["key"])
    if signer is None:
        if latest() != last:  # The key was rotated just now.
            return checked_head()
        raise BrokenRecord(WRONG_KEY)
    tree = tree_at(last)
    transaction.on_commit(partial(witness.note, last))
    return Head(last, signer, tree)


def sign_next(head: Head, **more: str) -> Signed:
    before = head.checkpoint
    body = jsontext.canonical(
        {
            "format": CHECKPOINT,
            "number": before.says["number"] + 1 if before else 1,
            "previous": before.hash if before else "",
            "size": head.tree.size,
            "root": head.tree.root,
            "at": events.timestamp(timezone.now()),
            "key": head.signer.public_key,
            **more,
        }
    )
    return Signed(body, head.signer.sign(body))


def store(signed: Signed) -> None:
    says = signed.says
    Checkpoint.objects.create(
        number=says["number"], is_handover="next_key" in says, **signed.as_json()
    )
    transaction.on_commit(partial(witness.note, signed))


def tree_at(checkpoint: Signed) -> merkle.Tree:
    if not checkpoint.is_signed:
        raise BrokenRecord(f"checkpoint {checkpoint.says['number']} does not match its signature")
    size = checkpoint.says["size"]
    peaks = merkle.peaks(size)
    kept = Event.objects.filter(position__in=peaks).order_by("position")
    try:
        nodes = [bytes.fromhex(node) for node in kept.values_list("node", flat=True)]
    except (ValueError, TypeError):
        nodes = []
    tree = merkle.Tree(size, nodes)
    is_whole = [len(node) for node in nodes] == [32] * len(peaks)
    if not is_whole or tree.root != checkpoint.says["root"]:
        raise BrokenRecord(f"the events do not match checkpoint {checkpoint.says['number']}")
    return tree


def _waiting() -> Iterator[tuple[int, str]]:
    """A batch of unsealed events. Forged ones are passed over, for verification to name."""
    rows = rest = unsealed().order_by("id").values_list("id", "hash", "tag")
    room = BATCH
    while room:
        page = list(rest[:room])
        genuine = [(pk, hashed) for pk, hashed, tag in page if tag == keys.tag_of(str(hashed))]
        yield from genuine
        if len(page) < room:
            return
        room -= len(genuine)
        rest = rows.filter(id__gt=page[-1][0])


def _place(rows: list[tuple[int, int, str]]) -> None:
    """One statement: `bulk_update` builds a CASE that is far slower."""
    values = ",".join(["(%s,%s,%s)"] * len(rows))
    with connection.cursor() as cursor:
        cursor.execute(
            'UPDATE audit_event SET "position" = placed.column2, node = placed.column3 '
            f"FROM (VALUES {values}) AS placed WHERE audit_event.id = placed.column1",
            [value for row in rows for value in row],
        )
