"""Tell a proxy's error from a service's own, since a proxy may have passed the request on."""

import contextlib
from collections.abc import Iterator

from toolhub.tools.errors import OutcomeUnknown, ToolError

STATUSES = frozenset({502, 503, 504, 520, 522, 524, 527, 598, 599})
"""What a proxy answers when it loses the service behind it, or times out on it.

Envoy, Varnish and Heroku say so with 503. The 52x statuses are Cloudflare's.
"""


class GatewayError(OutcomeUnknown):
    """A proxy answered in the service's place, so the service may still have done the work."""


@contextlib.contextmanager
def resolving_errors(*, is_safe_to_repeat: bool) -> Iterator[None]:
    """End a call that meets a `GatewayError` as unknown, or as failed if a retry does no harm."""
    try:
        yield
    except GatewayError as error:
        raise (ToolError if is_safe_to_repeat else OutcomeUnknown)(str(error)) from None
