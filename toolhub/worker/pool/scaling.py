"""Fork pool processes when calls need them, and end them when calls no longer do.

Celery's autoscaler is not used. It may kill a process that has just been sent a call, it ends the
oldest process first, and it keeps them all for as long as any call at all comes now and then.
"""

import logging
import time
from typing import Any

import billiard
from celery.worker import state
from django.conf import settings

from toolhub.worker import children
from toolhub.worker.pool import celery_internals

logger = logging.getLogger(__name__)

_EXIT_SECONDS = 2


class Scaler:
    """Keeps a pool between two sizes. It runs on the event loop that hands out the calls."""

    def __init__(self, pool: Any, least: int, most: int) -> None:
        self._pool, self._least, self._most = pool, least, most
        self._needed_at: dict[int, float] = {}
        """When the pool last had work for each number of processes."""

    def grow(self, **_: Any) -> None:
        """Make room for a task that is arriving. It goes to whichever process is free first."""
        needed = self._note_need(len(state.reserved_requests) + 1)
        try:
            while self._pool.num_processes < needed:
                celery_internals.grow(self._pool)
        except (OSError, MemoryError) as error:
            logger.warning("No process could be added, so a call waits for a free one: %s", error)

    def shrink(self) -> None:
        """End the newest idle process, if the pool has long had more than it needed."""
        if not self._pool.active:  # While it drains, Celery runs timers on another thread.
            return
        busy = [request.worker_pid for request in state.reserved_requests]
        self._note_need(len(busy))
        since = time.monotonic() - settings.SPARE_PROCESS_SECONDS
        needed = max((size for size, at in self._needed_at.items() if at > since), default=0)
        # A task that no process has acknowledged may be on its way to any of them.
        if needed >= self._pool.num_processes or None in busy:
            return
        # The oldest stay, with the tools as they were at the start and whatever those have kept.
        if spare := [pid for pid in self._pool.info["processes"][self._least :] if pid not in busy]:
            self._end(spare[-1])

    def _note_need(self, tasks: int) -> int:
        needed = min(tasks, self._most)
        self._needed_at[needed] = time.monotonic()
        return needed

    def _end(self, pid: int) -> None:
        """End a process and wait for that, so that no call is handed to it meanwhile."""
        for process in billiard.active_children():
            if process.pid == pid:
                celery_internals.shrink_by(self._pool, process)
                process.join(_EXIT_SECONDS)
                children.kill_group(pid)
                process.join(_EXIT_SECONDS)
        self._pool.maintain_pool()
        end_orphans()


def end_orphans(**_: Any) -> None:
    """Kill the children of any pool process that has ended."""
    pool = {process.pid for process in billiard.active_children()}
    children.end_children(unless=lambda child: child.pid in pool)
