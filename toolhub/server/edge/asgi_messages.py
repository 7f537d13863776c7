"""Read and write the ASGI messages that pass between uvicorn and the edge."""

import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from a2wsgi.wsgi import build_environ

Message = dict[str, Any]
Headers = list[tuple[bytes, bytes]]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

ABOUT_THE_BODY = (b"content-length", b"transfer-encoding")
SLICE_BYTES = 64 * 1024
"""A larger body is sent in parts of this size, and counts against its caller's share of memory."""


class Disconnected(Exception):
    """The client has hung up."""


@dataclass
class Reply:
    status: int = 500
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    reread: Callable[[], bytes] | None = None
    """A view's quicker way to get the body that is to follow a wait."""

    def take_header(self, name: bytes) -> str:
        """Remove a header that is meant for the edge, and return its value."""
        value = dict(self.headers).get(name, b"")
        self.headers = [header for header in self.headers if header[0] != name]
        return value.decode()

    async def collect(self, message: Message) -> None:
        """Add an ASGI message to this reply. It can be passed in place of `send`."""
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], list(message["headers"])
        else:
            self.body += message.get("body", b"")


def sized(headers: Headers, size: int) -> Headers:
    others = [header for header in headers if header[0] not in ABOUT_THE_BODY]
    return [*others, (b"content-length", b"%d" % size)]


def environ_of(scope: Message, body: bytes) -> Any:
    """Return the request as a WSGI environment."""
    whole: Any = {**scope, "headers": sized(scope["headers"], len(body))}
    return build_environ(whole, io.BytesIO(body))  # type: ignore[arg-type]


async def send_reply(reply: Reply, send: Send) -> None:
    headers = sized(reply.headers, len(reply.body))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": bytes(reply.body)})
