"""Run Django's views: pages, static files and exports with one handler, the API with another."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.handlers.base import BaseHandler
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.core.signals import request_finished
from django.db import DEFAULT_DB_ALIAS, connections
from django.http import FileResponse

from toolhub.server.edge.asgi_messages import SLICE_BYTES, Message, Receive, Reply, Send, environ_of
from toolhub.server.edge.threads import Threads, as_a_request


class Pages:
    """Serves a page or a download, and uses a thread only while a part of it is being made.

    A WSGI server would keep the thread until the client has read the whole reply, and would make
    the reply to its end even if the client has gone.
    """

    def __init__(self, threads: Threads) -> None:
        self._django = WSGIHandler()
        self._threads = threads

    async def __call__(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        reply, streamed = await self._threads.run(self._render, scope, body)
        try:
            start = {"status": reply.status, "headers": reply.headers}
            await send({"type": "http.response.start", **start})
            if streamed is None:
                await send({"type": "http.response.body", "body": reply.body})
            else:
                await self._stream(streamed.streaming_content, receive, send)
        finally:
            if streamed is not None:
                await self._threads.run(streamed.close)

    def _render(self, scope: Message, body: bytes) -> tuple[Reply, Any]:
        """Return the whole reply, or its headers and the response that will stream the rest."""
        reply = Reply()

        def start_response(status: str, headers: list[tuple[str, str]], *_: object) -> Any:
            reply.status = int(status[:3])
            reply.headers = [
                (name.lower().encode(), value.strip().encode("latin-1")) for name, value in headers
            ]

        response: Any = self._django(environ_of(scope, body), start_response)
        if response.streaming:
            if isinstance(response, FileResponse):
                response.block_size = SLICE_BYTES
            request_finished.send(sender=WSGIHandler)  # This thread's part is over.
            return reply, response
        reply.body += response.content
        response.close()
        return reply, None

    async def _stream(self, chunks: Iterator[bytes], receive: Receive, send: Send) -> None:
        """Send the chunks. An error breaks the connection, so a part cannot pass for the whole."""
        hang_up = asyncio.ensure_future(receive())
        try:
            while not hang_up.done():
                chunk = await self._threads.run(as_a_request, next, chunks, None)
                more = chunk is not None
                await send({"type": "http.response.body", "body": chunk or b"", "more_body": more})
                if not more:
                    return
        finally:
            hang_up.cancel()


class ApiHandler(BaseHandler):
    """Serves the REST API, which needs little of the middleware that pages do."""

    def __init__(self) -> None:
        for_pages, settings.MIDDLEWARE = settings.MIDDLEWARE, settings.API_MIDDLEWARE
        try:
            self.load_middleware()  # It can be given its list in no other way.
        finally:
            settings.MIDDLEWARE = for_pages

    def __call__(self, scope: Message, body: bytes) -> Reply:
        """Answer a request. Of Django's request signals, it needs only the connection check."""
        connection = connections[DEFAULT_DB_ALIAS]
        connection.close_if_unusable_or_obsolete()
        try:
            response: Any = self.get_response(WSGIRequest(environ_of(scope, body)))
        finally:
            connection.close_if_unusable_or_obsolete()
        headers = [
            (name.lower().encode(), value.encode("latin-1")) for name, value in response.items()
        ]
        reply = Reply(response.status_code, headers, bytearray(response.content))
        reply.reread = getattr(response, "reread", None)
        # The view and its request refer to each other, and keep the response until a collection.
        response.content = b""
        return reply

    def after_wait(self, scope: Message, reread: Callable[[], bytes] | None) -> Reply:
        """Answer the GET that ends a wait. With `reread`, a success needs no view or headers."""
        if reread:
            with suppress(Exception):  # The view then meets the same error, and reports it.
                connections[DEFAULT_DB_ALIAS].close_if_unusable_or_obsolete()
                return Reply(200, body=bytearray(reread()))
        return self(scope, b"")
