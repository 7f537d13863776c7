"""The ASGI application: Django on a fixed pool of threads, behind a thin async edge."""

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler

from toolhub.server.downloads import Downloads, handing_over
from toolhub.server.edge import Edge
from toolhub.server.mcp import McpEndpoint
from toolhub.server.threads import Threads
from toolhub.server.waiters import Waiters


def build(waiters: Waiters) -> Downloads:
    threads = Threads(handing_over(WSGIHandler()), settings.THREADS)
    return Downloads(Edge(threads, McpEndpoint(threads, waiters), waiters), threads)
