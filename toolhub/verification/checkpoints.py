"""Check that the sealed events are those that the checkpoints were signed over."""

from collections.abc import Generator, Iterator
from typing import Any

from django.db.models import QuerySet

from toolhub.audit import keys, merkle, sealing, witness
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.signatures import BrokenRecord, Signed
from toolhub.audit.snapshot import plain_rows

_ROWS_AT_ONCE = 2000


def check_seals(held_key: str) -> Generator[int, None, None]:
    """Rebuild the tree, yielding counts of events as it goes.

    Each checkpoint has the hash of the one before, so our signature on the last covers them all.
    """
    tree, last, reported = merkle.Tree(), None, 0
    placed = _in_order(Event.objects.all(), "position", "hash", "node", "id")
    stored = _in_order(Checkpoint.objects.all(), "number", "body", "signature", "is_handover")
    for number, (stored_as, body, signature, is_handover) in enumerate(stored, start=1):
        if stored_as != number:
            raise BrokenRecord(f"checkpoint {number} is missing")
        one = Signed(body, signature)
        says = one.says
        if says["previous"] != (last.hash if last else "") or says["number"] != number:
            raise _blaming_unsigned(
                f"checkpoint {number} does not follow the one before it", last, one
            )
        while tree.size < says["size"]:
            _add(tree, next(placed, None), one)
        if tree.root != says["root"] or is_handover != ("next_key" in says):
            raise _blaming_unsigned(
                f"checkpoint {number} does not match the events that it sealed", one
            )
        last = one
        if tree.size - reported >= _ROWS_AT_ONCE:
            yield tree.size - reported
            reported = tree.size
    if last and last.says["key"] != held_key and not keys.holding(last.says["key"]):
        raise BrokenRecord(sealing.WRONG_KEY)
    if last and not last.is_signed:
        raise _blaming_unsigned("", last)
    sealed = Event.objects.filter(position__isnull=False)
    if sealed.count() != tree.size:
        stray = sealed.exclude(position__range=(1, tree.size)).order_by("position").first()
        raise BrokenRecord(f"{_name(stray)} has a position that no checkpoint gave it")
    yield tree.size - reported


def check_kept(kept: Signed) -> None:
    """Raise `BrokenRecord` unless the record still has a checkpoint that was kept elsewhere."""
    if witness.is_stored(kept):
        return
    number, size, at = (kept.says[name] for name in ("number", "size", "at"))
    theirs = f"checkpoint {number}, which sealed {size:,} events at {at}"
    if Checkpoint.objects.filter(number=number).exists():
        raise BrokenRecord(
            f"the record has another in place of {theirs}: "
            "it was rewritten or restored from an older copy, or is another installation's"
        )
    raise BrokenRecord(
        f"the record ends before {theirs}: its tail was cut off, or an older copy was restored"
    )


def _add(tree: merkle.Tree, row: tuple[Any, ...] | None, checkpoint: Signed) -> None:
    position, number = tree.size + 1, checkpoint.says["number"]
    if row is None or row[0] != position:
        raise _blaming_unsigned(
            f"the event at position {position}, sealed by checkpoint {number} at "
            f"{checkpoint.says['at']}, is missing",
            checkpoint,
        )
    if tree.add(row[1]) != row[2]:
        event = _name(Event.objects.filter(id=row[3]).first())
        raise BrokenRecord(f"{event} is not what checkpoint {number} sealed at position {position}")


def _blaming_unsigned(otherwise: str, *checkpoints: Signed | None) -> BrokenRecord:
    """Return an error that names a checkpoint with a bad signature, or else says `otherwise`."""
    for one in checkpoints:
        if one and not one.is_signed:
            return BrokenRecord(f"checkpoint {one.says['number']} does not match its signature")
    return BrokenRecord(otherwise)


def _name(event: Event | None) -> str:
    return f"{event.chain}: event {event.seq}" if event else "an event"


def _in_order(rows: QuerySet[Any], key: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    ordered, after = rows.order_by(key).values_list(key, *columns), 0
    while page := plain_rows(ordered.filter(**{f"{key}__gt": after})[:_ROWS_AT_ONCE]):
        yield from page
        after = page[-1][0]
