"""A service on this machine for HTTP tools to call, which can answer as badly as a real one."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


def reply(body=b"", status=200, **headers):
    """A whole reply, as it goes on the wire. It says that the service will hang up, as it does."""
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"Content_Type": "application/json", **headers}
    headers = {"Content_Length": len(body), "Connection": "close", **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items()]
    return f"HTTP/1.1 {status} X\r\n{''.join(lines)}\r\n".encode() + body


@contextmanager
def serving(tls=None):
    """Keeps `requests`, and writes the chunks of `answer(request)`. Then it hangs up, or stalls."""
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(
                method=self.command, target=self.path, headers=self.headers, body=body
            )
            service.requests.append(request)
            with suppress(ConnectionError):
                for chunk in service.answer(request):
                    self.wfile.write(chunk)
            if service.stalls:
                closing.wait()

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        service = SimpleNamespace(
            port=server.server_port,
            url=f"http://127.0.0.1:{server.server_port}",
            requests=[],
            answer=lambda request: [reply({"ok": True})],
            stalls=False,
        )
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield service
        finally:
            closing.set()
            server.shutdown()
            thread.join()
