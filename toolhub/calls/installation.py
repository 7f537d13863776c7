"""Making sure that the database is this release's, and this secret key's, before using it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from toolhub.audit import keys, sealing
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.models import Installation

_OUR_APPS = {"agents", "approvals", "audit", "calls"}


class NotReady(Exception):
    """The database cannot be used as it is. The message gives the remedy."""


def prepare_database() -> None:
    if not _is_migrated():
        if connection.vendor != "sqlite":
            raise NotReady("The database has not been migrated. Run `toolhub migrate` first.")
        call_command("migrate", verbosity=0, skip_checks=True)
    check_secret_key()


@contextmanager
def migrating() -> Iterator[None]:
    """Let one process at a time migrate a SQLite file, and leave it private and in WAL mode."""
    if connection.vendor != "sqlite":
        yield
        return
    with (settings.HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with connection.cursor() as cursor:
            if not connection.is_in_memory_db():  # type: ignore[attr-defined]
                Path(connection.settings_dict["NAME"]).chmod(0o600)
            cursor.execute("PRAGMA journal_mode=WAL")
        yield


def check_secret_key() -> None:
    fingerprint = keyed_hash("fingerprint", None)
    row, _ = Installation.objects.get_or_create(id=1, defaults={"key_fingerprint": fingerprint})
    if row.key_fingerprint != fingerprint:
        raise NotReady(
            "The secret key is not the one that this database was made with. Set "
            "TOOLHUB_SECRET_KEY to that one, or put its secret.key back in TOOLHUB_HOME."
        )


def check_signing_key() -> None:
    """For a server, which seals. Other processes have no use for the signing key."""
    with suppress(BrokenRecord):  # Damage is for the sealer and verification to report.
        last = sealing.latest()
        if last and not keys.holding(last.says["key"]):
            raise NotReady(
                "The signing key is not the one that the record was last sealed with. Set "
                "TOOLHUB_SIGNING_KEY to that one, or put its signing.key back in TOOLHUB_HOME. "
                "If it is gone for good, run `toolhub audit rotate-key --lost`."
            )


@cache
def namespace() -> str:
    """A prefix for Redis keys and channels, so that installations can share a server."""
    return f"toolhub:{Installation.objects.get().name.hex[:12]}"


def _is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    unknown = set(loader.applied_migrations) - set(loader.disk_migrations)
    if any(app in _OUR_APPS for app, _ in unknown):
        raise NotReady("The database was migrated by a newer Toolhub. Upgrade this one.")
    return not executor.migration_plan(loader.graph.leaf_nodes())
