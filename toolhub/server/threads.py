"""The fixed pool of threads on which a server does the database work of all requests."""

import asyncio
import io
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from a2wsgi import WSGIMiddleware
from a2wsgi.wsgi import build_environ

from toolhub.server.asgi_messages import Message, Reply, Send, sized

Value = TypeVar("Value")

credential: ContextVar[bytes] = ContextVar("credential", default=b"")
"""The `Authorization` header of the request that is being served."""


class Threads:
    """One key gets half of them at most, so its flood queues behind itself and nobody else."""

    def __init__(self, django: Any, count: int) -> None:
        self._django = django
        self._streaming: Any = WSGIMiddleware(self._django, workers=count)
        self._share = max(count // 2, 1)
        self._shares: WeakValueDictionary[bytes, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, work: Callable[..., Value], *arguments: Any) -> Value:
        share = self._shares.setdefault(credential.get(), asyncio.Semaphore(self._share))
        async with share:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._streaming.executor, work, *arguments)

    async def ask(self, scope: Message, body: bytes) -> Reply:
        """Django's whole reply, in one hand-over between threads where streaming takes five."""
        return await self.run(self._reply, _with_size(scope, body), io.BytesIO(body))

    async def stream(self, scope: Message, body: bytes, send: Send) -> None:
        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        await self._streaming(_with_size(scope, body), replay, send)

    def _reply(self, scope: Any, body: Any) -> Reply:
        reply = Reply()

        def start(status: str, headers: list[tuple[str, str]]) -> None:
            reply.status = int(status[:3])
            for name, value in headers:
                reply.headers.append((name.lower().encode(), value.strip().encode("latin-1")))

        response = self._django(build_environ(scope, body), start)
        try:
            reply.body = bytearray().join(response)
        finally:
            response.close()
        return reply


def _with_size(scope: Message, body: bytes) -> Message:
    return {**scope, "headers": sized(scope["headers"], len(body))}
