"""Sign in to a hosted server with the SDK's OAuth client, which keeps its tokens in the database.

The SDK refreshes tokens under a lock that it holds in the stored value. So one process uses each
refresh token, and no transaction is open while it does.
"""

import contextlib
import dataclasses
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import httpx2
from asgiref.sync import async_to_sync, sync_to_async
from django.db import InterfaceError, OperationalError, connection
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from toolhub.audit.actors import Actor
from toolhub.calls.refusals import Refusal
from toolhub.sources import actions
from toolhub.sources.mcp.client import failures
from toolhub.sources.mcp.client.connection import tls_context
from toolhub.sources.mcp.client.probe import probe_one
from toolhub.sources.mcp.server import PRESS_CONNECT, Server
from toolhub.sources.mcp.sign_ins import Value, missing_scopes
from toolhub.sources.models import SignInValue, Source
from toolhub.sources.observations import tidy

Result = TypeVar("Result")

_LONGEST_SCOPES = 2000


def start(source: Source, *, callback: str, session: str, actor: Actor) -> str | None:
    """Begin a sign-in that only this browser session can finish, and return where it is made.

    `callback` is the address to come back to, with `{issuer_hash}` in its path. A client that
    acts as itself needs no browser, so it is connected at once and nothing is returned.
    """
    current = source.server
    if not current.can_sign_in:
        raise Refusal("Only a remote server with no Authorization header can be connected.")
    server = dataclasses.replace(current, sign_in=uuid.uuid4().hex)
    auth = auth_for(server, callback)
    with _refusing(server):
        if "grant" in server.oauth:
            async_to_sync(auth.refresh)()
            actions.connect(server, async_to_sync(probe_one)(server), actor=actor)
            return None
        if "client_id" in server.oauth and "issuer" not in server.oauth:
            # The secret goes only to this issuer, whose page the admin sees before it is sent.
            found = async_to_sync(auth.discover)()
            _issuer(server.name, server.sign_in).replace(None, found.authorization_server.issuer)
        scopes = (missing_scopes(source.name, current.sign_in).get() or "").split()
        if scopes and (tokens := async_to_sync(auth_for(current).get_tokens)()):
            scopes += tokens.requested_scopes
        begin = async_to_sync(auth.start_authorization)
        return begin(session_id=session, additional_scopes=scopes).url


def finish(source: Source, url: str, *, session: str, actor: Actor) -> Source:
    """Exchange the code in the address that the browser came back to, and connect the source."""
    server = source.server
    with _refusing(server):
        exchange = async_to_sync(_app(server).finish_authorization)
        result = exchange(url, user_id=source.name, session_id=session)
    server = dataclasses.replace(server, sign_in=result.account or "")
    return actions.connect(server, async_to_sync(probe_one)(server), actor=actor)


def disconnect(name: str, *, actor: Actor) -> bool:
    """Stop using a source's tokens and delete them. Return whether their issuer revoked them."""
    server = actions.disconnect(name, actor=actor)
    try:
        return async_to_sync(auth_for(server).delete_tokens)()
    except oauth.OAuthError:
        return False
    finally:
        SignInValue.objects.filter(source=server.name, sign_in=server.sign_in).delete()


def auth_for(server: Server, callback: str | None = None) -> oauth.UserAuth:
    """Return the httpx `auth` that adds a fresh token to requests for this server alone."""
    return _app(server, callback).auth(server.url, user_id=server.name, account=server.sign_in)


async def explain(server: Server, error: BaseException) -> failures.NoToken | None:
    """Return the cause and remedy of an OAuth error. The issuer's own words may quote a token."""
    if not isinstance(error, oauth.OAuthError):
        return None
    if not isinstance(error, oauth.AuthorizationRequiredError):
        if isinstance(error, oauth.OAuthUnavailableError):
            return failures.NoToken(f"its token cannot be renewed just now ({error.reason})")
        return failures.NoToken(f"its sign-in does not work ({error.reason}); {PRESS_CONNECT}")
    if error.reason != "insufficient_scope":
        return failures.NoToken(f"its sign-in has lapsed; {PRESS_CONNECT}")
    if error.challenge:
        with contextlib.suppress(OperationalError, InterfaceError):
            await _query(_note_missing_scopes, server, error.challenge.scopes)
    return failures.NoToken(f"its sign-in needs more scopes; {PRESS_CONNECT}")


class _Store:
    """The SDK's `OAuthStore` for one source."""

    def __init__(self, source: str) -> None:
        self._source = source

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await _query(self._value(key).get)

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await _query(self._value(key).replace, expected, value, ttl)

    def _value(self, key: oauth.StoreKey) -> Value:
        return Value(self._source, (key.context and key.context.account) or "", str(key))


def _app(server: Server, callback: str | None = None) -> oauth.OAuthApp:
    async def settings(context: oauth.AuthContext) -> oauth.ServerSettings:
        given, client = server.oauth, None
        stored = _issuer(server.name, context.account or "")
        if "client_id" in given and (issuer := given.get("issuer") or await _query(stored.get)):
            client = oauth.RegisteredClient(
                issuer=issuer,
                client_id=given["client_id"],
                client_secret=given.get("client_secret"),
                assertion_provider=_signer(given) if "private_key" in given else None,
            )
        scopes = given.get("scopes", "").split()
        if "grant" in given:
            return oauth.ServerSettings(
                client=client, scopes=scopes, grant=oauth.client_credentials
            )
        return oauth.ServerSettings(client=client, scopes=scopes or None)

    return oauth.OAuthApp(
        "Toolhub",
        store=_Store(server.name),
        redirect_uri=callback,
        server_settings=settings,
        http_client_factory=lambda: httpx2.AsyncClient(verify=tls_context()),
    )


def _signer(given: dict[str, str]) -> oauth.AssertionProvider:
    return SignedJWTParameters(
        issuer=given["client_id"],
        subject=given["client_id"],
        signing_key=given["private_key"],
        signing_algorithm=given.get("algorithm", "RS256"),
    ).create_assertion_provider()


def _issuer(source: str, sign_in: str) -> Value:
    return Value(source, sign_in, "issuer")


def _note_missing_scopes(server: Server, scopes: tuple[str, ...]) -> None:
    value = missing_scopes(server.name, server.sign_in)
    known = value.get()
    valid = (one for one in scopes if one.isascii() and one.isprintable() and not {*one} & {*'"\\'})
    text = " ".join(sorted({*(known or "").split(), *valid}))
    if 0 < len(text) <= _LONGEST_SCOPES and text != known:
        value.replace(known, text)


async def _query(job: Callable[..., Result], *arguments: Any) -> Result:
    def run() -> Result:
        try:
            return job(*arguments)
        except (OperationalError, InterfaceError):
            connection.close()  # A worker's thread would otherwise keep the broken connection.
            raise

    return await sync_to_async(run)()


@contextlib.contextmanager
def _refusing(server: Server) -> Iterator[None]:
    try:
        yield
    except oauth.PreRegistrationRequiredError as error:
        raise Refusal(
            f"{server.name} needs a client that you register yourself. Register one at "
            f"{tidy(error.issuer)} with the redirect URI {error.redirect_uri}, add its "
            '"clientId" and "clientSecret" under "oauth" in the file, and import that again.'
        ) from None
    except oauth.OAuthError as error:
        # Later sentences advise a programmer on the SDK's settings.
        cause = tidy(server.scrubber()(str(error)).partition(". ")[0].rstrip("."))
        raise Refusal(f"{server.name} was not connected. {cause}.") from None
