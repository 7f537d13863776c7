"""Long downloads that hold a thread only while a chunk is being made.

Left to WSGI, a streamed reply keeps its thread until the client has read it all, and is made to
its end even if the client has gone. So Django sends the headers and hands the chunks over.
"""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any

from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished
from django.http import StreamingHttpResponse

from toolhub.server.asgi_messages import Message, Receive, Send
from toolhub.server.edge import Edge
from toolhub.server.threads import Threads

_HANDED = "toolhub.download"


def handing_over(django: WSGIHandler) -> Any:
    def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        response: Any = django(environ, start_response)
        if type(response) is not StreamingHttpResponse:  # A static file is of a subclass.
            return response  # type: ignore[no-any-return]
        environ["asgi.scope"][_HANDED].append(response.streaming_content)
        request_finished.send(sender=type(django))  # `close` would also end the chunks.
        return []

    return application


class Downloads:
    def __init__(self, app: Edge, threads: Threads) -> None:
        self._app = app
        self._threads = threads

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        handed: list[Iterator[bytes]] = []

        async def send_but_the_end(message: Message) -> None:
            if not handed or message["type"] == "http.response.start":
                await send(message)

        await self._app({**scope, _HANDED: handed}, receive, send_but_the_end)
        if handed:
            await self._stream(handed[0], receive, send)

    async def _stream(self, chunks: Iterator[bytes], receive: Receive, send: Send) -> None:
        """An error breaks the connection, so that part of a file cannot pass for all of it."""
        hang_up = asyncio.ensure_future(receive())
        try:
            while not hang_up.done():
                chunk = await self._threads.run(next, chunks, None)
                more = chunk is not None
                await send({"type": "http.response.body", "body": chunk or b"", "more_body": more})
                if not more:
                    return
        finally:
            hang_up.cancel()
