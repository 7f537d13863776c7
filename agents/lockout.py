"""What the sign-in lock-out counts against."""

from typing import Any

from django.http import HttpRequest

from toolhub.calls.crypto import keyed_hash


def lockout_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    return counted_as((credentials or {}).get("username") or request.POST.get("username", ""))


def counted_as(name: object) -> str:
    """One value for a name however it is typed. A hash, since people type passwords there too."""
    return keyed_hash("lock-out", str(name).strip().lower())
