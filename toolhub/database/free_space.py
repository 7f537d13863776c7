"""Check that the database could store a call. A full disk still answers every read."""

import os
import tempfile

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction

_NEEDED_KIB = 1536
"""A small write proves nothing: it fits in pages that the database already has."""
_OVER_TEMP_FILE_LIMIT = "53400"


def has_room() -> bool:
    """Return whether the database takes writes and its disk has space. Nothing is left behind."""
    try:
        if connection.vendor == "sqlite":
            with tempfile.TemporaryFile(dir=settings.HOME) as file:
                file.write(os.urandom(_NEEDED_KIB * 1024))
        else:
            _spill_to_disk()
    except (OSError, OperationalError, InterfaceError) as error:
        # An operator's limit on temporary files says nothing about the disk.
        return getattr(error.__cause__, "sqlstate", None) == _OVER_TEMP_FILE_LIMIT
    return True


def _spill_to_disk() -> None:
    """Have PostgreSQL write a temporary file, which needs no privilege and changes no table."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_session WHERE false")  # Refused if read-only.
        cursor.execute("SET LOCAL work_mem = '64kB'")
        cursor.execute(
            "SELECT count(*) FROM unnest(array_fill(repeat('x', 1024), ARRAY[%s::int]))",
            [_NEEDED_KIB],
        )
