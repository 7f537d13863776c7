"""Reading `TOOLHUB_*` variables, with errors that name the variable and the remedy."""

import contextlib
import math
import os
import secrets
import tempfile
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured

asked_for: set[str] = set()
"""The names of the settings, once they have been loaded."""

creates_home = True
"""False for commands that must find the home as it is. Without a key they get a throwaway one."""


class BadSetting(Exception):
    """Not `ImproperlyConfigured`, which Django's command runner would swallow."""


def text(name: str, default: str = "") -> str:
    asked_for.add(name)
    return os.environ.get(name, "").strip() or default


def choice(name: str, default: str, *others: str) -> str:
    value = text(name, default).lower()
    if value not in (default, *others):
        raise BadSetting(f"{name} must be {' or '.join([default, *others])}: not {text(name)!r}.")
    return value


def names(name: str) -> list[str]:
    return [part.strip() for part in text(name).split(",") if part.strip()]


def networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(one, strict=False) for one in names(name)]
    except ValueError as error:
        raise BadSetting(f"{name} must list networks, such as 10.0.0.0/8: {error}.") from None


def number(name: str, default: float) -> float:
    try:
        value = float(text(name, str(default)))
    except ValueError:
        value = math.nan
    if not 0 < value < 1e12:
        raise BadSetting(f"{name} must be a number above 0, such as {default}: not {text(name)!r}.")
    return value


def count(name: str, default: int) -> int:
    value = number(name, default)
    if not value.is_integer():
        raise BadSetting(f"{name} must be a whole number, such as {default}: not {text(name)!r}.")
    return int(value)


def url(name: str, *schemes: str) -> SplitResult | None:
    if not text(name):
        return None
    try:
        parts = urlsplit(text(name))
        is_valid = parts.scheme in schemes and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise BadSetting(f"{name} must be a valid URL that starts with {schemes[0]}://.")
    return parts


def public_url() -> SplitResult | None:
    parts = url("TOOLHUB_URL", "https", "http")
    if parts and (not parts.hostname or parts.path.strip("/")):
        raise BadSetting("TOOLHUB_URL must be a host with no path: https://toolhub.example.com.")
    return parts


def home() -> Path:
    given = text("TOOLHUB_HOME") or platformdirs.user_data_dir("toolhub", appauthor=False)
    return Path(given).expanduser().resolve()


def database(home: Path) -> dict[str, Any]:
    common = {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    if not url("TOOLHUB_DATABASE_URL", "postgresql", "postgres"):
        options = {
            "timeout": 15,
            "init_command": (
                "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA wal_autocheckpoint=4000"
            ),
        }
        path = home / "toolhub.sqlite3"
        return {"ENGINE": "toolhub.database.sqlite", "NAME": path, "OPTIONS": options, **common}
    try:
        config: dict[str, Any] = environ.Env.db_url_config(text("TOOLHUB_DATABASE_URL"))
    except ImproperlyConfigured as error:
        raise BadSetting(f"TOOLHUB_DATABASE_URL cannot be read: {error}") from None
    defaults = {
        "connect_timeout": 5,
        "keepalives_idle": 30,
        "keepalives_interval": 5,
        "tcp_user_timeout": 20_000,
        "application_name": "toolhub",
        # A process that is paused or cut off in mid-transaction must not keep its locks.
        # And compiling a search, which the planner takes for a long one, is slower than running it.
        "options": "-c idle_in_transaction_session_timeout=20s -c jit=off",
    }
    config |= {"ENGINE": "toolhub.database.postgresql", **common}
    return {**config, "OPTIONS": {**defaults, **config.get("OPTIONS", {})}}


def secret_key(home: Path) -> str:
    """The supplied key or, on SQLite, the one generated beside the database."""
    supplied = text("TOOLHUB_SECRET_KEY")
    if text("TOOLHUB_DATABASE_URL"):
        if not supplied:
            raise BadSetting(
                "On PostgreSQL, set TOOLHUB_SECRET_KEY, the same for every server and worker. "
                "Make one with: python -c 'import secrets; print(secrets.token_urlsafe(48))'"
            )
        return supplied
    try:
        if not (creates_home or (home / "secret.key").exists()):
            return supplied or secrets.token_urlsafe(48)
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return supplied or _generated_key(home / "secret.key")
    except OSError as error:
        raise BadSetting(f"TOOLHUB_HOME ({home}) cannot be used: {error.strerror}.") from None


def _generated_key(path: Path) -> str:
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            # A link never overwrites, so two commands that start together agree on one key.
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(draft.name)
    return path.read_text().strip()
