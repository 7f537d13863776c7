"""Verify the record on request, in a separate process, as a thread would slow every reply."""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.db import DatabaseError, IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

import toolhub
from toolhub.audit.actors import Actor
from toolhub.audit.models import Verification
from toolhub.audit.signatures import Signed
from toolhub.calls.refusals import Conflict
from toolhub.database.statements import Select
from toolhub.verification import record as verification

SILENCE = timedelta(seconds=30)
"""A verification that has said nothing for this long was interrupted."""

_BOOTSTRAP = (
    "import os, sys; os.nice(5); sys.path[:0] = {sys.argv[1]} - set(sys.path); "
    "import django; django.setup(); "
    "from toolhub.verification.background import main; main(sys.argv[2])"
)

_not_started = Select(
    lambda: Verification.objects.filter(alive_at=None).values_list("requested_at")[:1]
)


def request(kept: Signed | None = None, *, actor: Actor) -> None:
    """Ask for a verification, which a server's `Launcher` then starts. One runs at a time."""
    try:
        with transaction.atomic():
            Verification.objects.filter(alive_at__lte=timezone.now() - SILENCE).delete()
            Verification.objects.create(
                requested_by=actor.name,
                requested_at=timezone.now(),
                kept=json.dumps(kept.as_json()) if kept else "",
            )
    except IntegrityError:
        raise Conflict("A verification is already under way. Wait for it to end.") from None


def was_interrupted(asked: Verification) -> bool:
    return asked.alive_at is not None and asked.alive_at <= timezone.now() - SILENCE


class Launcher:
    """The job that starts the verification that was asked for."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], datetime] | None = None

    def __call__(self) -> None:
        if self._running:
            if self._running[0].poll() is None:
                return
            self._end()
        for (at,) in _not_started():
            if not _row(at).filter(alive_at=None).update(alive_at=timezone.now()):
                return
            root = str(Path(toolhub.__file__).parent.parent)
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP, root, at.isoformat()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._running = process, at
            atexit.register(self._end)

    def _end(self) -> None:
        if not self._running:
            return
        (process, at), self._running = self._running, None
        atexit.unregister(self._end)
        with process:
            process.kill()
        with suppress(DatabaseError):  # One that came to its end has removed its row.
            _row(at).update(alive_at=timezone.now() - SILENCE)


def main(requested_at: str) -> None:
    """Verify the record in the process that `Launcher` started, and record the outcome."""
    row = _row(datetime.fromisoformat(requested_at))
    asked, percent = row.get(), 0

    def advance(done: int, total: int) -> None:
        nonlocal percent
        percent = 100 * done // max(total, 1)

    def report() -> None:
        """Report progress from a thread, whose connection is outside the snapshot."""
        while True:
            time.sleep(1)
            try:
                row.update(alive_at=timezone.now(), percent=percent)
            except DatabaseError:
                connection.close()

    for job in (report, _end_with_the_server):
        threading.Thread(target=job, daemon=True).start()
    kept = [Signed(**json.loads(asked.kept))] if asked.kept else []
    findings = verification.examine(kept, advance)
    with transaction.atomic():
        verification.note(findings, actor=Actor("person", asked.requested_by))
        row.delete()


def _end_with_the_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _row(requested_at: datetime) -> QuerySet[Verification]:
    return Verification.objects.filter(requested_at=requested_at)
