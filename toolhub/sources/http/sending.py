"""One signed request, sent at most once, to an address that the guard has seen."""

import asyncio
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
from django.conf import settings
from django.utils import timezone
from standardwebhooks.webhooks import Webhook

from toolhub import __version__
from toolhub.sources.http import guard, replies
from toolhub.sources.http.template import Template
from toolhub.tools import jsontext
from toolhub.tools.errors import NotSent, OutcomeUnknown
from toolhub.tools.masking import Scrubber

CONNECT_SECONDS = 10

# Masking a short value, or a version such as 2024-06-20, would spoil ordinary results.
_SHORTEST_MASKED = 8
_NEVER_SECRET = ("accept", "content-type", "user-agent", "version")


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    call_id: str
    method: str
    url: Template
    target: str = field(repr=False)
    body: dict[str, Any] | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    signing_secret: str = field(repr=False)

    @property
    def secrets(self) -> list[str]:
        """Each secret value, and the token in one such as `Bearer TOKEN`."""
        values = [v for name, v in self.headers.items() if not name.lower().endswith(_NEVER_SECRET)]
        parts = [self.signing_secret, *values, *(value.rpartition(" ")[2] for value in values)]
        return [part for part in parts if len(part) >= _SHORTEST_MASKED]


async def send(outgoing: Outgoing, seconds: float) -> Any:
    """The tool's result. One deadline covers the look-up, the connection and the whole reply."""
    attempt = _Attempt(outgoing, seconds)
    try:
        async with asyncio.timeout(seconds):
            await attempt.run()
    except TimeoutError:
        attempt.fail(f"the time limit of {seconds:g} s passed")
    except httpx.HTTPError as error:
        attempt.fail(_cause_of(error, is_sent=attempt.is_sent))
    except asyncio.CancelledError:
        if not attempt.is_sent:
            raise
        attempt.fail("the call was cancelled")
    assert attempt.reply
    return replies.result_of(attempt.reply, Scrubber(outgoing.secrets))


class _Attempt:
    def __init__(self, outgoing: Outgoing, seconds: float) -> None:
        self._outgoing, self._seconds = outgoing, seconds
        self.is_sent = False
        self.reply: replies.Reply | None = None

    async def run(self) -> None:
        *first, last = addresses = await guard.addresses_of(self._outgoing.url.host)
        patience = min(CONNECT_SECONDS, self._seconds / len(addresses))
        # A bare transport follows no redirect, keeps no cookie and knows of no proxy.
        async with httpx.AsyncHTTPTransport(verify=_certificates()) as transport:
            for address in first:
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    await self._exchange(transport, address, patience)
                    return
            await self._exchange(transport, last, None)

    def fail(self, cause: str) -> None:
        """Raise what is known, unless the reply had begun: its status then says what happened."""
        host = self._outgoing.url.authority
        if self.reply:
            self.reply.broken_off = cause
        elif self.is_sent:
            unanswered = f"The request to {host} was sent, and not answered: {cause}."
            raise OutcomeUnknown(unanswered) from None
        else:
            raise NotSent(f"No connection could be made to {host}: {cause}.") from None

    async def _exchange(
        self, transport: httpx.AsyncHTTPTransport, address: guard.Address, patience: float | None
    ) -> None:
        outgoing, url = self._outgoing, self._outgoing.url
        body = b"" if outgoing.body is None else jsontext.dumps(outgoing.body).encode()
        request = httpx.Request(
            outgoing.method,
            httpx.URL(scheme=url.scheme, host=str(address), port=url.port),
            headers=_headers(outgoing, body),
            content=body,
            extensions={
                "target": outgoing.target.encode(),  # Byte for byte as it was checked and signed.
                "sni_hostname": url.host.rstrip("."),  # The certificate must be for the name.
                "timeout": {"connect": patience},
                "trace": self._trace,
            },
        )
        response = await transport.handle_async_request(request)
        self.reply = reply = replies.Reply(response)
        try:
            async for chunk in response.aiter_raw():
                reply.body += chunk
                if len(reply.body) > settings.MAX_RESULT_BYTES:
                    break
        finally:
            await response.aclose()

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        self.is_sent = self.is_sent or event.endswith("send_request_headers.started")


def _headers(outgoing: Outgoing, body: bytes) -> httpx.Headers:
    call_id, now, signer = outgoing.call_id, timezone.now(), Webhook(outgoing.signing_secret)
    headers = httpx.Headers({"Host": outgoing.url.authority, "Accept": "application/json, */*"})
    headers["User-Agent"] = f"Toolhub/{__version__}"
    if outgoing.body is not None:
        headers["Content-Type"] = "application/json"
    headers.update(outgoing.headers)
    whole = f"{outgoing.method} {outgoing.target}\n{body.decode()}"
    headers.update(
        {
            "Accept-Encoding": "identity",
            "Idempotency-Key": call_id,
            "webhook-id": call_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(call_id, now, body.decode()),
            # The standard's signature covers only the body, and arguments go in the URL too.
            "toolhub-signature": signer.sign(call_id, now, whole),
        }
    )
    return headers


def _cause_of(error: httpx.HTTPError, *, is_sent: bool) -> str:
    if is_sent:  # Its text may quote what the server sent.
        return f"the connection failed ({type(error).__name__})"
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({getattr(cause, 'verify_message', None) or cause.reason})"
    return "it was refused" if isinstance(cause, ConnectionRefusedError) else "it is unreachable"


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
