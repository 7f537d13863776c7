"""Ending a pool completely."""

import contextlib
import os
import signal

import psutil


def kill_session(leader: int) -> None:
    """Kill every process in a session: a pool, and whatever its tools left running."""
    for pid in sorted(psutil.pids(), key=lambda pid: pid == leader):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)
