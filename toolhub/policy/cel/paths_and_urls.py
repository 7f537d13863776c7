"""Read the paths and URLs that conditions test, without touching a disk or a network."""

import posixpath
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic_core import Url

from toolhub.policy.cel.budget import Budget
from toolhub.policy.errors import EvaluationError

# Browsers apply their rules for hosts only to these schemes.
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:]+")
# Some servers decode a path, or drop what follows a semicolon, before they resolve its dots.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|\Z)")
_AMBIGUOUS = "the URL is not one that all programs read in the same way"


def is_within(path: str, folder: str, budget: Budget) -> bool:
    """Return whether the path is the folder or lies under it. A relative path starts there."""
    budget.spend((len(path) + len(folder)) // 4)
    if not path or path.startswith("~") or "\\" in path or "\0" in path:
        raise EvaluationError("a path is empty, starts with ~, or has a backslash or a NUL")
    if not folder.startswith("/"):
        raise EvaluationError("the folder given to within() is not an absolute path")
    outer = _names(folder)
    return _names(posixpath.join(folder, path))[: len(outer)] == outer


def _names(path: str) -> list[str]:
    return [name for name in posixpath.normpath(path).split("/") if name]


def url_parts(text: str, budget: Budget) -> dict[str, Any]:
    """Return a URL's scheme, host, port and path, if two kinds of parser agree on them.

    Pydantic's follows the WHATWG standard, as browsers do. Python's is nearer to RFC 3986.
    """
    budget.spend(2 * len(text))
    if not text.isprintable() or " " in text or "\\" in text:
        raise EvaluationError("the URL has a space, a backslash or a control character")
    try:
        browser, plain = Url(text), urlsplit(text)
        port = plain.port
    except ValueError:
        raise EvaluationError("the URL is not a valid absolute URL") from None
    if browser.scheme not in _PORTS:
        raise EvaluationError(f"the URL's scheme is not one of {', '.join(_PORTS)}")
    if "@" in plain.netloc:
        raise EvaluationError("the URL has a user's name or password")
    host, path = (browser.host or "").strip("[]"), browser.path or "/"
    port = _PORTS[browser.scheme] if port is None else port
    decoded = unquote(plain.path or "/")
    if (host, browser.port, unquote(path)) != (plain.hostname, port, decoded):
        raise EvaluationError(_AMBIGUOUS)
    if not (plain.netloc.isascii() and _HOST.fullmatch(host)) or _DOT_SEGMENT.search(decoded):
        raise EvaluationError(_AMBIGUOUS)
    return {"scheme": browser.scheme, "host": host, "port": port, "path": path}
