"""Check what needs no database: this process's settings, and this machine."""

import difflib
import os
import shutil
import sys
from contextlib import redirect_stdout
from ipaddress import ip_network
from pathlib import Path

import httpx
import redis
from django.conf import settings
from django.db import connection

from agents import web
from toolhub import environment
from toolhub.broker import redis_transport
from toolhub.calls.deployment import catalogue
from toolhub.display import counted, listed
from toolhub.ops.doctor.findings import Findings, failure, ok, warning
from toolhub.tools.loading import LoadError, load

SHORTEST_SECRET = 50  # What `manage.py check --deploy` asks of the secret key.
LEAST_FREE_BYTES = 100 * 1024**2
LOW_FREE_BYTES = 1024**3


def variables() -> Findings:
    known = sorted(environment.asked_for)
    for name in sorted(os.environ.keys() - known):
        # Others may be meant for a client or for a tool.
        if name.upper().startswith("TOOLHUB_") and (
            like := difflib.get_close_matches(name.upper(), known, 1, cutoff=0.85)
        ):
            yield warning(f"{name} is not a setting.", f"Did you mean {like[0]}?")
    if len(settings.SECRET_KEY) < SHORTEST_SECRET:
        yield warning(
            f"TOOLHUB_SECRET_KEY is shorter than {SHORTEST_SECRET} characters.",
            "It cannot be changed later, so if this installation is new, start again with a "
            "longer random one.",
        )
    for proxy in settings.TRUSTED_PROXIES:
        if proxy == "*":
            yield warning(
                "TOOLHUB_TRUSTED_PROXIES believes anyone, so a lock-out can be evaded.",
                "List the proxy's own address or network.",
            )
        elif not _is_network(proxy):
            yield failure(
                f"{proxy!r} in TOOLHUB_TRUSTED_PROXIES matches no proxy.",
                "Write an address or a network, such as 10.0.0.0/8.",
            )
    database = "SQLite" if connection.vendor == "sqlite" else "PostgreSQL"
    yield ok(f"{database}, with {'separate workers' if settings.REDIS_URL else 'its own worker'}.")


def _is_network(text: str) -> bool:
    try:
        return bool(ip_network(text))
    except ValueError:
        return False


def tools() -> Findings:
    try:
        with redirect_stdout(sys.stderr):
            toolbox = load(settings.TOOLS)
    except LoadError as error:
        yield failure(str(error).rstrip(".") + ".", "Mend that, or TOOLHUB_TOOLS.")
        return
    catalogue.set_toolbox(toolbox)
    if settings.TOOLS:
        yield ok(f"{counted(len(toolbox.tools()), 'tool')} from {listed(settings.TOOLS)}.")
    else:
        yield ok("No Python tools are named. To check some, give --tools or TOOLHUB_TOOLS.")


def broker() -> Findings:
    if not settings.REDIS_URL:
        yield ok("None is set, and none is needed: the server runs the tools.")
        return
    try:
        redis_transport.client().ping()
    except redis.RedisError as error:
        yield failure(
            f"Redis cannot be used: {str(error).rstrip('.')}.",
            "Start it, or mend TOOLHUB_REDIS_URL. Approved calls wait until then.",
        )
    else:
        yield ok("It answers.")


def files() -> Findings:
    home: Path = settings.HOME
    if not os.access(_nearest_folder(), os.W_OK | os.X_OK):
        yield failure(
            f"{home} cannot be written, so no database or checkpoint can be kept there.",
            "Give it to the account that runs Toolhub, or set TOOLHUB_HOME.",
        )
    # The other files beside the database hold nothing, or only what is public.
    private = [*home.glob("*.key*"), *home.glob("toolhub.sqlite3"), *home.glob("*.sqlite3-wal")]
    for path in sorted(private):
        if (mode := path.stat().st_mode & 0o777) & 0o077:
            yield failure(f"{path} is open to other accounts ({mode:o}).", f"Run: chmod 600 {path}")
    if home.exists() and (mode := home.stat().st_mode & 0o777) & 0o022:
        yield failure(f"Other accounts can write to {home} ({mode:o}).", f"Run: chmod 700 {home}")
    yield ok(f"No other account can read a key or a database in {home}.")


def disk() -> Findings:
    free = shutil.disk_usage(_nearest_folder()).free
    if free < LOW_FREE_BYTES:
        is_dire = free < LEAST_FREE_BYTES and connection.vendor == "sqlite"
        yield (failure if is_dire else warning)(
            f"Only {free >> 20:,} MiB are free at {settings.HOME}.",
            "Make room: with a full database, no call is taken or run.",
        )
    yield ok(f"{free / 1024**3:,.1f} GiB are free at {settings.HOME}.")


def _nearest_folder() -> Path:
    return next(filter(Path.exists, [settings.HOME, *settings.HOME.parents]))


def address() -> Findings:
    url = settings.PUBLIC_URL
    if not url:
        if connection.vendor != "sqlite":
            yield warning(
                "Servers answer only to this machine's own names.",
                "Set TOOLHUB_URL to the address that people and agents use.",
            )
        yield ok("TOOLHUB_URL is not set, so Toolhub is for this machine alone.")
        return
    if url.startswith("http:") and not web.links_are_loopback():
        yield warning(
            f"Passwords and keys travel to {url} unencrypted.",
            "Put a TLS proxy in front, and begin TOOLHUB_URL with https.",
        )
    if url.startswith("https:") and not settings.TRUSTED_PROXIES:
        yield failure(
            "No proxy is trusted, so every visitor seems to be the proxy, coming by http.",
            "Set TOOLHUB_TRUSTED_PROXIES to its address.",
        )
    yield from _reach(url)


def _reach(url: str) -> Findings:
    try:
        response = httpx.get(f"{url}/login", timeout=5)
    except httpx.HTTPError as error:
        # Only a warning: from inside a network, its public address is often out of reach.
        yield warning(
            f"{url} does not answer from here: {str(error).rstrip('.') or 'it timed out'}.",
            "Check its name, its certificate and the proxy, and that a server is running.",
        )
        return
    if response.status_code != 200 or settings.CSRF_COOKIE_NAME not in response.cookies:
        yield warning(
            f"{url}/login answers {response.status_code}, and not with Toolhub's sign-in.",
            "Have the proxy pass requests to a running server, with their Host header.",
        )
    elif url.startswith("https:") and "Strict-Transport-Security" not in response.headers:
        yield failure(
            f"The server behind {url} does not know that requests come by https.",
            "Have the proxy send X-Forwarded-Proto, and list it in TOOLHUB_TRUSTED_PROXIES.",
        )
    yield ok(f"{url} answers.")
