"""Make a backup from one snapshot, while servers and workers go on."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.db import DatabaseError, transaction
from django.utils import timezone
from tqdm import tqdm

from toolhub import __version__, environment
from toolhub.audit import events, keys, sealing
from toolhub.audit.actors import Actor
from toolhub.audit.models import Checkpoint, Event
from toolhub.audit.signatures import BrokenRecord
from toolhub.audit.snapshot import snapshot
from toolhub.calls.deployment import installation
from toolhub.calls.models import Installation
from toolhub.calls.refusals import Refusal
from toolhub.ops.backups import archive, tables
from toolhub.ops.backups.archive import Header

logger = logging.getLogger("toolhub.server.backups.making")


def back_up(path: Path, *, with_keys: bool, actor: Actor) -> Header:
    """Write a backup. The database is not migrated first, so this works just before an upgrade."""
    if not installation.exists():
        raise Refusal(
            f"There is nothing to back up in {installation.place()}. "
            "Give this command the settings of `toolhub serve`."
        )
    is_migrated = installation.is_migrated()
    installation.compare_secret_key()
    with _new_file(path) as file:
        if is_migrated:
            _record_start(actor)
        with snapshot():
            header = _header(with_keys)
            with (
                closing(tables.dump(tables.models_after(header.migrations))) as entries,
                tqdm(entries, unit=" rows", unit_scale=True, leave=False, disable=None) as counted,
            ):
                archive.write(file, header, counted, settings.SECRET_KEY)
    return header


def _record_start(actor: Actor) -> None:
    """Record the backup before its snapshot, so that a stopped installation has no later event."""
    try:
        with transaction.atomic():
            events.log(events.CONFIGURATION, "backup_started", actor=actor)
    except DatabaseError as error:  # Full or read-only, which is when a backup is most wanted.
        logger.warning("This backup could not be put on the record: %s", error)


def _header(with_keys: bool) -> Header:
    public_key = None
    with suppress(BrokenRecord):  # A damaged record is still worth keeping.
        public_key = last.says["key"] if (last := sealing.latest()) else None
    is_generated = not environment.text("TOOLHUB_SECRET_KEY")
    return Header(
        release=__version__,
        made_at=events.timestamp(timezone.now()),
        installation=Installation.objects.values_list("name", flat=True).get().hex,
        migrations=tables.applied(),
        events=Event.objects.count(),
        checkpoints=Checkpoint.objects.count(),
        public_key=public_key,
        secret_key=settings.SECRET_KEY if with_keys and is_generated else None,
        signing_key=keys.kept_secret(public_key) if with_keys and public_key else None,
    )


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that only its owner can read, and that gets its name once it is whole."""
    try:
        if path.exists():
            raise Refusal(f"{path} already exists. Name a new file.")
        if path == Path("-"):
            raise Refusal("A backup is not written to standard output. Name a new file.")
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(0o600)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        keys.sync_folder(path.parent)
    except OSError as error:
        raise Refusal(f"{path} cannot be written: {error.strerror}.") from None
