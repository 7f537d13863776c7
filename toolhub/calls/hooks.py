"""List the hooks through which the apps above `calls` take part in a call's life.

Each app adds its functions in its `AppConfig.ready`, so that `calls` imports none of them. Work
that is repeated on a timer is listed in `toolhub.server.jobs` instead.
"""

from collections.abc import Callable
from datetime import datetime
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db.models import Exists, Model

if TYPE_CHECKING:
    from toolhub.audit.actors import Actor
    from toolhub.audit.models import Event
    from toolhub.calls.actions.attempts import WorkerIdentity
    from toolhub.calls.models import Call

after_event: list[Callable[["Call", "Event"], None]] = []
"""Called after every event of a call, in its transaction."""

after_event_if_any: dict[type[Model], Callable[["Call", "Event"], None]] = {}
"""Called likewise, but skipped while none of these models has a row. See `is_listened_to`."""

erase_copies: list[Callable[["Call"], None]] = []
"""Called as a call is erased, in that transaction, to erase any copy of its content."""

erasure_warnings: list[Callable[[list["Call"]], list[str]]] = []
"""Called before an erasure on request. Each returns sentences on what `erase_copies` would do."""

erase_older_than: list[Callable[[datetime, "Actor"], int]] = []
"""Called by retention to erase an app's own content by age. Each returns how much it erased."""

verify: list[Callable[[], None]] = []
"""Called by verification, once the events have been checked, to compare an app's rows with them."""

tasks: dict[str, Callable[[UUID, "WorkerIdentity", int], None]] = {}
"""Other work for the pool's processes, by the prefix of its message.

Each is given the id in the message, the worker, and the size of its pool.
"""


def is_listened_to() -> Any:
    """Return `Call.is_listened_to` as a column for a query that is made anyway."""
    return reduce(or_, [Exists(model._default_manager.all()) for model in after_event_if_any])
