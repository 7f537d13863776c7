"""Notice that an older copy of the database was put back without `toolhub restore`.

Such a copy lacks a checkpoint that this machine has seen. Every claim checks that for itself, so
no call starts in the moment before a server or a worker gets here.
"""

import logging
from contextlib import suppress

from django.db import connection, transaction
from django.utils import timezone

from toolhub.audit import events, operations, sealing, witness
from toolhub.audit.actors import SERVER, Actor
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls import policies
from toolhub.calls.actions import pause
from toolhub.calls.deployment.installation import NotReady
from toolhub.calls.models import Call
from toolhub.calls.status import UNFINISHED
from toolhub.server import after_restore

logger = logging.getLogger(__name__)

SECONDS = 1

_TRIGGER = "SELECT 1 FROM pg_trigger WHERE tgname = 'audit_event_no_change'"
_FOUND = (
    "The database is an older copy: it lacks checkpoint %s, which this machine saw at %s. Its "
    "calls may have run since, so everything is paused. Unfinished calls that are now unknown: %s. "
    "Runs cancelled: %s. Grants revoked: %s. If you restored it, redo later changes to keys, "
    "people, agents, tools and the policy, then run `toolhub audit accept-loss` and "
    "`toolhub resume`. If nobody did, someone has tampered with the database."
)


def check() -> None:
    """Pause, and end all unfinished work, if the database is an older copy."""
    if not witness.unnoticed_loss():
        return
    if _is_being_loaded():
        raise NotReady(
            "The database is an older copy, and lacks the triggers that a dump makes last. Wait "
            "for its restore to end. If it has ended, run `toolhub audit accept-loss`."
        )
    _recover(SERVER)


def watch() -> None:
    """Run `check` as a server's background job."""
    with suppress(NotReady):  # The sealer reports the loss, and no call starts meanwhile.
        check()


def watch_and_witness() -> None:
    """Run `watch` and update the witness, since a worker's machine may have no server to do so."""
    watch()
    seen, last = witness.seen(), sealing.latest()
    with suppress(BrokenRecord):
        # One that is dated ahead would outlast every acceptance of its loss.
        is_new = last and last not in seen and last.says["at"] <= events.timestamp(timezone.now())
        if last and is_new and last.is_signed and not witness.lost(seen, last):
            witness.note(last, is_trusted=False)


def accept(*, actor: Actor) -> None:
    """Accept the loss. If no server has noticed it yet, none would afterwards, so do that first."""
    _recover(actor)
    operations.accept_loss(actor=actor)


def _is_being_loaded() -> bool:
    """Return whether a dump is still being loaded, so that some calls may not be there yet."""
    if connection.vendor == "sqlite":
        return False
    with connection.cursor() as cursor:
        cursor.execute(_TRIGGER)
        return cursor.fetchone() is None


def _recover(actor: Actor) -> None:
    """Pause, and end unfinished work. An operator must rule out tampering and accept the loss."""
    if not witness.unnoticed_loss():
        return
    with transaction.atomic():
        unfinished = Call.objects.filter(status__in=UNFINISHED).order_by("id")
        list(unfinished.select_for_update(no_key=True).values_list("id"))
        policies.lock_installation()
        if not (gone := witness.unnoticed_loss()):  # Another process was first.
            return
        number, at = gone.says["number"], gone.says["at"]
        details = {"lost_checkpoint": number, "lost_size": gone.says["size"]}
        events.log(events.CONFIGURATION, witness.ROLLBACK_FOUND, actor=actor, **details)
        pause.set_paused(True, actor=actor)
        counts = after_restore.end_unfinished_work(actor=actor)
    logger.error(_FOUND, number, at, *counts)
