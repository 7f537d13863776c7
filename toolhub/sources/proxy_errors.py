"""Recognise the errors with which a proxy answers in a service's place.

The proxy may have passed the request on, so such an error does not show that the call did not run.
"""

import contextlib
from collections.abc import Iterator

from toolhub.tools.errors import OutcomeUnknown, ToolError

STATUSES = frozenset({502, 503, 504, 520, 522, 524, 527, 598, 599})
"""What a proxy answers when it loses the service behind it, or times out on it.

Envoy, Varnish and Heroku say so with 503. The 52x statuses are Cloudflare's.
"""


class ProxyError(OutcomeUnknown):
    """A proxy answered, and the service behind it may still have done the work."""


@contextlib.contextmanager
def as_unknown_or_failed(*, is_safe_to_repeat: bool) -> Iterator[None]:
    """End a call that meets a `ProxyError` as unknown, or as failed if a retry does no harm."""
    try:
        yield
    except ProxyError as error:
        raise (ToolError if is_safe_to_repeat else OutcomeUnknown)(str(error)) from None
