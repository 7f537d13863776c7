"""Call the tools that a Toolhub server governs."""

from toolhub_client._client import AsyncClient, Client
from toolhub_client._errors import (
    CallError,
    Cancelled,
    Conflict,
    Denied,
    Expired,
    Failed,
    IncompleteResult,
    InvalidArguments,
    LimitReached,
    NotFound,
    OutcomeUnknown,
    Rejected,
    RequestError,
    StillWaiting,
    TimedOut,
    ToolhubError,
    Unauthorized,
    Unavailable,
    UnknownTool,
)
from toolhub_client._replies import Batch, Call, Event, InvalidCall

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "Batch",
    "Call",
    "CallError",
    "Cancelled",
    "Client",
    "Conflict",
    "Denied",
    "Event",
    "Expired",
    "Failed",
    "IncompleteResult",
    "InvalidArguments",
    "InvalidCall",
    "LimitReached",
    "NotFound",
    "OutcomeUnknown",
    "Rejected",
    "RequestError",
    "StillWaiting",
    "TimedOut",
    "ToolhubError",
    "Unauthorized",
    "Unavailable",
    "UnknownTool",
]
