"""Send a call from a pool process to the thread in its worker that is connected to the sources.

The pool inherits one end of a socket pair, so there is no address that another process could use.
For each call it passes a new socket through that pair, and writes one request on it. The thread
answers in lines of JSON: any progress, and then the outcome. Closing the socket cancels the call.
"""

import json
import socket
from collections.abc import Callable
from typing import Any

from toolhub.sources.proxy_errors import ProxyError
from toolhub.tools.errors import InvalidResult, NotSent, OutcomeUnknown, ToolError

ERRORS: dict[str, type[BaseException]] = {
    error.__name__: error
    for error in (NotSent, OutcomeUnknown, ProxyError, InvalidResult, ToolError)
}

_pool_socket: socket.socket | None = None


def use(pool_socket: socket.socket) -> None:
    global _pool_socket
    pool_socket.set_inheritable(False)
    _pool_socket = pool_socket


def encode(*message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


def ask(request: dict[str, Any], progress: Callable[[Any], object]) -> Any:
    """Have the worker's thread make a call, and return its result or raise its error."""
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as answers:
        try:
            with theirs:
                if _pool_socket is None:
                    raise NotSent("Only a worker can call a source.")
                socket.send_fds(_pool_socket, [b"."], [theirs.fileno()])
            ours.sendall(encode(request))
        except OSError:
            raise NotSent("The worker is stopping.") from None
        try:
            for line in answers:
                kind, value = json.loads(line)
                if kind == "result":
                    return value
                if kind in ERRORS:
                    raise ERRORS[kind](value)
                progress(value)
        except (OSError, ValueError):
            pass
    raise OutcomeUnknown(f"The worker stopped while it was calling the source {request['source']}.")
