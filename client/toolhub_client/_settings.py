"""Gather the settings of a client's connections."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from toolhub_client._credentials import read_address, read_key

RETRY_SECONDS = 60
HOLD_SECONDS = 25
"""How long one request asks the server to wait. It is under the idle limit of common proxies."""


@dataclass(frozen=True, eq=False)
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
            # To keep few idle ones, httpx may close one that another thread is about to use.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=None),
        }


def read_settings(
    url: str | None, key: str | None, retry_for: float, tls: ssl.SSLContext | None
) -> Settings:
    try:
        address = str(httpx.URL(read_address(url)))
    except httpx.InvalidURL as error:
        raise ValueError(f"Toolhub's address cannot be read: {error}.") from None
    return Settings(
        address,
        read_key(key),
        seconds("retry_for", retry_for),
        tls or httpx.create_ssl_context(),
    )


def seconds(name: str, value: float) -> float:
    if not value >= 0:
        raise ValueError(f"{name} must be a number of seconds, 0 or more, not {value!r}.")
    return value


def check_options(options: Mapping[str, Any], known: frozenset[str]) -> None:
    """Refuse an unknown option of a guard or an adapter, and a `max_wait` that is not valid."""
    if unknown := options.keys() - known:
        listed = ", ".join(sorted(known))
        raise TypeError(f"There is no option {min(unknown)!r}; the options are {listed}.")
    if (max_wait := options.get("max_wait")) is not None:
        seconds("max_wait", max_wait)
