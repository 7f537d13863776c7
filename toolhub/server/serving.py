"""Run the HTTP server, with its background jobs and, when embedded, its worker."""

import asyncio
import contextlib
import gc
import socket
from collections.abc import Callable

import uvicorn
import uvloop
from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.urls import get_resolver

from toolhub.audit import sealing
from toolhub.audit.signatures import BrokenRecord
from toolhub.broker import wakeups
from toolhub.broker.wakeups import Wakeup
from toolhub.calls.deployment import catalogue
from toolhub.calls.deployment.installation import namespace
from toolhub.server import jobs
from toolhub.server.edge.connections import Connection, Uvicorn
from toolhub.server.edge.waiters import Waiters
from toolhub.server.startup import StopSignals
from toolhub.worker.supervisor import Supervisor


class Server:
    def __init__(self, listener: socket.socket, specs: list[str], concurrency: int) -> None:
        self._listener = listener
        self._signals = StopSignals()
        self._loop = uvloop.new_event_loop()
        self._waiters = Waiters(self._loop)
        self._worker: Supervisor | None = None
        if settings.REDIS_URL:
            # It is imported here because an embedded server does not need it.
            from toolhub.broker import redis_transport

            self._publisher = redis_transport.Publisher(namespace())
            redis_transport.subscribe(namespace(), self._waiters.hear)
            wakeups.connect(self._publisher)
        else:
            self._worker = Supervisor(specs, concurrency, self._carry_locally, {})
            wakeups.connect(self._carry_locally)

    def run(self, on_ready: Callable[[], object]) -> None:
        """Serve until told to stop. `on_ready` runs on a thread once a call could be made."""
        server = Uvicorn(_config(self._waiters))
        gc.freeze()  # Or each full collection would stall every request to walk the modules.
        background = jobs.schedulers(self._waiters)
        for scheduler in background:
            scheduler.start()
        try:
            self._loop.run_until_complete(self._serve(server, on_ready))
        finally:
            for scheduler in background:
                scheduler.stop()
            with contextlib.suppress(BrokenRecord, OperationalError, InterfaceError):
                catalogue.presence.withdraw()
                sealing.seal_batch()  # Or the last events would wait for the next start.

    def _carry_locally(self, wakeup: Wakeup) -> None:
        if wakeup.kind != "run":
            self._waiters.hear(wakeup)
        elif self._worker:
            self._worker.run(wakeup.id)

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
    """Return uvicorn's settings. The views are imported here, while the pool is starting."""
    from toolhub import asgi

    get_resolver().url_patterns  # noqa: B018 - or the first request would wait for the views
    return uvicorn.Config(
        asgi.build(waiters),
        http=Connection,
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
