"""Explain why a waiting call would not run, even with approval."""

from functools import cache

from django.utils.functional import cached_property

from toolhub.calls import locks
from toolhub.calls.deployment import catalogue, declared_tools
from toolhub.calls.deployment.workers import behaviours_with_a_worker
from toolhub.calls.models import Call, Registration
from toolhub.calls.status import WAITING, Status


class Obstacles:
    """Find the obstacles to any number of calls, reading the tools and workers only once."""

    def __init__(self, calls: list[Call]) -> None:
        self._tools = {call.tool for call in calls}
        self._taken = cache(locks.taken)
        self._held_because = cache(catalogue.held_because)

    @cached_property
    def _registrations(self) -> dict[str, Registration]:
        return {
            name: Registration(name=name) for name in self._tools
        } | Registration.objects.in_bulk(self._tools)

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
        if obstacle := self._from_its_tool(call, self._registrations[call.tool]):
            found.append(obstacle)
        is_ready = call.status == Status.QUEUED or call.awaits_preview
        if is_ready and (reason := locks.reason_to_wait(call, self._taken)):
            found.append(
                f"{'Its preview' if call.awaits_preview else 'It'} is waiting for {reason}"
            )
        return found

    def _from_its_tool(self, call: Call, registration: Registration) -> str:
        if call.is_caller_run:
            if not call.agent.runs_tools:
                return "This agent may no longer run tools itself, so the call will be denied."
            if declared_tools.is_taken(registration):
                return "One of Toolhub's own tools has taken this name, so the call will be denied."
        elif not registration.in_force:
            if why := self._held_because(call.tool):
                return f"This tool is held, so for now the call would be denied. {why}"
            return "This tool has been removed, so the call will be denied instead of run."
        if not registration.is_enabled:
            return "This tool is disabled, so the call will be denied instead of run."
        if not call.is_caller_run and call.definition.behaviour not in self._runnable:
            return "No live worker has loaded this tool. The call cannot run until one has."
        return ""
