"""The HTTP server, with its sweep and, when embedded, its worker."""

import asyncio
import contextlib
import gc
import socket
from collections import defaultdict
from collections.abc import Callable, Iterator

import uvicorn
import uvloop
from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.urls import get_resolver

from toolhub.audit import sealing
from toolhub.audit.signatures import BrokenRecord
from toolhub.calls import hints, retention, sweep
from toolhub.calls.hints import Hint
from toolhub.calls.installation import namespace
from toolhub.calls.sweep import Job
from toolhub.server.periodic import Periodic
from toolhub.server.startup import StopSignals
from toolhub.server.supervisor import Supervisor
from toolhub.server.waiters import Waiters

REREAD_SECONDS = 2
RETENTION_SECONDS = 5


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `StopSignals` has them: the worker must drain before the waiters are let go.


class Server:
    def __init__(self, listener: socket.socket, specs: list[str], concurrency: int) -> None:
        self._listener = listener
        self._signals = StopSignals()
        self._loop = uvloop.new_event_loop()
        self._waiters = Waiters(self._loop)
        self._worker: Supervisor | None = None
        if settings.REDIS_URL:
            from toolhub.server import redis_bus  # Here, because an embedded server needs none.

            self._publisher = redis_bus.Publisher(namespace())
            redis_bus.subscribe(namespace(), self._waiters.hear)
            hints.connect(self._publisher)
        else:
            self._worker = Supervisor(specs, concurrency, self._carry_locally)
            hints.connect(self._carry_locally)

    def run(self, on_ready: Callable[[], object]) -> None:
        """Serve until told to stop. `on_ready` runs on a thread once a call could be made."""
        server = _Uvicorn(_config(self._waiters))
        gc.freeze()  # Or each full collection would stall every request to walk the modules.
        gc.set_threshold(10_000)
        jobs = self._background()
        for job in jobs:
            job.start()
        try:
            self._loop.run_until_complete(self._serve(server, on_ready))
        finally:
            for job in jobs:
                job.stop()
            with contextlib.suppress(BrokenRecord, OperationalError, InterfaceError):
                sealing.seal_batch()  # Or the last events would wait for the next start.

    def _background(self) -> list[Periodic]:
        threads: dict[str, dict[str, Job]] = defaultdict(dict)
        own = {
            "sweep": Job(sweep.sweep, thread="sweep"),
            "rereading": Job(self._waiters.reread, REREAD_SECONDS, thread="sweep"),
            "catalogue": Job(sweep.follow_tools, thread="hooks"),
            "retention": Job(retention.Retention(), RETENTION_SECONDS, thread="retention"),
        }
        for name, job in (own | sweep.other_jobs).items():
            threads[job.thread][name] = job
        return [Periodic(jobs) for jobs in threads.values()]

    def _carry_locally(self, hint: Hint) -> None:
        if hint.kind != "run":
            self._waiters.hear(hint)
        elif self._worker:
            self._worker.run(hint.id)

    async def _serve(self, server: uvicorn.Server, on_ready: Callable[[], object]) -> None:
        serving = asyncio.create_task(server.serve([self._listener]))
        announcing = None
        try:
            while not (self._signals.received.is_set() or serving.done()):
                if self._worker:
                    self._worker.check_start()
                is_ready = server.started and (not self._worker or self._worker.ready.is_set())
                if is_ready and not announcing:
                    announcing = asyncio.create_task(asyncio.to_thread(on_ready))
                if announcing and announcing.done():
                    announcing.result()
                await asyncio.sleep(0.05)
        finally:
            if self._worker:
                await asyncio.to_thread(self._worker.stop, self._signals.in_a_hurry)
            self._waiters.close()
            server.should_exit = True
            await serving
            if not self._worker:
                self._publisher.flush()


def _config(waiters: Waiters) -> uvicorn.Config:
    """Django's web side is imported here, while the pool is starting on another core."""
    from toolhub import asgi

    get_resolver().url_patterns  # noqa: B018 - or the first request would wait for the views
    return uvicorn.Config(
        asgi.build(waiters),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=bool(settings.TRUSTED_PROXIES),
        forwarded_allow_ips=settings.TRUSTED_PROXIES,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
