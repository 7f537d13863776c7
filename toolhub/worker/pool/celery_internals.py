"""Use the undocumented parts of Celery, and of billiard, which forks its pool.

tests/test_library_internals.py lists them.
"""

import logging
import multiprocessing.process
import warnings
from typing import Any

from celery import Celery, signals
from celery.apps import worker as celery_worker

_main_process = multiprocessing.current_process()


def quiet_worker(app: Celery, **options: Any) -> Any:
    """Return a Celery worker that leaves logging and the reporting of failures to Toolhub."""

    class Worker(app.Worker):  # type: ignore[name-defined,misc]
        def install_platform_tweaks(self, worker: Any) -> None:
            super().install_platform_tweaks(worker)
            celery_worker.install_worker_term_handler(worker, verbose=False)  # type: ignore[attr-defined]

    signals.setup_logging.connect(_keep_our_logging, weak=False)
    # The warning advises --uid, which Toolhub does not have, and no message is ever unpickled.
    warnings.filterwarnings("ignore", message="You're running the worker with superuser")
    return Worker(quiet=True, **options)


def _keep_our_logging(**_: Any) -> None:
    """Celery logs each replaced process as an error. `LeaseKeeper` reports those that matter."""
    logging.getLogger("multiprocessing").disabled = True
    for name in "celery.worker", "celery.worker.request":
        logging.getLogger(name).addFilter(lambda one: "WorkerLostError" not in one.getMessage())


def allow_child_processes() -> None:
    """Let the tools in a forked pool process use `multiprocessing`.

    Billiard makes a daemon of its own the current process, and a daemon may not have children.
    """
    multiprocessing.process._current_process = _main_process  # type: ignore[attr-defined]


def grow(pool: Any) -> None:
    """Fork one more process. If that fails, undo what billiard did, as it could not recover."""
    inner = pool._pool
    try:
        pool.grow()
        pool.maintain_pool()
    except (OSError, MemoryError):
        for unborn in [process for process in inner._pool if process.pid is None]:
            inner._pool.remove(unborn)
            inner._process_cleanup_queues(unborn)
        inner._processes -= 1
        if inner._putlock:
            inner._putlock.shrink()
        raise


def shrink_by(pool: Any, process: Any) -> None:
    """Shrink a pool by sending SIGTERM to this process. Billiard would choose the oldest."""
    pool._pool._iterinactive = lambda: [process]
    pool.shrink()
