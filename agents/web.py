"""Give the address at which Toolhub is reached, and the limit on a text that people send."""

import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest

if TYPE_CHECKING:  # Commands and workers make links too, and have no other use for it.
    from rest_framework.request import Request

MAX_TEXT_CHARACTERS = 10_000
"""This limits a reason, a comment or a description, however it is sent."""


def base_url(request: "Request | HttpRequest") -> str:
    return str(settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}")


def link(path: str = "/") -> str:
    """Return the address of a page, where there is no request to take the host from."""
    return f"{settings.PUBLIC_URL or settings.LOCAL_URL}{path}"


def links_are_loopback() -> bool:
    """Return whether a `link` opens only on this machine."""
    host = (urlsplit(link()).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
