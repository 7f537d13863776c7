"""Encode requests, turn refusals into errors, and decide when to try again."""

import dataclasses
import datetime
import decimal
import enum
import hashlib
import importlib
import json
import logging
import random
import ssl
import sys
import time
import uuid
from collections.abc import Mapping
from typing import Any

import httpx

from toolhub_client import _errors as errors
from toolhub_client._replies import Json

log = logging.getLogger("toolhub_client")

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5

_PROBLEM = "urn:toolhub:problem:"
_BY_CODE = {"invalid-arguments": errors.InvalidArguments, "unknown-tool": errors.UnknownTool}
_BY_STATUS = {
    401: errors.Unauthorized,
    403: errors.Unauthorized,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.LimitReached,
    429: errors.LimitReached,
}


def encode(value: Any, *, sort_keys: bool = False) -> str:
    """Return JSON. NaN and lone surrogates are kept, for the server to refuse by field name."""
    return json.dumps(value, default=_plain, separators=(",", ":"), sort_keys=sort_keys)


def idempotency_key(*parts: Any) -> str:
    """Return a key that is the same for the same parts, in any process."""
    return hashlib.sha256(encode(parts, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        # JSON mode would send a secret's mask in its place.
        return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value):
        return {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
    raise TypeError(f"A {type(value).__name__} cannot be sent to Toolhub as JSON.")


def trace_headers() -> dict[str, str]:
    """Return the headers that continue the current span, if the program uses OpenTelemetry."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        tracecontext = importlib.import_module("opentelemetry.trace.propagation.tracecontext")
        tracecontext.TraceContextTextMapPropagator().inject(headers)
    return headers


class Outage(Exception):
    """The server's answer did not arrive, and may if the request is sent again."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


def outage_from(error: httpx.TransportError) -> Exception:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return errors.ToolhubError(
            f"The server's certificate is not trusted: {cause.verify_message}. "
            "Name its authority in SSL_CERT_FILE, or pass `tls`."
        )
    return Outage(f"{type(error).__name__}: {error}".removesuffix(": "))


def json_of(response: httpx.Response) -> Json:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def refusal_of(response: httpx.Response) -> Exception:
    """Return the error to raise for a response, already read, that was not the one wanted."""
    status, problem = response.status_code, json_of(response)
    is_ours = str(problem.get("type")).startswith(_PROBLEM)
    if status >= 500 or status == 408 or (status == 429 and not is_ours):
        cause = problem["detail"].rstrip(".") if is_ours else response.reason_phrase
        return Outage(f"{status} {cause}", response.headers.get("Retry-After", ""))
    if is_ours:
        kind = _BY_CODE.get(problem["type"].removeprefix(_PROBLEM)) or _BY_STATUS.get(status)
        return (kind or errors.RequestError)(problem["detail"], status, problem.get("errors", ()))
    said = f"{response.url.copy_with(query=None)} answered {status} {response.reason_phrase}"
    if place := response.headers.get("Location"):
        return errors.RequestError(f"{said}, to {place}. Give Toolhub's final address.", status)
    return errors.RequestError(f"{said}, and not as Toolhub does. Check the address.", status)


class Backoff:
    """Chooses the delays between retries, for up to `seconds` after the first failure."""

    def __init__(self, url: str, seconds: float, key: str | None = None) -> None:
        self._url, self._seconds, self._key = url, seconds, key
        self._since: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    def pause_after(self, outage: Outage) -> float:
        if self._since is None:
            self._since = time.monotonic()
        left = self._since + self._seconds - time.monotonic()
        said = f"Toolhub at {self._url} is unavailable ({outage})."
        if left <= 0:
            doubt = " The request may have been accepted all the same." if self._key else ""
            raise errors.Unavailable(said + doubt, self._key) from outage.__cause__
        if self._pause == FIRST_PAUSE_SECONDS:
            log.warning("%s Trying again.", said)
        # The delay is random, so that the agents of a restarted server do not all return at once.
        pause = max(self._pause * random.uniform(0.5, 1), min(outage.retry_after, 60))
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        return min(pause, left)
