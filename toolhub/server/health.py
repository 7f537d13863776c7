"""Probes for a load balancer."""

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, JsonResponse

from toolhub.calls import catalogue, policies
from toolhub.calls.keeper import live_workers


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """200 only when a call could run."""
    checks = _database_and_worker() | {"broker": _broker()}
    is_ready = set(checks.values()) == {"ok"}
    body = {"status": "ok" if is_ready else "unavailable", "checks": checks}
    return JsonResponse(body, status=200 if is_ready else 503)


def _database_and_worker() -> dict[str, str]:
    try:
        holdings = list(live_workers().values_list("behaviours", flat=True))
        is_paused = policies.in_force().is_paused
    except (OperationalError, InterfaceError):
        return {"database": "unreachable"}
    if is_paused:
        return {"database": "ok", "worker": "paused"}
    offered = {tool.definition.behaviour for tool in catalogue.offered().values()}
    if not holdings:
        return {"database": "ok", "worker": "none is running"}
    if offered and not any(offered.intersection(held) for held in holdings):
        return {"database": "ok", "worker": "none holds this server's tools"}
    return {"database": "ok", "worker": "ok"}


def _broker() -> str:
    if not settings.REDIS_URL:
        return "ok"
    import redis  # Here, because it would cost an embedded server memory for nothing.

    from toolhub.server.redis_bus import client

    try:
        client().ping()
    except redis.RedisError:
        return "unreachable"
    return "ok"
