"""Read a request's body on the event loop, within limits of size, time and memory."""

import asyncio

from django.conf import settings

from toolhub.server.edge.asgi_messages import SLICE_BYTES, Disconnected, Message, Receive
from toolhub.server.edge.threads import Lane

BODY_SECONDS = 60


class Unreadable(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Upload:
    """A request's body. Only so many large ones of a caller are in memory; the others wait."""

    def __init__(self, lane: Lane) -> None:
        self.body = b""
        self._lane = lane
        self._is_counted = False

    async def read(self, scope: Message, receive: Receive) -> None:
        limit = settings.MAX_REQUEST_BYTES
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (size := max(declared, len(body))) <= limit:
                    if size > SLICE_BYTES and not self._is_counted:
                        self._is_counted = await self._lane.uploads.acquire()
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise Disconnected
                    body += message.get("body", b"")
                    if not message.get("more_body") and len(body) <= limit:
                        self.body = bytes(body)
                        return
        except TimeoutError:
            late = f"The body did not arrive within {BODY_SECONDS} seconds."
            raise Unreadable(408, late) from None
        large = f"The request exceeds the size limit of {limit:,} bytes"
        raise Unreadable(413, f"{large} (TOOLHUB_MAX_REQUEST_BYTES).")

    def release(self) -> None:
        """Forget the body. A request does so before it waits for a call."""
        self.body = b""
        if self._is_counted:
            self._is_counted = False
            self._lane.uploads.release()
