"""Limit the processor time that checking one value against a schema may take.

It counts the thread's own time, so a busy machine refuses nothing that an idle one accepts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic, thread_time
from typing import Any, Self

from toolhub.tools import jsontext
from toolhub.tools.errors import Fault

SECONDS = 0.2
SECONDS_A_MEBIBYTE = 0.15
IN_A_WORKER = 10.0
"""The seconds for a check in a worker, which must not refuse what a faster machine accepted."""

OUT_OF_TIME = Fault(
    (), "it takes too long to check against the schema; send fewer, shorter or flatter values"
)

# A check that has taken few steps for its value's size is slow only because the machine is, or
# because the garbage collector ran. It may go on for this many times as long.
_OVERRUN_FACTOR = 4
_FEW_STEPS = 5000
_FEW_STEPS_A_MEBIBYTE = 250_000

# What a check still gets when others have used up the time that it shares with them.
_LEAST_SECONDS = 0.002


class OutOfTime(Exception):
    """A check has used up its time."""


@dataclass
class _Allowance:
    seconds: float


_shared: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def sharing(seconds: float = SECONDS) -> Iterator[None]:
    """Give all the checks made in this block one allowance between them."""
    token = _shared.set(_Allowance(seconds))
    try:
        yield
    finally:
        _shared.reset(token)


class Deadline:
    """The time for one check of `value`. A large value gets more."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._allowance = _shared.get() or _Allowance(SECONDS)
        self._seconds = self._allowance.seconds + _LEAST_SECONDS
        self._few_steps = _FEW_STEPS * min(1, self._seconds / SECONDS)
        self._start = thread_time()
        self._next_check = monotonic() + self._seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._allowance.seconds = max(0, min(self._allowance.seconds, self.left))

    @property
    def left(self) -> float:
        return self._start + self._seconds - thread_time()

    @property
    def is_near(self) -> bool:
        """Return whether to leave out work that would only improve an error message."""
        return self.left < SECONDS / 2

    def check(self, steps: int = 1) -> None:
        """Count steps, of about a microsecond each, and raise `OutOfTime` once the time is up."""
        self._few_steps -= steps
        # The wall clock is much cheaper to read, and never runs slower than the thread's.
        if monotonic() >= self._next_check:
            if (left := self._left_for_its_size()) > 0:
                self._next_check = monotonic() + left
            elif self._few_steps < 0 or -left > self._seconds * (_OVERRUN_FACTOR - 1):
                raise OutOfTime
            else:
                self._next_check = monotonic() + _LEAST_SECONDS

    def timeout(self) -> float:
        """Return the seconds to give to work that has no steps to count, or raise `OutOfTime`."""
        if (left := self._left_for_its_size()) <= 0:
            self.check(_FEW_STEPS_A_MEBIBYTE // 100)
        return max(left, _LEAST_SECONDS)

    def _left_for_its_size(self) -> float:
        if self._value is not None:  # Measured only now, since most checks never come to this.
            with self.paused():
                mebibytes = len(jsontext.dumps(self._value)) / 2**20
            self._seconds += SECONDS_A_MEBIBYTE * mebibytes
            self._few_steps += _FEW_STEPS_A_MEBIBYTE * mebibytes
            self._value = None
        return self.left

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out work that is done only once, such as compiling a part of the schema."""
        start = thread_time()
        yield
        self._start += thread_time() - start
