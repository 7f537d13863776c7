from toolhub.calls.models.calls import Call, Decision, Kind, Payload, Progress
from toolhub.calls.models.governance import Grant, PolicyVersion, Tally
from toolhub.calls.models.installation import Installation, Registration, ToolVersion, Worker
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
    "Tally",
    "ToolVersion",
    "Worker",
]
