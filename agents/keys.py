"""Bearer keys: made at random, shown once, stored as a hash."""

import hashlib
import secrets

from django.db.models import Q, QuerySet
from django.utils import timezone

from agents.models import Agent, Caller, Key


def issue(owner: Caller) -> tuple[str, Key]:
    """A new key, and the row that will recognise it."""
    field, prefix = ("agent", "tha") if isinstance(owner, Agent) else ("person", "thp")
    secret = f"{prefix}_{secrets.token_hex(32)}"
    return secret, Key.objects.create(hash=_hash(secret), hint=secret[:10], **{field: owner})


def revoke_all(owner: Caller) -> list[str]:
    """End every key of an owner. Gives their hints, for the record."""
    live = _live(owner.keys.all())
    hints = list(live.values_list("hint", flat=True))
    live.update(expires_at=timezone.now())
    return hints


def owner_of(secret: str) -> Caller | None:
    found = Key.objects.filter(hash=_hash(secret)).select_related("agent", "person")
    for key in found:
        if key.expires_at is None or key.expires_at > timezone.now():
            return key.agent or key.person
    return None


def _live(keys: QuerySet[Key]) -> QuerySet[Key]:
    return keys.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()
