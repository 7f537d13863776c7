"""Why a waiting call would not run, even with approval."""

from django.utils.functional import cached_property

from toolhub.calls.keeper import behaviours_with_a_worker
from toolhub.calls.models import Call, Registration
from toolhub.calls.status import WAITING


class Obstacles:
    """Reads the tools and the workers once, for any number of calls."""

    def __init__(self, calls: list[Call]) -> None:
        self._tools = {call.tool for call in calls}

    @cached_property
    def _registrations(self) -> dict[str, Registration]:
        return Registration.objects.exclude(version=None).in_bulk(self._tools)

    @cached_property
    def _runnable(self) -> set[str]:
        return set(behaviours_with_a_worker())

    def to(self, call: Call) -> list[str]:
        if call.status not in WAITING:
            return []
        found = []
        if not call.agent.is_active:
            found.append("This agent is disabled, so the call will be denied instead of run.")
        elif not call.agent.may_call(call.tool):
            found.append("This agent may no longer call this tool, so the call will be denied.")
        if call.tool not in self._registrations:
            found.append("This tool has been removed, so the call will be denied instead of run.")
        elif not self._registrations[call.tool].is_enabled:
            found.append("This tool is disabled, so the call will be denied instead of run.")
        elif call.definition.behaviour not in self._runnable:
            found.append("No live worker holds this tool. The call cannot run until one does.")
        return found
