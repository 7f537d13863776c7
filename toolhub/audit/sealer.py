"""The job that keeps the record sealed."""

import logging
import time

from toolhub.audit import sealing
from toolhub.audit.signatures import BrokenRecord

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 1
"""Between checkpoints, so that a busy server does not fill its database with them."""

_LOOK_SECONDS = 5
_ROUND_SECONDS = 0.25


class Sealer:
    """Costs one indexed query while nothing waits, and a look at the head now and then."""

    def __init__(self) -> None:
        self._sealed_at = self._looked_at = float("-inf")
        self._obstacle = ""

    def __call__(self) -> None:
        now = time.monotonic()
        if now - self._sealed_at < PAUSE_SECONDS:
            return
        # Looking lets this machine witness the checkpoints that other servers make.
        if now - self._looked_at < _LOOK_SECONDS and not sealing.unsealed().exists():
            return
        self._looked_at = now
        try:
            # A backlog is sealed in short rounds, so that other writers get their turn.
            while (sealed := sealing.seal_batch()) == sealing.BATCH:
                if time.monotonic() - now > _ROUND_SECONDS:
                    return
        except BrokenRecord as error:
            if str(error) != self._obstacle:
                logger.error("Nothing is being sealed: %s.", error)
            self._obstacle = str(error)
            return
        self._obstacle = ""
        if sealed:
            self._sealed_at = now
