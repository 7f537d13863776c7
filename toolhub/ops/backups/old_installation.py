"""Check and retire the SQLite installation that `toolhub restore --move-from` replaces.

A backup can be restored twice, so it cannot show that its waiting calls have not run since. The old
database can: it is checked against the backup and then retired, which can happen only once. Its
waiting calls then need not become unknown.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from django.utils import timezone

from toolhub.calls.deployment.installation import MOVED, only_server
from toolhub.calls.refusals import Refusal
from toolhub.ops.backups.archive import Header


class OldInstallation:
    def __init__(self, home: Path, database: sqlite3.Connection) -> None:
        self._home, self._database = home, database

    def check(self, header: Header, successor: UUID | None) -> None:
        """Refuse unless it matches the backup. `successor` names a restore that is resuming."""
        name, mark = self._row("SELECT name, key_fingerprint FROM calls_installation")
        if name != header.installation:
            raise Refusal(f"The backup is not of the installation in {self._home}.")
        if mark.startswith(MOVED) and mark != f"{MOVED}{successor}":
            raise Refusal(
                f"The installation in {self._home} has been moved already, and its calls may have "
                "run there. Restore without --move-from."
            )
        now = str(timezone.now().replace(tzinfo=None))
        if worker := self._row("SELECT name FROM calls_worker WHERE alive_until > ?", now):
            raise Refusal(
                f"The worker {worker[0]} was using {self._home} just now. Stop it, and try again."
            )
        counts = "SELECT (SELECT count(*) FROM audit_event), count(*) FROM audit_checkpoint"
        if self._row(counts) != (header.events, header.checkpoints):
            raise Refusal(
                f"The installation in {self._home} has changed since the backup. "
                "Make a new backup now that it is stopped."
            )

    def retire(self, successor: UUID) -> None:
        """Mark it so that no process starts on it again, and pause any that was not noticed."""
        retiring = "UPDATE calls_installation SET key_fingerprint = ?, is_paused = TRUE"
        self._row(retiring, f"{MOVED}{successor}")
        self._row("COMMIT")

    def _row(self, statement: str, *parameters: str) -> Any:
        return self._database.execute(statement, parameters).fetchone()


@contextmanager
def locked(home: Path) -> Iterator[OldInstallation]:
    """Lock the old installation, so that no server can start there and nothing can write."""
    path = home / "toolhub.sqlite3"
    if not path.is_file():
        raise Refusal(f"{home} has no toolhub.sqlite3. Give --move-from the old TOOLHUB_HOME.")
    try:
        with (
            only_server(home, "Stop it, and make a new backup."),
            closing(sqlite3.connect(path, isolation_level=None)) as database,
        ):
            database.execute("PRAGMA synchronous=FULL")
            database.execute("BEGIN IMMEDIATE")
            yield OldInstallation(home, database)
    except sqlite3.Error as error:
        raise Refusal(f"{path} cannot be used: {error}.") from None
