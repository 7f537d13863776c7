"""What the sign-in lock-out counts against."""

from typing import Any

from django.http import HttpRequest


def lockout_name(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """One name, however it is typed."""
    typed = (credentials or {}).get("username") or request.POST.get("username", "")
    return str(typed).strip().lower().replace("\0", "")[:150]
