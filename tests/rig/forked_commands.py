"""Run `toolhub` commands in forks of an interpreter that has already imported the libraries.

Those imports are half of what starting costs. Each command is still a process of its own, which
runs manage.py with its own settings. A pool starts the usual way, and so does a guide's server.
"""

import atexit
import math
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import psutil

from tests.rig import fork_server

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "manage.py")]
NOT_FORKED = {"PYTHON_NOT_FORKED": "1"}
"""With this in its environment, a command starts the usual way."""

# A benchmark must time the whole command.
_CAN_FORK = sys.platform == "linux" and "PYTEST_VERSION" in os.environ
_SERVE = (
    "import os, sys; sys.path[0] = os.getcwd(); "  # As for manage.py, whatever its folder.
    "from tests.rig.fork_server import serve; serve(%d)"
)
_starting = threading.Lock()


class Fork(psutil.Process):
    """A forked command, which behaves as a `psutil.Popen` does although it is not our child."""

    def __init__(self, command, env, cwd, streams):
        numbers = [stream.fileno() for stream in streams]
        self._connection = fork_server.order(_address(env), command[1:], env, str(cwd), numbers)
        self._reading, self.returncode = threading.Lock(), None
        super().__init__(fork_server.read_number(self._connection))

    def poll(self):
        with self._reading:
            if self.returncode is None and _is_readable(self._connection):
                with self._connection as connection:
                    self.returncode = fork_server.read_number(connection)
                    connection.shutdown(socket.SHUT_WR)
                    connection.recv(1)  # It closes once the process has been reaped.
            return self.returncode

    def wait(self, timeout=None):
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise psutil.TimeoutExpired(timeout, self.pid)
            time.sleep(0.01)
        return self.returncode


def _is_readable(connection):
    poller = select.poll()  # `select` refuses the high descriptors of a long test run.
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def start(command, *, env, cwd, streams):
    """Start a command on these three files, in a fork if one can."""
    if _CAN_FORK and command[:2] == COMMAND and _read_at_start(env) == _USUAL:
        return Fork(command, env, cwd, streams)
    stdin, stdout, stderr = streams
    return psutil.Popen(command, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)


def run(command, *, env, cwd, input, timeout):
    """Do what `subprocess.run` does with `capture_output` and `text`."""
    with ExitStack() as opened:
        streams = [opened.enter_context(tempfile.TemporaryFile("a+")) for _ in range(3)]
        streams[0].write(input or "")
        streams[0].seek(0)
        process = start(command, env=env, cwd=cwd, streams=streams)
        try:
            status = process.wait(timeout)
        except BaseException:
            process.kill()
            process.wait()
            raise
        for stream in streams:
            stream.seek(0)
        return subprocess.CompletedProcess(command, status, streams[1].read(), streams[2].read())


def for_a_shell(env):
    """What a shell with these variables runs in place of a short command. It passes no signal."""
    if not _CAN_FORK:
        return COMMAND
    return [sys.executable, "-I", "-S", fork_server.__file__, _address(env), COMMAND[1]]


def _read_at_start(env):
    """The variables that take effect only as an interpreter starts, or as a library loads."""
    names = [name for name in env if name.startswith(("PYTHON", "LC_", "LANG", "LD_", "OTEL_"))]
    return frozenset((name, env[name]) for name in names if name != "PYTHONDONTWRITEBYTECODE")


_USUAL = _read_at_start(os.environ)


def _address(env):
    with _starting:
        return _start_server(_read_at_start(env))


@cache
def _start_server(variables):
    folder = tempfile.mkdtemp(prefix="toolhub-forks-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-c", _SERVE % listener.fileno()],
            env=dict(variables),
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # So that no fork takes its own for a file that can be sought.
            pass_fds=[listener.fileno()],
        )
        atexit.register(server.communicate)
        return listener.getsockname()
