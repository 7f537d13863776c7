"""Jobs that repeat on a thread of their own, and outlast a database that comes and goes."""

import logging
import threading
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)


class Periodic:
    def __init__(self, name: str, seconds: float, job: Callable[[], object]) -> None:
        self._seconds = seconds
        self._job = job
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=2)

    def _repeat(self) -> None:
        in_outage = False
        while not self._stopping.wait(self._seconds):
            try:
                self._job()
                in_outage = False
            except (OperationalError, InterfaceError) as error:
                if not in_outage:
                    logger.error("The %s waits for the database: %s", self._thread.name, error)
                in_outage = True
                connection.close()
            except Exception:
                logger.exception("The %s failed, and will try again.", self._thread.name)
        connection.close()
