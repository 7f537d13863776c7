"""The policy that is in force."""

from dataclasses import dataclass
from functools import lru_cache

from toolhub.calls.models import Installation, PolicyVersion
from toolhub.database.statements import Select
from toolhub.policy.evaluation import EMPTY, Policy
from toolhub.policy.parsing import parse

EMPTY_TEXT = "rules: []\n"

_state = Select(lambda: Installation.objects.values_list("policy", "policy__digest", "is_paused"))


@dataclass(frozen=True)
class InForce:
    number: int
    """0 until a policy has been applied."""
    policy: Policy
    is_paused: bool


def in_force() -> InForce:
    """One query. A version is parsed once in each process."""
    [(number, digest, is_paused)] = _state()
    return InForce(number or 0, _parsed(number, digest) if number else EMPTY, is_paused)


@lru_cache(maxsize=2)
def _parsed(number: int, digest: str) -> Policy:
    return parse(PolicyVersion.objects.get(id=number).text, default_expiry=None)


def current_version() -> PolicyVersion | None:
    return Installation.objects.select_related("policy").get().policy


def take_turns() -> None:
    """Hold, until the commit, the one lock for what spans calls, such as totals and resources."""
    Installation.objects.select_for_update(no_key=True).values_list("id").get()
