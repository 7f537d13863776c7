"""What a supervisor tells the pool that it starts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    worker_id: str
    name: str
    namespace: str
    concurrency: int
    specs: list[str]
    served: list[str]
    """The values of the option `queue` that this worker is for."""
    queues: list[str]
    """The broker's queues that it reads."""
    orders_fd: int
    """A stream to the pool's parent: one order in JSON a line. Its closing means stop."""
    reports_fd: int
    """Datagrams from the pool's processes: how they are doing and, when embedded, hints."""
    sources_fd: int
    """The door through which the pool's processes reach the worker's MCP sources."""
