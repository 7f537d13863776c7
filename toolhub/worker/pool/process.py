"""Run one forked process of the pool, which loads the tools and takes one task at a time."""

import contextlib
import json
import logging
import os
import signal
import socket
import sys
import time
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

import psutil
from django.conf import settings
from django.db import InterfaceError, OperationalError, close_old_connections

from toolhub.broker import wakeups
from toolhub.calls import hooks, timeouts, traces
from toolhub.calls.actions.attempts import WorkerIdentity
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Call
from toolhub.sources.mcp.client import pool_requests
from toolhub.tools.loading import LoadError, load
from toolhub.tools.running import event_loop
from toolhub.worker import children, queues, runner
from toolhub.worker.children import kill_group
from toolhub.worker.interruption import CANCEL_SIGNAL
from toolhub.worker.pool import celery_internals, watchdog
from toolhub.worker.pool.handle import Plan

if TYPE_CHECKING:
    from toolhub.broker.redis_transport import Publisher

logger = logging.getLogger("toolhub.server.pool_process")

RELOAD_SECONDS = 3


class PoolProcess:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._worker = WorkerIdentity(UUID(plan.worker_id), plan.name)
        self._reports = socket.socket(fileno=plan.reports_fd)
        self._reports.settimeout(1)
        self._reports.set_inheritable(False)
        pool_requests.use(socket.socket(fileno=plan.sources_fd))
        timeouts.connect(partial(watchdog.post, socket.socket(fileno=plan.watchdog_fd)))
        self._publisher: Publisher | None = None
        self._loaded_bytes = 0
        queues.serve(plan.served)

    def start(self, **_: Any) -> None:
        """Set the process up and load the tools. Celery calls this after the fork."""
        os.setpgrp()
        children.adopt_orphans()
        celery_internals.allow_child_processes()
        self._report(["forked", os.getpid()])
        signal.signal(CANCEL_SIGNAL, signal.SIG_IGN)
        event_loop.use_main_thread()
        if settings.REDIS_URL:
            from toolhub.broker import redis_transport

            self._publisher = redis_transport.Publisher(self._plan.namespace)
        wakeups.connect(self._publisher or self._report)
        try:
            catalogue.set_toolbox(load(self._plan.specs))
        except LoadError as error:
            logger.error("%s", error)
            self._report(["broken"])
            # If it went on, it would be given calls that the other processes can run.
            time.sleep(RELOAD_SECONDS)
            self.retire()
        traces.share_with_tools()
        self._report(["ready"])
        children.watch()
        self._loaded_bytes = _resident_bytes()

    def run(self, message: Any) -> None:
        prefix = next((one for one in hooks.tasks if str(message).startswith(one)), "")
        try:
            subject = UUID(str(message).removeprefix(prefix))
        except ValueError:
            logger.warning("A message that names no call was ignored.")
            return
        # Celery would turn SIGTERM into an exception inside the tool, which reads as its failure.
        when_idle = signal.signal(signal.SIGTERM, signal.SIG_DFL)
        is_sound = False
        try:
            close_old_connections()
            if prefix:
                hooks.tasks[prefix](subject, self._worker, self._plan.concurrency)
                is_sound = True
            else:
                is_sound = runner.run(subject, self._worker, self._report_delay)
        except (OperationalError, InterfaceError) as error:
            logger.warning("The task for %s could not be claimed: %s", message, error)
        except BaseException:
            logger.exception("The task for %s could not be run.", message)
        finally:  # Logging itself raises once a tool has closed the stream.
            if not is_sound or sys.stdout.closed or sys.stderr.closed or self._has_grown():
                self.retire()
            signal.signal(signal.SIGTERM, when_idle)

    def retire(self, **_: Any) -> None:
        """End this process and all that it started. Celery also calls this as it ends one."""
        if self._publisher:
            self._publisher.flush()
        traces.flush()
        kill_group(os.getpid())

    def _has_grown(self) -> bool:
        """Check growth since the tools loaded. Celery's own limit counts them, and the peak."""
        growth = _resident_bytes() - self._loaded_bytes
        if has_grown := growth > settings.MAX_PROCESS_GROWTH_BYTES:
            logger.warning(
                "A pool process has grown by %d MiB, and is replaced. If a tool needs to keep "
                "that much, raise TOOLHUB_MAX_PROCESS_GROWTH_BYTES.",
                growth // 1024**2,
            )
        return has_grown

    def _report(self, message: Any) -> None:
        with contextlib.suppress(OSError):
            self._reports.send(json.dumps(message).encode())

    def _report_delay(self, call: Call) -> None:
        self._report(["recording", os.getpid(), str(call.id), call.attempt])


_process = cache(psutil.Process)


def _resident_bytes() -> int:
    return _process(os.getpid()).memory_info().rss
