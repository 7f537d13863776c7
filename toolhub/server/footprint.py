"""Importing each module in the process where it costs the least memory, or not at all."""

import contextlib
import importlib
import sys

from django.conf import settings

_UNUSED_BY_THE_API = ["django.contrib.postgres", "markdown", "pygments", "requests"]
_LOADED_ON_FIRST_USE = [
    "cffi.cparser",  # By Celery, to have a fork die with its parent.
    "django.db.models.sql.compiler",
    "email_validator",
    "pydantic._internal._dataclasses",
    "pydantic.networks",
]


def import_rest_framework_alone() -> None:
    """It would import each library that it has optional support for, and psycopg with them."""
    hidden = [name for name in _UNUSED_BY_THE_API if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("rest_framework.compat")
    finally:
        for name in hidden:
            del sys.modules[name]


def load_what_forks_need() -> None:
    """The pool's processes then share one copy, in place of each importing its own."""
    for name in _LOADED_ON_FIRST_USE:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    if settings.REDIS_URL:
        importlib.import_module("toolhub.server.redis_bus")
