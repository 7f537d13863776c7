"""Answer /healthz and /readyz in time, however stuck other requests are.

The edge gives each path to a `Probe`, which runs the view, `alive` or `ready`.
"""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse

from toolhub.calls import policies
from toolhub.calls.deployment import catalogue
from toolhub.calls.deployment.workers import live_workers
from toolhub.database.free_space import has_room
from toolhub.server.edge.asgi_messages import Message, Reply

PATHS = ("/healthz", "/readyz")
ANSWER_SECONDS = 3.0
PAUSE_SECONDS = 0.05

_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
_LATE = json.dumps({"status": "unavailable", "checks": {"database": "not answering"}}).encode()


class Probe:
    """Runs one health check on a thread of its own. Requests that overlap share one answer."""

    def __init__(self, handler: Callable[[Message, bytes], Reply]) -> None:
        self._handler = handler
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="probe")
        self._checking: asyncio.Task[Reply] | None = None
        self._next_at = 0.0

    async def __call__(self, scope: Message) -> Reply:
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check(scope))
        done, _ = await asyncio.wait([self._checking], timeout=ANSWER_SECONDS)
        return done.pop().result() if done else Reply(503, _HEADERS, bytearray(_LATE))

    async def _check(self, scope: Message) -> Reply:
        loop = asyncio.get_running_loop()
        # Anyone may ask, so a flood must not keep the database busy.
        await asyncio.sleep(self._next_at - loop.time())
        # The answer goes to several clients, so nothing that one of them sent may shape it.
        plain = {**scope, "method": "GET", "headers": [], "query_string": b""}
        reply = await loop.run_in_executor(self._thread, self._handler, plain, b"")
        self._next_at = loop.time() + PAUSE_SECONDS
        return reply


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Answer 200 only when a call could run, and otherwise 503."""
    checks = _database_and_worker() | {"broker": _broker()}
    is_ready = set(checks.values()) == {"ok"}
    body = {"status": "ok" if is_ready else "unavailable", "checks": checks}
    return JsonResponse(body, status=200 if is_ready else 503)


def _database_and_worker() -> dict[str, str]:
    try:
        loaded = list(live_workers().values_list("behaviours", flat=True))
        is_paused = policies.in_force().is_paused
        lacks_tools = catalogue.is_without_the_others_tools()
    except (OperationalError, InterfaceError):
        return {"database": "unreachable"}
    if not has_room():
        return {"database": "full or read-only"}
    if is_paused:
        return {"database": "ok", "worker": "paused"}
    if lacks_tools:
        return {"database": "ok", "tools": "this server holds none of the others' Python tools"}
    offered = {tool.definition.behaviour for tool in catalogue.offered().values()}
    if not loaded:
        return {"database": "ok", "worker": "none is running"}
    if offered and not any(offered.intersection(one) for one in loaded):
        return {"database": "ok", "worker": "none holds this server's tools"}
    return {"database": "ok", "worker": "ok"}


def _broker() -> str:
    if not settings.REDIS_URL:
        return "ok"
    import redis  # Here, because it would cost an embedded server memory for nothing.

    from toolhub.broker.redis_transport import client

    try:
        client().ping()
    except redis.RedisError:
        return "unreachable"
    return "ok"
