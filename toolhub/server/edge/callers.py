"""Find whose share of the threads a request uses. The views still authenticate it."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable
from importlib import import_module

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.db import InterfaceError, OperationalError
from django.http.cookie import parse_cookie

from agents.api.authentication import key_in
from agents.identity import keys
from agents.models import Agent
from toolhub.server.edge.asgi_messages import Message
from toolhub.server.edge.threads import Place, Threads, as_a_request, place

REMEMBER_SECONDS = 60
MAX_WAITING = 5000
MAX_WAITING_ANONYMOUS = 500

Lookup = Callable[[str], str | None]


class Busy(Exception):
    """The caller has too many requests waiting already."""


class Callers:
    """All the keys and sessions of one agent or person use one share.

    Anonymous requests have four, so that a flood of one kind delays none of the others: looking up
    a credential, reading a public page, sending a form, and waiting for the identity provider.
    """

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._known: OrderedDict[bytes, tuple[float, str]] = OrderedDict()

    async def admit(self, scope: Message, *, takes_key: bool) -> Place:
        """Give the current request its place in a queue, or raise `Busy`."""
        address = (scope.get("client") or [""])[0]
        lookup, secret = _credential(scope, takes_key)
        if secret and (owner := await self._owner(lookup, secret, address)):
            return self._join(owner, None, MAX_WAITING)
        if settings.OIDC_ISSUER and scope["path"].startswith("/login/sso"):
            return self._join("sign-ons", address, MAX_WAITING_ANONYMOUS)
        is_form = not takes_key and scope["method"] not in ("GET", "HEAD")
        return self._join("forms" if is_form else "visitors", address, MAX_WAITING_ANONYMOUS)

    def _join(self, share: str, address: str | None, most: int) -> Place:
        joined = self._threads.shares.place(share, address)
        if len(joined.lane.waiting) >= most:
            raise Busy(f"{most:,} requests of yours are waiting already. Try again shortly.")
        place.set(joined)
        return joined

    async def _owner(self, lookup: Lookup, secret: str, address: str) -> str | None:
        now, digest = time.monotonic(), hashlib.sha256(secret.encode()).digest()
        while self._known and next(iter(self._known.values()))[0] < now:
            self._known.popitem(last=False)
        if known := self._known.get(digest):
            return known[1]
        self._join("lookups", address, MAX_WAITING)
        try:
            owner: str | None = await self._threads.run(as_a_request, lookup, secret)
        except (OperationalError, InterfaceError):
            return None  # The view will meet the outage too, and report it.
        if owner:
            self._known.setdefault(digest, (now + REMEMBER_SECONDS, owner))
        return owner


def _credential(scope: Message, takes_key: bool) -> tuple[Lookup, str]:
    def header(name: bytes, separator: bytes) -> str:
        values = (value for key, value in scope["headers"] if key == name)
        return separator.join(values).decode("latin-1")

    if takes_key:
        return _owner_of_key, key_in(header(b"authorization", b","))
    cookies = parse_cookie(header(b"cookie", b"; "))
    return _owner_of_session, cookies.get(settings.SESSION_COOKIE_NAME, "")


def _owner_of_key(secret: str) -> str | None:
    if (owner := keys.owner_of(secret)) is None:
        return None
    return f"{'agent' if isinstance(owner, Agent) else 'person'} {owner.pk}"


def _owner_of_session(session_key: str) -> str | None:
    if not session_key.isalnum():  # PostgreSQL raises on a NUL, which a cookie can spell.
        return None
    person = import_module(settings.SESSION_ENGINE).SessionStore(session_key).get(SESSION_KEY)
    return f"person {person}" if person else None
