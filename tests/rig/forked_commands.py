"""Run `toolhub` commands in forks of an interpreter that has already imported the libraries.

Those imports are most of what a short command costs. Each command is still a process of its own,
which runs manage.py with its own settings. Servers, workers and the guides start the usual way.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "manage.py")]

# None of these reads the settings or the environment as it is imported.
_PRELOADED = [
    "cryptography.hazmat.primitives.asymmetric.ed25519",
    "cryptography.hazmat.primitives.ciphers.aead",
    "django.contrib.admin",
    "django.core.management",
    "django.db.backends.postgresql.base",
    "django.db.backends.sqlite3.base",
    "django.db.migrations.executor",
    "django.template.defaulttags",
    "django.utils.log",
    "django.views.debug",
    "django.views.generic",
    "psutil",
    "redis",
    "toolhub.cli",
    "toolhub.policy.yaml_nodes",
    "toolhub.tools.loading",
]
_STREAMS = ("stdin", "stdout", "stderr")
_busy = threading.Lock()


def run(command, *, env, cwd, input, timeout):
    """Do what `subprocess.run` does with `capture_output` and `text`, in a fork if one can."""
    can_fork = (
        sys.platform == "linux"
        and "PYTEST_VERSION" in os.environ  # A benchmark must time the whole command.
        and command[:2] == COMMAND
        and _read_at_start(env) == _USUAL
    )
    options = {"env": env, "cwd": cwd, "input": input, "timeout": timeout}
    if not (can_fork and _busy.acquire(blocking=False)):
        return subprocess.run(command, capture_output=True, text=True, **options)
    try:
        return _run_forked(command, **options)
    finally:
        _busy.release()


def _read_at_start(env):
    """The variables that take effect only as an interpreter starts."""
    names = [name for name in env if name.startswith(("PYTHON", "LC_", "LANG", "LD_"))]
    return {name: env[name] for name in names if name != "PYTHONDONTWRITEBYTECODE"}


_USUAL = _read_at_start(os.environ)


@cache
def _parent():
    module, pipes = [sys.executable, "-m", __name__], subprocess.PIPE
    parent = subprocess.Popen(module, env=_USUAL, cwd=ROOT, stdin=pipes, stdout=pipes, text=True)
    atexit.register(parent.communicate)
    return parent


def _run_forked(command, *, env, cwd, input, timeout):
    with tempfile.TemporaryDirectory(prefix="toolhub-command-") as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_text(input or "")
        order = [command[1:], env, str(cwd), folder, timeout]
        print(json.dumps(order), file=_parent().stdin, flush=True)
        status = int(_parent().stdout.readline())
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, status, stdout.read_text(), stderr.read_text())


def _take_orders():
    """Fork for each order, and answer with its exit status."""
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    while order := sys.stdin.readline():
        if (pid := os.fork()) == 0:
            return _become(*json.loads(order))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    return None


def _become(arguments, env, cwd, folder, timeout):
    signal.alarm(timeout)
    for number, name in enumerate(_STREAMS):
        with Path(folder, name).open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    _take_orders()
