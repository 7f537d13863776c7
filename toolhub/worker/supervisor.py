"""Supervise a worker: start its Celery pool, restart it, and renew its calls' leases.

`toolhub worker` runs one supervisor, and so does `toolhub serve` when it has no Redis.
"""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable

from django.conf import settings
from django.core.management.base import CommandError
from django.db import InterfaceError, OperationalError

from toolhub.broker.wakeups import Wakeup
from toolhub.calls.actions.attempts import WorkerIdentity
from toolhub.calls.deployment.installation import namespace
from toolhub.sources.mcp.client.worker_startup import WorkerSources
from toolhub.worker import queues
from toolhub.worker.leases import LeaseKeeper, new_worker_id
from toolhub.worker.pool.handle import Plan, PoolHandle
from toolhub.worker.queues import loaded_queues
from toolhub.worker.scheduler import Job, Scheduler

logger = logging.getLogger("toolhub.server.supervisor")

TICK_SECONDS = 0.2
FOLLOW_SECONDS = 0.5
RESTART_SECONDS = 1


class Supervisor:
    def __init__(
        self,
        specs: list[str],
        concurrency: int,
        hear: Callable[[Wakeup], object],
        jobs: dict[str, Job],
    ) -> None:
        self.ready = threading.Event()
        """Set once a call could run here."""
        self._specs = specs
        self._hear = hear
        identity = WorkerIdentity(new_worker_id(), f"{socket.gethostname()[:100]}:{os.getpid()}")
        self._keeper = LeaseKeeper(identity, concurrency)
        self._ticking = Scheduler(
            {"keeper": Job(self._tick, min(TICK_SECONDS, settings.LEASE_SECONDS / 8))}
        )
        self._sources = WorkerSources(identity.actor)
        self._following = Scheduler(
            {"catalogue": Job(self._sources.follow, FOLLOW_SECONDS), **jobs}
        )
        self._draining = False
        self._queues = _queues()
        self._pool = PoolHandle(self._plan, hear)
        self._ticking.start()
        self._following.start()

    def check_start(self) -> None:
        """Raise if the first pool cannot load the tools, and so will never be ready."""
        if self._is_starting():
            if self._pool.is_broken:
                raise CommandError(
                    "The worker's processes cannot load the tools; the cause is above."
                )
            if self._pool.has_lost_a_process:
                raise CommandError(
                    f"A worker's process died while loading {', '.join(self._specs) or 'Toolhub'}. "
                    "Look for code that exits, crashes or runs out of memory on import."
                )

    def run(self, call_id: str) -> None:
        """Hand a call to the pool's in-memory broker."""
        self._pool.order("run", call_id)

    def stop(self, in_a_hurry: Callable[[], bool]) -> None:
        """Let running calls finish, for a while. Those that do not become `unknown`."""
        self._draining = True
        self._pool.drain()
        deadline = time.monotonic() + (settings.DRAIN_SECONDS if self.ready.is_set() else 0)
        while self._pool.process.poll() is None and time.monotonic() < deadline:
            if in_a_hurry():
                break
            time.sleep(0.02)
        self._ticking.stop()
        self._following.stop()
        self._pool.kill()
        self._sources.stop()
        with contextlib.suppress(OperationalError, InterfaceError):
            self._keeper.check_calls(
                self._pool.process.pid, self._pool.recording, self._pool.overran
            )
            self._keeper.withdraw()

    def _is_starting(self) -> bool:
        return not (self.ready.is_set() or self._pool.ready.is_set())

    def _plan(self, orders_fd: int, reports_fd: int) -> Plan:
        worker, concurrency = self._keeper.worker, self._keeper.concurrency
        # A worker that took a call from Redis and then forked would keep it from an idle worker.
        least = concurrency if settings.REDIS_URL else min(settings.MIN_PROCESSES, concurrency)
        return Plan(
            worker_id=str(worker.id),
            name=worker.name,
            namespace=namespace(),
            concurrency=concurrency,
            min_processes=least,
            specs=self._specs,
            served=queues.served(),
            queues=self._queues,
            orders_fd=orders_fd,
            reports_fd=reports_fd,
            sources_fd=self._sources.pool_socket.fileno(),
        )

    def _tick(self) -> None:
        has_died = self._pool.process.poll() is not None and not self._draining
        is_due = time.monotonic() - self._pool.started_at > RESTART_SECONDS
        if has_died and is_due and not self._is_starting():
            logger.error("The pool ended (%s); starting another.", self._pool.process.returncode)
            self._pool.kill()
            self._pool = PoolHandle(self._plan, self._hear)
        if (queues := _queues()) != self._queues:
            self._queues = queues
            self._pool.order("queues", queues)
        try:
            self._keeper.check_calls(
                self._pool.process.pid, self._pool.recording, self._pool.overran
            )
            if self._pool.ready.is_set() and not (has_died or self._draining):
                self._keeper.announce()
                self.ready.set()
            else:
                self._keeper.withdraw()
        except (OperationalError, InterfaceError):
            self._keeper.forget_grace()
            raise


def _queues() -> list[str]:
    """Return the Redis queues to read. Each behaviour of a tool has its own."""
    return loaded_queues() if settings.REDIS_URL else []
