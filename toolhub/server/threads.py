"""The fixed pool of threads on which a server does the database work of all requests."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from a2wsgi import WSGIMiddleware

from toolhub.server.api_handler import ApiHandler
from toolhub.server.asgi_messages import Message, Reply, Send, sized

Value = TypeVar("Value")

credential: ContextVar[bytes] = ContextVar("credential", default=b"")
"""The `Authorization` header of the request that is being served."""


class Threads:
    """One key gets half of them at most, so its flood queues behind itself and nobody else."""

    def __init__(self, django: Any, count: int) -> None:
        self._api = ApiHandler()
        self._streaming: Any = WSGIMiddleware(django, workers=count)
        self._share = max(count // 2, 1)
        self._shares: WeakValueDictionary[bytes, asyncio.Semaphore] = WeakValueDictionary()

    async def run(self, work: Callable[..., Value], *arguments: Any) -> Value:
        share = self._shares.setdefault(credential.get(), asyncio.Semaphore(self._share))
        async with share:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._streaming.executor, work, *arguments)

    async def ask(self, scope: Message, body: bytes) -> Reply:
        """The API's whole reply, in one hand-over between threads where streaming takes five."""
        return await self.run(self._api, _with_size(scope, body), body)

    async def stream(self, scope: Message, body: bytes, send: Send) -> None:
        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        await self._streaming(_with_size(scope, body), replay, send)


def _with_size(scope: Message, body: bytes) -> Message:
    return {**scope, "headers": sized(scope["headers"], len(body))}
