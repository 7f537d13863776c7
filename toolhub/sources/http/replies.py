"""Turn a server's HTTP reply into a tool's result or error."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Any

import httpx
from django.conf import settings

from toolhub.sources import proxy_errors
from toolhub.tools import jsontext
from toolhub.tools.errors import InvalidResult, ToolError
from toolhub.tools.masking import Scrubber

_QUOTED_CHARACTERS = 2000
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class HTTPError(ToolError):
    """The server answered, and not with success."""

    status = 0


@dataclass
class Reply:
    response: httpx.Response
    body: bytearray = field(default_factory=bytearray)
    broken_off: str = ""
    """Why the body did not arrive in full."""


def result_of(reply: Reply, scrub: Scrubber) -> Any:
    status, body = reply.response.status_code, _unpacked(reply)
    if 300 <= status < 400:
        raise HTTPError(f"The server answered HTTP {status}. Redirects are not followed.")
    if not reply.response.is_success:
        said = scrub(_text(reply, body or b"") or "").strip()[:_QUOTED_CHARACTERS]
        asks_to_retry = status == 503 and "Retry-After" in reply.response.headers
        may_have_run = status in proxy_errors.STATUSES and not asks_to_retry
        message = f"The server answered HTTP {status}" + (f": {said}" if said else ".")
        if may_have_run:
            raise proxy_errors.ProxyError(message)
        error = HTTPError(message)
        error.status = status
        raise error
    if reply.broken_off or body is None:
        cause = reply.broken_off or "it is compressed in a way that was not asked for"
        raise InvalidResult(f"its reply (HTTP {status}) could not be read: {cause}")
    return scrub(_value(reply, body))


def _unpacked(reply: Reply) -> bytes | None:
    """Return the body decompressed, up to just past the size that can be stored."""
    encoding = reply.response.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("", "identity") or not reply.body:
        return bytes(reply.body)
    try:
        unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
        return unpacker.decompress(reply.body, settings.MAX_RESULT_BYTES + 1)
    except zlib.error:
        return None


def _value(reply: Reply, body: bytes) -> Any:
    media_type = reply.response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    text = _text(reply, body)
    if text is None:
        return {"content_type": media_type, "base64": base64.b64encode(body).decode()}
    if media_type.endswith(("/json", "+json")) and len(body) <= settings.MAX_RESULT_BYTES:
        try:
            value = jsontext.loads(text)
        except jsontext.MalformedJSON:
            return text or None
        # With a key twice or a NaN, the text is all that is certain.
        return text if any(jsontext.faults(value, settings.MAX_NESTING)) else value
    return text or None


def _text(reply: Reply, body: bytes) -> str | None:
    """Return the body as text, or None. A body that was cut may end in mid-character."""
    is_cut = len(body) > settings.MAX_RESULT_BYTES or reply.broken_off
    charset = reply.response.charset_encoding or "utf-8"
    try:
        return body.decode(charset, "replace" if is_cut else "strict").removeprefix("\ufeff")
    except (ValueError, LookupError):
        return None
