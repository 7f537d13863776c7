"""Check a policy file, and put all of it in force or none of it."""

from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db import transaction

from toolhub.audit.actors import Actor
from toolhub.audit.events import CONFIGURATION, log, timestamp
from toolhub.audit.signatures import hash_of
from toolhub.calls import policies, sweep
from toolhub.calls.deployment import declared_tools
from toolhub.calls.models import Installation, PolicyVersion, Registration
from toolhub.calls.models.installation import definition_of
from toolhub.calls.refusals import Conflict
from toolhub.calls.review.limit_totals import Recount
from toolhub.policy import linting, parsing
from toolhub.policy.evaluation import Policy

# An agent that keeps sending large calls must not keep a new limit from coming into force.
_MOST_TRIES = 5


def normalized(text: str) -> str:
    """Return a draft as it would be stored, whichever system or browser it came from."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def check_policy(text: str, *, groups: Collection[str]) -> Policy:
    """Parse a draft, and raise `PolicyError` if it could not be applied here."""
    expiry = timedelta(seconds=settings.EXPIRY_SECONDS)
    return parsing.parse(text, groups=groups, default_expiry=expiry)


def warnings_for(policy: Policy, agents: Collection[str] | None = None) -> list[str]:
    """Warn of patterns and argument names that fit no known tool, or none of `agents`."""
    registered = filter(None, (one.definition for one in Registration.objects.all()))
    definitions = [*registered, *map(definition_of, declared_tools.newest().values())]
    return linting.warnings(policy, {one.name: one.input_schema for one in definitions}, agents)


def apply_policy(
    text: str, *, groups: Collection[str], actor: Actor, replacing: int | None = None
) -> tuple[PolicyVersion, bool]:
    """Return the version now in force, and whether it is new. Raises `PolicyError`.

    `replacing` is the number of the version that an editor started from.
    """
    text = normalized(text)
    policy = check_policy(text, groups=groups)
    digest = hash_of(text)
    recount, tries = None, 0
    while True:
        if recount is None or recount.replaces != policies.in_force().number:
            recount = Recount(policy)
            recount.count_finished()
            recount.count_recent()
        recount.count_recent()  # This leaves little to count inside the transaction.
        tries += 1
        with transaction.atomic():
            is_counted = recount.count_last()
            policies.lock_installation()
            current = policies.current_version()
            if current and current.digest == digest:
                return current, False
            number = current.id if current else 0
            if replacing not in (None, number):
                raise Conflict(
                    "Someone else has applied a policy since you began. Compare it again."
                )
            if number == recount.replaces and (is_counted or tries >= _MOST_TRIES):
                version = _store(text, digest, actor)
                break
    if not is_counted:
        recount.count_recent()
    while sweep.follow_policy(actor):
        pass
    return version, True


def _store(text: str, digest: str, actor: Actor) -> PolicyVersion:
    version = PolicyVersion.objects.create(text=text, digest=digest, applied_by=str(actor))
    Installation.objects.update(policy=version)
    details = {"digest": digest, "created_at": timestamp(version.created_at)}
    log(CONFIGURATION, "policy_applied", actor=actor, version=version.id, **details)
    return version
