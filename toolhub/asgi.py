"""The ASGI application: Django on a fixed pool of threads, behind a thin async edge."""

from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler

from toolhub.server.downloads import Downloads, handing_over
from toolhub.server.edge import Edge
from toolhub.server.mcp import McpEndpoint
from toolhub.server.waiters import Waiters


def build(waiters: Waiters) -> Downloads:
    django: Any = WSGIMiddleware(handing_over(WSGIHandler()), workers=settings.THREADS)
    edge = Edge(django, McpEndpoint(django.executor, waiters), waiters)
    return Downloads(edge, django.executor)
