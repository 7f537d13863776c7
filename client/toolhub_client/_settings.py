"""Where the server is, and who is calling."""

import os
import re
import ssl
from dataclasses import dataclass, field
from typing import Any

import httpx

RETRY_SECONDS = 60
HOLD_SECONDS = 25
"""How long one request asks to be held: under the idle limit of common proxies."""


@dataclass(frozen=True)
class Settings:
    url: str
    key: str = field(repr=False)
    retry_for: float
    tls: ssl.SSLContext

    def for_httpx(self) -> dict[str, Any]:
        return {
            "base_url": self.url,
            "headers": {"Authorization": f"Bearer {self.key}"},
            "verify": self.tls,
            "timeout": httpx.Timeout(HOLD_SECONDS + 15, connect=5),
            # Each waiting call holds a connection, and must not keep a new call from being sent.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
        }


def read_settings(
    url: str | None, key: str | None, retry_for: float, tls: ssl.SSLContext | None
) -> Settings:
    return Settings(
        _address(os.environ.get("TOOLHUB_URL", "") if url is None else url),
        _key(os.environ.get("TOOLHUB_KEY", "") if key is None else key),
        seconds("retry_for", retry_for),
        tls or httpx.create_ssl_context(),
    )


def seconds(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {value!r}.")
    return value


def _address(text: str) -> str:
    """The server's address, also from that of its API or its MCP endpoint."""
    advice = "Give `url` or TOOLHUB_URL as in http://127.0.0.1:8000."
    if not (text := _trimmed(text)):
        raise ValueError(f"Toolhub's address is missing. {advice}")
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ValueError(f"Toolhub's address cannot be read: {error}. {advice}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"Toolhub's address needs http:// or https://, and a host. {advice}")
    if url.userinfo or url.query or url.fragment:
        raise ValueError(f"Toolhub's address takes no user, query or fragment. {advice}")
    return re.sub(r"(/api/v1|/mcp)?/*$", "", str(url), count=1)


def _key(text: str) -> str:
    key = re.sub(r"(?i)^bearer\s+", "", _trimmed(text))
    if not key:
        raise ValueError(
            "The agent's key is missing. Give `key` or TOOLHUB_KEY; `toolhub agent add` prints one."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise ValueError("The agent's key has a space or a non-ASCII character in it.")
    return key


def _trimmed(text: str) -> str:
    return text.lstrip("\ufeff").strip()
