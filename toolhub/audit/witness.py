"""The newest checkpoint that this machine has seen, kept where the database cannot reach it.

Without it, someone could delete the last checkpoints and some of their events, and have the rest
sealed again.
"""

import json
import logging
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings
from django.db import connection

from toolhub.audit import events, keys
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.signatures import BrokenRecord, Signed

logger = logging.getLogger(__name__)

LOSS_ACCEPTED = "loss_accepted"

_remembered: dict[Path, Signed] = {}
_unwritable: set[Path] = set()


def seen() -> list[Signed]:
    """Ask this before reading the database, which another process may be adding to."""
    path = _path()
    found = [_remembered[path]] if path in _remembered else []
    with suppress(OSError, ValueError, TypeError, BrokenRecord):
        kept = Signed(**json.loads(path.read_bytes()))
        if kept not in found and kept.is_signed:
            found.append(kept)
    return found


def note(checkpoint: Signed) -> None:
    """Remember a checkpoint that has been committed, and whose signature has been checked."""
    path = _path()
    if _remembered.get(path) == checkpoint:
        return
    _remembered[path] = checkpoint
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(json.dumps(checkpoint.as_json()))
            draft.replace(path)
    except OSError as error:
        if path not in _unwritable:
            logger.warning("The last checkpoint cannot be kept in %s: %s.", path, error.strerror)
        _unwritable.add(path)


def lost(checkpoints: list[Signed], last: Signed | None) -> Signed | None:
    """One of these that a record ending at `last` lacks, unless an operator has accepted that."""
    for one in checkpoints:
        # By the signed numbers: a row's own could be raised, to pass an old one for the last.
        is_passed = last is not None and last.says["number"] > one.says["number"]
        is_held = one == last or (is_passed and is_stored(one))
        if not is_held and one.says["at"] > _last_accepted():
            return one
    return None


def check(checkpoints: list[Signed], last: Signed | None) -> None:
    if gone := lost(checkpoints, last):
        raise BrokenRecord(
            f"checkpoint {gone.says['number']}, which this machine saw at {gone.says['at']}, is "
            "gone or replaced. If you restored a backup, run `toolhub audit accept-loss`"
        )


def is_stored(one: Signed) -> bool:
    return Checkpoint.objects.filter(number=one.says["number"], **one.as_json()).exists()


def _last_accepted() -> str:
    accepted = Event.objects.filter(chain=events.CONFIGURATION, kind=LOSS_ACCEPTED)
    bodies = [json.loads(one.body) for one in accepted if events.is_genuine(one)]
    return max((body["at"] for body in bodies if body["kind"] == LOSS_ACCEPTED), default="")


def _path() -> Path:
    """Installations on PostgreSQL may share a home, so there the name tells them apart."""
    name = "last-checkpoint"
    if connection.vendor != "sqlite":
        database = f"witness {connection.settings_dict['NAME']}"
        name += f"-{keys.derive(settings.SECRET_KEY, database).hex()[:12]}"
    return Path(settings.HOME, f"{name}.json")
