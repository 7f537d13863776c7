"""Read the policy in force, and take the locks that keep it from changing under a verdict."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.db.models import Exists, QuerySet

from toolhub.audit import witness
from toolhub.audit.models import Checkpoint
from toolhub.audit.signatures import Signed
from toolhub.calls.models import Installation, PolicyVersion
from toolhub.database.locks import AdvisoryLock
from toolhub.database.statements import Query, Select
from toolhub.policy.evaluation import EMPTY, Policy
from toolhub.policy.parsing import load

EMPTY_TEXT = "rules: []\n"
_JUDGING = 0x746F6F6C_68756201  # Any number will do that no other lock has.

_was_paused = False


@Select
def _state(number: int, signature: str) -> QuerySet[Any]:
    has_checkpoint = Exists(Checkpoint.objects.filter(number=number, signature=signature))
    return Installation.objects.values_list("policy", "policy__digest", "is_paused", has_checkpoint)


@dataclass(frozen=True)
class InForce:
    number: int
    """The policy's version, which is 0 until one has been applied."""
    digest: str
    is_paused: bool
    is_rolled_back: bool = False
    """Whether the database is an older copy whose calls have yet to be made unknown."""

    @property
    def policy(self) -> Policy:
        """Return the parsed policy. A process parses each version once, as that can be slow."""
        return _parsed(self.number, self.digest) if self.number else EMPTY


def query(seen: Signed | None = None) -> Query:
    """Return the query that `in_force` makes, for `read_ahead`."""
    return _state, (seen.says["number"], seen.signature) if seen else (0, "")


def in_force(seen: Signed | None = None) -> InForce:
    """Read the policy's version and the pause switch, in one query.

    Whoever could start or end a call gives `witness.newest()`, so that it also detects a rollback.
    """
    global _was_paused
    [(number, digest, is_paused, has_it)] = _state(*query(seen)[1])
    _was_paused = is_paused
    is_rolled_back = bool(seen and not has_it and witness.is_unrecorded(seen))
    return InForce(number or 0, digest or "", is_paused, is_rolled_back)


def is_known_to_be_paused() -> bool:
    """Return whether Toolhub is paused, for a message and never for a decision.

    It costs no query unless this process has seen a pause. Each submission, decision and round of
    the sweep reads the switch, so the answer is a second late at most.
    """
    return _was_paused and in_force().is_paused


@lru_cache(maxsize=2)
def _parsed(number: int, digest: str) -> Policy:
    return load(PolicyVersion.objects.get(id=number).text)


def current_version() -> PolicyVersion | None:
    return Installation.objects.select_related("policy").get().policy


def judging() -> AdvisoryLock:
    """Return the shared lock to take before reading the policy to judge a call."""
    return AdvisoryLock(_JUDGING, is_shared=True)


def start_judging() -> None:
    judging().take()


def block_judging() -> None:
    """Wait for the transactions that are judging calls, and keep new ones out until the commit."""
    AdvisoryLock(_JUDGING).take()


def lock_installation() -> None:
    """Take, until the commit, the one lock for what spans calls, such as totals and resources."""
    Installation.objects.select_for_update(no_key=True).values_list("id").get()
