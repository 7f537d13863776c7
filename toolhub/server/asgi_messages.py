"""What passes between uvicorn and the edge."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]
Headers = list[tuple[bytes, bytes]]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

ABOUT_THE_BODY = (b"content-length", b"transfer-encoding")


@dataclass
class Reply:
    status: int = 500
    headers: Headers = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)

    def take_header(self, name: bytes) -> str:
        """Remove a header that is meant for the edge, and give its value."""
        value = dict(self.headers).get(name, b"")
        self.headers = [header for header in self.headers if header[0] != name]
        return value.decode()

    async def collect(self, message: Message) -> None:
        """Stands in for `send`."""
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], list(message["headers"])
        else:
            self.body += message.get("body", b"")


def sized(headers: Headers, size: int) -> Headers:
    others = [header for header in headers if header[0] not in ABOUT_THE_BODY]
    return [*others, (b"content-length", b"%d" % size)]


async def send_reply(reply: Reply, send: Send) -> None:
    headers = sized(reply.headers, len(reply.body))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": bytes(reply.body)})
