"""Store the tokens and other values of a source's OAuth sign-ins, encrypted.

Each press of Connect begins a sign-in with a new id. Its tokens are used only once that id is the
source's `sign_in`, which is set in the transaction that records it.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from toolhub.calls import crypto
from toolhub.sources.mcp.server import PRESS_CONNECT
from toolhub.sources.models import SignInValue, Source


@dataclass(frozen=True)
class Value:
    """One value that all servers and workers share."""

    source: str
    sign_in: str
    name: str

    def get(self) -> str | None:
        return self._text_of(SignInValue.objects.filter(key=self._key).first())

    def replace(self, expected: str | None, text: str | None, seconds: int | None = None) -> bool:
        """Store `text` if the value is still `expected`, and return whether it was."""
        row = SignInValue.objects.filter(key=self._key).first()
        if self._text_of(row) != expected:
            return False
        # Each encryption differs, so this matches nothing if another process has written since.
        unchanged = SignInValue.objects.filter(key=self._key, sealed=row.sealed if row else "")
        if text is None:
            return bool(unchanged.delete()[0])
        columns = {
            "sealed": crypto.encrypt(text, owner=f"sign-in {self._key}"),
            "expires_at": None if seconds is None else timezone.now() + timedelta(seconds=seconds),
        }
        if row:
            return bool(unchanged.update(**columns))
        try:
            with transaction.atomic():
                if not Source.objects.filter(pk=self.source).exists():
                    return False  # A broken reference would fail all who share the commit.
                SignInValue.objects.filter(expires_at__lte=timezone.now()).delete()
                SignInValue.objects.create(
                    key=self._key, source_id=self.source, sign_in=self.sign_in, **columns
                )
        except IntegrityError:
            return False
        return True

    @property
    def _key(self) -> str:
        return f"{self.source}/{self.sign_in}/{self.name}"

    def _text_of(self, row: SignInValue | None) -> str | None:
        if row is None or (row.expires_at and row.expires_at <= timezone.now()):
            return None
        return str(crypto.decrypt(row.sealed, owner=f"sign-in {self._key}"))


def missing_scopes(source: str, sign_in: str) -> Value:
    """Return the value that lists the scopes for want of which the server has refused calls."""
    return Value(source, sign_in, "missing scopes")


def fault_of(source: Source) -> str:
    """Return why an admin must connect a source, with the remedy, or else nothing."""
    if PRESS_CONNECT in source.error and source.server.can_sign_in:
        return source.error
    if source.sign_in and (scopes := missing_scopes(source.name, source.sign_in).get()):
        return f"some of its tools need more scopes ({scopes}); {PRESS_CONNECT}"
    return ""
