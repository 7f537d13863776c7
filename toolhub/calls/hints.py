"""Nudges between processes. Any may be lost or repeated: the database is the only truth."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from django.db import transaction

if TYPE_CHECKING:
    from toolhub.calls.models import Call

logger = logging.getLogger(__name__)


class Hint(NamedTuple):
    kind: Literal["run", "changed", "finished"]
    id: str
    queue: str = ""
    """For `run`: the behaviour of the tool, since only workers that hold it can run the call."""


_carry: Callable[[Hint], object] | None = None


def connect(carry: Callable[[Hint], object] | None) -> None:
    """Say how this process passes hints on. `carry` must not block."""
    global _carry
    _carry = carry


def send(hint: Hint) -> None:
    """Pass a hint on once the transaction has committed. A failure is left to the sweep."""

    def after_commit() -> None:
        try:
            if _carry:
                _carry(hint)
        except Exception as error:
            logger.warning("A hint about %s was lost: %r", hint.id, error)

    transaction.on_commit(after_commit)


def dispatch(call: "Call") -> None:
    """Tell the workers of a call that is queued, or that awaits its preview."""
    send(Hint("run", str(call.id), call.definition.behaviour))
