"""An interpreter that imports Toolhub's libraries once, and then forks for each command.

Run as a script, `fork_server.py SOCKET manage.py ARGUMENTS` stands in for a command in a shell.
"""

import atexit
import contextlib
import gc
import importlib
import json
import os
import runpy
import select
import socket
import sys

# None of these reads the settings, or a variable that `forked_commands` leaves out, as it loads.
_PRELOADED = """
    a2wsgi billiard celery.apps.worker dateutil.parser httpx jwt kombu.transport.redis psutil redis
    uvicorn.lifespan.on uvicorn.protocols.http.httptools_impl uvloop whitenoise.middleware
    cryptography.hazmat.primitives.asymmetric.ed25519 cryptography.hazmat.primitives.ciphers.aead
    django.contrib.admin django.core.management django.db.migrations.executor django.test
    django.db.backends.postgresql.base django.db.backends.sqlite3.base
    django.template.defaulttags django.utils.log django.views.debug django.views.generic
    email_validator pydantic.dataclasses pydantic.networks
    mcp.client.streamable_http mcp.server.streamable_http_manager
    toolhub.cli toolhub.policy.yaml_nodes toolhub.tools.loading
""".split()  # noqa: SIM905


def order(address, arguments, env, cwd, streams):
    """Start a command on these three file descriptors.

    The socket that is returned gives two lines: the command's process id, and later its exit
    status. The process stays a zombie until the socket is shut, as a child does until a wait.
    """
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"\n"], streams)
    connection.sendall(json.dumps([arguments, env, cwd]).encode() + b"\n")
    return connection


def read_number(connection):
    line = b""
    while not line.endswith(b"\n"):
        line += (byte := connection.recv(1))
        assert byte, "The fork server has gone."
    return int(line)


def serve(descriptor):
    """Take orders until the standard input closes. Each fork also ends by leaving this."""
    status = 1
    atexit.register(lambda: _end(status))  # It is the first, and so runs last.
    try:
        _take_orders(descriptor)
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def _end(status):
    """End without freeing each module, which would be half of what a short command costs."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _take_orders(descriptor):
    gc.disable()
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    listener = socket.socket(fileno=descriptor)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return _carry_out(connection)
        connection.close()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return listener.close()


def _carry_out(connection):
    streams = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile("rb") as lines:
        arguments, env, cwd = json.loads(lines.readline())
    if (pid := os.fork()) == 0:
        connection.close()
        return _become(arguments, env, cwd, streams)
    try:
        for descriptor in 0, 1, 2, *streams:
            os.close(descriptor)
        connection.sendall(b"%d\n" % pid)
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        connection.sendall(b"%d\n" % (end.si_status * (1 if end.si_code == os.CLD_EXITED else -1)))
        connection.recv(1)
        os.waitpid(pid, 0)
    finally:
        os._exit(0)


def _become(arguments, env, cwd, streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    with order(sys.argv[1], sys.argv[2:], dict(os.environ), os.getcwd(), [0, 1, 2]) as ordered:  # noqa: PTH109
        read_number(ordered)
        sys.exit(read_number(ordered))
