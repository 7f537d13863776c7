"""Keep the newest checkpoint that this machine has seen in a file, outside the database.

Without it, someone could delete the last checkpoints and some of their events, and have the rest
sealed again. It also shows that an older copy of the database has been restored.
"""

import json
import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings
from django.db import connection

from toolhub.audit import events, keys
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.signatures import BrokenRecord, Signed
from toolhub.database.statements import Select

logger = logging.getLogger(__name__)

LOSS_ACCEPTED = "loss_accepted"
ROLLBACK_FOUND = "rollback_found"
_MOST_BYTES = 8 * 1024  # A checkpoint has under 1 KiB.

installation_names: list[Callable[[], str]] = []
"""A higher app adds the name that an installation keeps when its database is copied."""

_numbered = Select(lambda n: Checkpoint.objects.filter(number=n).values_list("body", "signature"))
_remembered: dict[Path, Signed] = {}
_unwritable: set[Path] = set()


def seen() -> list[Signed]:
    """Return the kept checkpoints. Call it before reading the database, which may be growing."""
    found: list[Signed] = []
    for path in (*_paths(is_trusted=True), *_paths(is_trusted=False)):
        for one in _remembered.get(path), _read(path):
            if one and one not in found:
                found.append(one)
    return found


def newest() -> Signed | None:
    return max(seen(), key=lambda one: one.says["at"], default=None)


def note(checkpoint: Signed, *, is_trusted: bool = True) -> None:
    """Remember a checkpoint that has been committed, and whose signature has been checked.

    A worker may lack the signing key, and then cannot tell whose signature that is. What it sees
    is kept apart, so that a forged checkpoint never takes the place of one that a server saw.
    """
    for path in _paths(is_trusted=is_trusted):
        _keep(checkpoint, path)


def _read(path: Path) -> Signed | None:
    try:
        file = os.open(path, os.O_RDONLY)  # A file object would double each claim's system calls.
        try:
            return _parsed(os.read(file, _MOST_BYTES))
        finally:
            os.close(file)
    except OSError:
        return None


@lru_cache(maxsize=8)
def _parsed(text: bytes) -> Signed | None:
    """Parse a kept checkpoint. The result is cached, as a worker asks before every call."""
    with suppress(ValueError, TypeError, BrokenRecord):
        kept = Signed(**json.loads(text))
        return kept if kept.is_signed else None
    return None


def _keep(checkpoint: Signed, path: Path) -> None:
    if _remembered.get(path) == checkpoint:
        return
    _remembered[path] = checkpoint
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(json.dumps(checkpoint.as_json()), encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        if path not in _unwritable:
            logger.warning("The last checkpoint cannot be kept in %s: %s.", path, error.strerror)
        _unwritable.add(path)


def lost(checkpoints: list[Signed], last: Signed | None) -> Signed | None:
    """Return one of these that a record ending at `last` lacks, unless its loss was accepted."""
    for one in checkpoints:
        # The signed numbers are used, as a row's own could be raised to pass it off as the last.
        is_passed = last is not None and last.says["number"] > one.says["number"]
        is_present = one == last or (is_passed and is_stored(one))
        if not is_present and one.says["at"] > _time_of_last(LOSS_ACCEPTED):
            return one
    return None


def is_unrecorded(gone: Signed) -> bool:
    """Return whether the rollback in which this checkpoint was lost is not yet on the record."""
    return bool(gone.says["at"] > _time_of_last(LOSS_ACCEPTED, ROLLBACK_FOUND))


def unnoticed_loss() -> Signed | None:
    """Return a checkpoint whose loss shows a rollback that has not been dealt with, if any."""
    return next((one for one in seen() if not is_stored(one) and is_unrecorded(one)), None)


def awaits_acceptance() -> bool:
    """Return whether a rollback has been found, and no operator has accepted the loss since."""
    return _time_of_last(ROLLBACK_FOUND) > _time_of_last(LOSS_ACCEPTED)


def check(checkpoints: list[Signed], last: Signed | None) -> None:
    if gone := lost(checkpoints, last):
        raise BrokenRecord(
            f"checkpoint {gone.says['number']}, which this machine saw at {gone.says['at']}, is "
            "gone or replaced. If you restored a backup, run `toolhub audit accept-loss`"
        )


def is_stored(one: Signed) -> bool:
    number = one.says["number"]  # A forged one may not fit the column.
    return abs(number) < 2**63 and _numbered(number) == [(one.body, one.signature)]


def _time_of_last(*kinds: str) -> str:
    rows = Event.objects.filter(chain=events.CONFIGURATION, kind__in=kinds)
    bodies = [json.loads(one.body) for one in rows if events.is_genuine(one)]
    return max((body["at"] for body in bodies if body["kind"] in kinds), default="")


def _paths(*, is_trusted: bool) -> list[Path]:
    """Return the witness's files, named apart on PostgreSQL, where installations may share a home.

    The installation's name follows a dump into another database. The database's name is used too,
    because nobody can change that one by writing to a table.
    """
    if connection.vendor == "sqlite":
        names = [""]
    else:
        names = [connection.settings_dict["NAME"], *(name() for name in installation_names)]
    return [_path(settings.HOME, settings.SECRET_KEY, name, is_trusted) for name in names]


@cache
def _path(home: Path, secret: str, name: str, is_trusted: bool) -> Path:
    mark = name and f"-{keys.derive(secret, f'witness {name}').hex()[:12]}"
    return Path(home, f"last-checkpoint{mark}{'' if is_trusted else '-worker'}.json")
