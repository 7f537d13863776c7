"""Start a pool from the supervisor, exchange messages with it, and end it."""

import contextlib
import dataclasses
import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import toolhub
from toolhub.broker.wakeups import Wakeup
from toolhub.worker.children import POOL_VARIABLE, kill_pool

# The collector is off until the pool forks: each fork would fill its gaps, and so copy their pages.
_BOOTSTRAP = (
    "import gc, sys; gc.disable(); sys.path[:0] = {sys.argv[1]} - set(sys.path); "
    "import django; django.setup(); "
    "from toolhub.worker import footprint; footprint.import_billiard_alone(); "
    "from toolhub.worker.pool.parent import main; main(sys.argv[2])"
)

# Otherwise macOS kills a fork of a threaded process when it first uses a system framework, as
# looking up a proxy does. The runtime reads this only as a program starts.
_FORK_SAFETY = {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a supervisor tells the pool that it starts."""

    worker_id: str
    name: str
    namespace: str
    concurrency: int
    min_processes: int
    """How many processes the pool starts with and keeps. It forks more, up to `concurrency`."""
    specs: list[str]
    served: list[str]
    """The values of the option `queue` that this worker is for."""
    queues: list[str]
    """The broker's queues that it reads."""
    orders_fd: int
    """A stream to the pool's parent: one order in JSON a line. Its closing means stop."""
    reports_fd: int
    """Datagrams from the pool's processes: how they are doing and, when embedded, wake-ups."""
    sources_fd: int
    """The socket through which the pool's processes reach the worker's MCP sources."""
    watchdog_fd: int = -1
    """Datagrams from the pool's processes to its watchdog. The pool's parent opens it."""


class PoolHandle:
    """One run of the Celery worker, in a session of its own so that Ctrl-C spares the tools."""

    def __init__(self, plan: Callable[[int, int], Plan], hear: Callable[[Wakeup], object]) -> None:
        self.ready = threading.Event()
        self.is_broken = False
        self.recording: dict[int, tuple[str, int]] = {}
        """By process, the last call and attempt whose outcome has had to wait for the database."""
        self.overran: dict[int, tuple[str, int]] = {}
        """By process, the call and attempt at whose deadline the watchdog killed it."""
        self._first_forks: list[int] = []
        self._mark = uuid.uuid4().hex
        self.started_at = time.monotonic()
        self._orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
        orders, their_orders = socket.socketpair()
        reports, their_reports = socket.socketpair(type=socket.SOCK_DGRAM)
        # The default of macOS is 4 KiB, past which it drops reports.
        reports.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * 1024)
        with their_orders, their_reports:
            fds = their_orders.fileno(), their_reports.fileno()
            root = str(Path(toolhub.__file__).parent.parent)
            planned = plan(*fds)
            argument = json.dumps(dataclasses.asdict(planned))
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _BOOTSTRAP, root, argument],
                env={**_FORK_SAFETY, **os.environ, POOL_VARIABLE: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,  # What tools print belongs in the log.
                pass_fds=[*fds, planned.sources_fd],
                start_new_session=True,
            )
        threading.Thread(target=self._send, args=[orders], name="orders", daemon=True).start()
        threading.Thread(
            target=self._read, args=[reports, hear], name="reports", daemon=True
        ).start()

    @property
    def has_lost_a_process(self) -> bool:
        """Whether the parent has ended, or a process that it forked before any was ready."""
        return self.process.poll() is not None or not all(map(psutil.pid_exists, self._first_forks))

    def order(self, *order: Any) -> None:
        self._orders.put(order)

    def drain(self) -> None:
        """Ask the pool to finish the calls that are running, and then end."""
        self._orders.put(None)

    def kill(self) -> None:
        self.drain()
        kill_pool(self.process.pid, self._mark)
        self.process.wait()

    def _send(self, orders: socket.socket) -> None:
        with orders, contextlib.suppress(OSError):
            while order := self._orders.get():
                orders.sendall(json.dumps(order).encode() + b"\n")

    def _read(self, reports: socket.socket, hear: Callable[[Wakeup], object]) -> None:
        reports.settimeout(1)
        with reports:
            while self.process.returncode is None:
                with contextlib.suppress(OSError, RuntimeError):
                    message = json.loads(reports.recv(4096))
                    if message[0] == "forked":
                        if not self.ready.is_set():
                            self._first_forks.append(message[1])
                    elif message == ["ready"]:
                        self.ready.set()
                    elif message == ["broken"]:
                        self.is_broken = True
                    elif message[0] == "recording":
                        self.recording[message[1]] = message[2], message[3]
                    elif message[0] == "overran":
                        self.overran[message[1]] = message[2], message[3]
                    else:
                        hear(Wakeup(*message))
