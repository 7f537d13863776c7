"""The embedded broker: kombu's in-memory transport, to whose consumer messages are handed directly.

Declaring it asynchronous gives it the event loop and pool that Celery uses with Redis, in place
of a polling loop. Only the worker's own event loop may call `deliver`.
"""

from typing import Any

from kombu.transport import memory


def deliver(message: dict[str, Any], queue: str) -> None:
    Transport.consuming._deliver(message, queue)


class Transport(memory.Transport):
    implements = memory.Transport.implements.extend(asynchronous=True)
    consuming: "Transport"

    def register_with_event_loop(self, connection: Any, loop: Any) -> None:
        Transport.consuming = self
