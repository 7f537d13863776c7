"""Build the ASGI application: Django on a fixed pool of threads, behind an async edge."""

from django.conf import settings

from toolhub.server.edge.application import Edge
from toolhub.server.edge.threads import Threads
from toolhub.server.edge.waiters import Waiters
from toolhub.server.mcp.endpoint import McpEndpoint


def build(waiters: Waiters) -> Edge:
    threads = Threads(settings.THREADS)
    return Edge(threads, McpEndpoint(threads, waiters), waiters)
