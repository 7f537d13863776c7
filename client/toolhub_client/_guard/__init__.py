"""`@hub.guard`: Toolhub decides whether a function may run, and the caller's process runs it.

Its options are declared here because the package's modules need pydantic, and a client does not.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict


class GuardOptions(TypedDict, total=False):
    """A function that is given as an option takes any of the guarded one's arguments, by name."""

    name: str | None
    """The tool's name in Toolhub. By default it is the function's."""
    read_only: bool
    """Whether the function changes nothing. This never skips review."""
    hide: Iterable[str]
    """The parameters that are never sent to Toolhub, such as a session or a secret."""
    preview: Callable[..., Any] | None
    """Says what the call would change. It is taken again just before the function runs."""
    max_wait: float | None
    """Seconds to wait for approval before `StillWaiting` is raised. The default is no limit."""
    idempotency_key: Callable[..., Any] | None
    """Returns what identifies the call. Calls with the same key run the function once."""
    context: Mapping[str, Any] | Callable[..., Any] | None
    """Shown to reviewers with the call, such as `{"on_behalf_of": ...}`."""
    tell_model: bool
    """Whether to return text for a model when the call is refused, still waits, or was edited."""
