"""The viewer's time zone, for what the server must work out in it."""

from zoneinfo import ZoneInfo

from django.http import HttpRequest

COOKIE = "toolhub_zone"


def zone_of(request: HttpRequest) -> ZoneInfo:
    """The zone that the browser reports through live.js, or else UTC."""
    try:
        return ZoneInfo(request.COOKIES.get(COOKIE, "UTC"))
    except (KeyError, ValueError, OSError):
        return ZoneInfo("UTC")
