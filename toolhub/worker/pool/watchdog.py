"""Kill pool processes that overrun. It never opens the database, so no outage can stall it.

It runs in the pool's parent, which goes on while the supervisor is paused or after it has died.
"""

import contextlib
import json
import os
import select
import socket
import threading
import time
from datetime import datetime
from typing import NamedTuple

import psutil
from django.utils import timezone

from toolhub.calls.models import Call
from toolhub.worker.children import kill_group

_LONGEST_SLEEP = 3600.0
_GATHERING_SECONDS = 0.05  # Or a busy pool would wake this thread twice for every call.


class Deadline(NamedTuple):
    at: float
    """On the monotonic clock, which all processes of a machine share."""
    call_id: str
    attempt: int


def post(watchdog: socket.socket, call: Call, at: datetime | None) -> None:
    """Set the time at which the watchdog kills this pool process, or withdraw it with None."""
    when = at and time.monotonic() + (at - timezone.now()).total_seconds()
    with contextlib.suppress(OSError):
        watchdog.send(json.dumps([os.getpid(), when, str(call.id), call.attempt]).encode())


class Watchdog:
    def __init__(self, reports_fd: int) -> None:
        self._inbox, self._outbox = socket.socketpair(type=socket.SOCK_DGRAM)
        # The default of macOS is 4 KiB, past which it drops messages.
        self._inbox.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        self._reports = socket.socket(fileno=os.dup(reports_fd))
        self._deadlines: dict[int, Deadline] = {}

    def start(self) -> int:
        """Start watching, and return the descriptor of the socket to `post` to."""
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self._outbox.detach()

    def _watch(self) -> None:
        arrivals = select.poll()
        arrivals.register(self._inbox, select.POLLIN)
        while True:
            pid = min(self._deadlines, key=self._deadlines.__getitem__, default=None)
            left = _LONGEST_SLEEP if pid is None else self._deadlines[pid].at - time.monotonic()
            # Everything that has arrived is read before any kill: it may withdraw the deadline.
            if arrivals.poll(1000 * min(max(left, 0), _LONGEST_SLEEP)):
                time.sleep(_GATHERING_SECONDS)
                while arrivals.poll(0):
                    self._read()
            elif pid is not None and left <= 0:
                self._kill(pid, self._deadlines.pop(pid))

    def _read(self) -> None:
        pid, at, call_id, attempt = json.loads(self._inbox.recv(4096))
        if at is None:
            self._deadlines.pop(pid, None)
        else:
            self._deadlines[pid] = Deadline(at, call_id, attempt)

    def _kill(self, pid: int, deadline: Deadline) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            if psutil.Process(pid).ppid() != os.getpid():
                return  # It died earlier, and another process has its id now.
            report = ["overran", pid, deadline.call_id, deadline.attempt]
            self._reports.send(json.dumps(report).encode(), socket.MSG_DONTWAIT)
        kill_group(pid)
