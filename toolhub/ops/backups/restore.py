"""Restore a backup into an empty installation.

The rows are loaded under the migrations that they were written under, and then migrated as in any
upgrade. That takes several transactions, so until the last the installation carries a mark in place
of its key's fingerprint. No other command works on it, and the same restore carries on. It is
paused from the first, for any process that was started just too early to see the mark.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import DataError, IntegrityError, connection, transaction
from django.utils import timezone
from tqdm import tqdm

from toolhub.audit import events, operations, sealing, witness
from toolhub.audit.actors import Actor
from toolhub.calls.deployment import installation
from toolhub.calls.models import Call, Installation, Server, Worker
from toolhub.calls.refusals import Refusal
from toolhub.calls.status import Status
from toolhub.ops.backups import archive, old_installation, tables
from toolhub.ops.backups.archive import Backup
from toolhub.ops.backups.keyring import Keyring
from toolhub.server import after_restore

_START_AFRESH = "Point TOOLHUB_HOME at a new folder, or TOOLHUB_DATABASE_URL at a new database."
_OTHER_PROCESSES = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND application_name = current_setting('application_name') AND backend_type = 'client backend'
"""


@dataclass
class Restored:
    keys_set_aside: list[Path]
    unknown_calls: int = 0
    cancelled_runs: int = 0
    revoked_grants: int = 0


def restore(backup: Backup, keyring: Keyring, *, move_from: Path | None, actor: Actor) -> Restored:
    header = backup.header
    if not tables.are_known(header.migrations):
        raise archive.too_new(backup.path, header.release)
    with ExitStack() as locks:
        locks.enter_context(_exclusive_use())
        name = _name_if_resuming(backup)
        if not name:
            _check_empty(backup)
        old = locks.enter_context(old_installation.locked(move_from)) if move_from else None
        if old:
            old.check(header, name)
        done = Restored(keyring.install())
        with installation.migrating():
            name = name or _load(backup)
            call_command(migrate.Command(), verbosity=0, skip_checks=True)
        if old:
            old.retire(name)
        _finish(backup, done, is_move=bool(old), actor=actor)
    return done


@contextmanager
def _exclusive_use() -> Iterator[None]:
    if connection.vendor == "sqlite":
        settings.HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        with installation.only_server(settings.HOME, f"Stop it. {_START_AFRESH}"):
            yield
        return
    if _is_in_use():
        raise Refusal(
            f"A server, worker or command is using {installation.place()}. Stop them all first."
        )
    yield


def _is_in_use() -> bool:
    if connection.is_pooled:  # type: ignore[attr-defined]
        # A pooler keeps sessions open after their clients have gone, so they show nothing.
        present = connection.introspection.table_names()
        kinds = [kind for kind in (Server, Worker) if kind._meta.db_table in present]
        return any(kind.objects.filter(alive_until__gt=timezone.now()).exists() for kind in kinds)
    with connection.cursor() as cursor:
        cursor.execute(_OTHER_PROCESSES)
        return bool(cursor.fetchone()[0])


def _restoring_mark(backup: Backup) -> str:
    return f"{installation.RESTORING}{backup.sha256[:32]}"


def _name_if_resuming(backup: Backup) -> uuid.UUID | None:
    """Return the installation's name, if an unfinished restore has loaded this same backup."""
    if not installation.exists():
        return None
    marked = Installation.objects.filter(key_fingerprint=_restoring_mark(backup))
    return marked.values_list("name", flat=True).first()


def _check_empty(backup: Backup) -> None:
    if not installation.exists():
        return
    if used := tables.not_empty():
        raise Refusal(
            f"A backup restores only into an empty installation, and {installation.place()} "
            f"is not empty (see its table {used[0]}). {_START_AFRESH}"
        )
    if any(one not in backup.header.migrations for one in tables.applied()):
        raise Refusal(
            f"The backup is from an earlier Toolhub ({backup.header.release}), so it needs a "
            f"database that has not been migrated. {_START_AFRESH}"
        )


def _load(backup: Backup) -> uuid.UUID:
    """Load the rows under a new name, which keeps them apart in Redis, and return that name."""
    name, migrations = uuid.uuid4(), backup.header.migrations
    tables.migrate_to(migrations)
    rows = tqdm(
        backup.entries(),
        total=backup.rows,
        unit=" rows",
        unit_scale=True,
        leave=False,
        disable=None,
    )
    try:
        with rows, connection.constraint_checks_disabled(), transaction.atomic():
            tables.load(tables.models_after(migrations), rows)
            Installation.objects.update(
                name=name, key_fingerprint=_restoring_mark(backup), is_paused=True
            )
    except (DataError, IntegrityError) as error:
        raise Refusal(f"Nothing was restored, as the database refuses a row: {error}") from None
    return name


@transaction.atomic
def _finish(backup: Backup, done: Restored, *, is_move: bool, actor: Actor) -> None:
    details = {"made_at": backup.header.made_at, "sha256": backup.sha256, "moved": is_move}
    events.log(events.CONFIGURATION, "backup_restored", actor=actor, **details)
    events.log(events.CONFIGURATION, "paused", actor=actor)
    if is_move:
        running = Call.objects.filter(status=Status.RUNNING)
        done.unknown_calls = after_restore.mark_unknown(running, actor=actor)
    else:
        counts = after_restore.end_unfinished_work(actor=actor)
        done.unknown_calls, done.cancelled_runs, done.revoked_grants = counts
    if not is_move or witness.lost(witness.seen(), sealing.latest()):
        operations.accept_loss(actor=actor)
    Installation.objects.update(key_fingerprint=installation.fingerprint())
