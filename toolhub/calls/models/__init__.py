"""Export the models of calls, of the policy and grants, and of the installation."""

from toolhub.calls.models.calls import (
    Call,
    Decision,
    Kind,
    Payload,
    Progress,
    RunBy,
    decisions_of,
    payloads_of,
)
from toolhub.calls.models.governance import Grant, PolicyVersion, Tally
from toolhub.calls.models.installation import (
    Installation,
    Registration,
    Server,
    ToolVersion,
    Worker,
)
from toolhub.calls.models.requests import Batch, BatchEntry, RequestKey

__all__ = [
    "Batch",
    "BatchEntry",
    "Call",
    "Decision",
    "Grant",
    "Installation",
    "Kind",
    "Payload",
    "PolicyVersion",
    "Progress",
    "Registration",
    "RequestKey",
    "RunBy",
    "Server",
    "Tally",
    "ToolVersion",
    "Worker",
    "decisions_of",
    "payloads_of",
]
