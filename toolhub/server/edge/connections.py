"""Cut off clients that are too slow, or whose headers never end.

uvicorn has no settings for this, so its classes are extended. This is the only module that uses
its undocumented names, which tests/test_library_internals.py lists.
"""

import contextlib
import socket
import struct
import time
from collections.abc import Iterator
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

HEADER_SECONDS = 20.0
STALL_SECONDS = 30.0
CHECK_SECONDS = 2.0
MAX_HEADER_BYTES = 256 * 1024
MAX_PIPELINED = 100

_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n\r\n"
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Uvicorn(uvicorn.Server):
    _checked_at = 0.0

    async def on_tick(self, counter: int) -> bool:
        """Check all the connections in one pass, which costs far less than a timer for each."""
        if (now := time.monotonic()) - self._checked_at >= CHECK_SECONDS:
            self._checked_at = now
            for connection in list(self.server_state.connections):
                cast(Connection, connection).cut_if_slow(now)
        return await super().on_tick(counter)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `StopSignals` handles them, so that the worker drains before the waiters return.


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._awaited_since: float | None = time.monotonic()
        self._flowed_at = time.monotonic()
        self._unsent = self._header_bytes = 0
        self._unanswered: list[RequestResponseCycle] = []

    def connection_lost(self, exc: Exception | None) -> None:
        for cycle in self._unanswered:  # uvicorn tells only the last of pipelined requests.
            cycle.disconnected = not cycle.response_complete
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Any byte stops uvicorn's timer for an idle connection, even one that starts no request.
        if self._awaited_since is None and self.cycle.response_complete:
            self._awaited_since = time.monotonic()
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.transport.write(_TOO_LARGE + b"The headers exceed %d bytes." % MAX_HEADER_BYTES)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._unanswered = [cycle for cycle in self._unanswered if not cycle.response_complete]
        if len(self._unanswered) >= MAX_PIPELINED:
            raise OverflowError("too many pipelined requests")  # uvicorn answers 400, and closes.
        super().on_headers_complete()
        self._unanswered.append(self.cycle)
        self._awaited_since, self._header_bytes = None, 0

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def resume_writing(self) -> None:
        self._flowed_at = time.monotonic()
        super().resume_writing()

    def cut_if_slow(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent == 0 or unsent < self._unsent:
            self._flowed_at = now
        self._unsent = unsent
        if now - self._flowed_at > STALL_SECONDS:
            self._reset()
        elif self._awaited_since is not None and now - self._awaited_since > HEADER_SECONDS:
            self.transport.close()

    def _reset(self) -> None:
        """Drop what is unsent. `abort` alone does nothing to a transport that is closing."""
        with contextlib.suppress(OSError), self.transport.get_extra_info("socket").dup() as own:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            own.shutdown(socket.SHUT_RDWR)
        self.transport.abort()
