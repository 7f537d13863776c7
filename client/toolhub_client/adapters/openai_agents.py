"""Offer Toolhub's tools to the OpenAI Agents SDK: `Agent(name=..., tools=tools(client))`."""

import asyncio
from typing import Any, TypeVar, Unpack

from toolhub_client._api import Arguments
from toolhub_client._client import AsyncClient, Client
from toolhub_client._replies import Json
from toolhub_client.adapters._remote_tools import (
    Answer,
    Options,
    RemoteTools,
    Spec,
    key_for,
    needs_extra,
)

with needs_extra("openai-agents"):
    from agents.tool_context import ToolContext

    from agents import (
        Agent,
        FunctionTool,
        RunContextWrapper,
        RunResult,
        RunResultStreaming,
        RunState,
        Tool,
        ToolApprovalItem,
    )

__all__ = ["resumable", "tools", "waiting_calls"]

State = TypeVar("State", bound=RunState[Any, Any])


def tools(client: Client | AsyncClient, **options: Unpack[Options]) -> list[Tool]:
    """Return the tools that the client's key may call now."""
    remote = RemoteTools(client, **options)
    return [_RemoteTool(remote, spec) for spec in remote.blocking(remote.specs)]


def waiting_calls(result: RunResult | RunResultStreaming) -> list[str]:
    """Return the ids of the Toolhub calls that a run has paused for."""
    state = result.to_state()
    noted = (_paused_for(state, item) for item in state.get_interruptions())
    return [call_id for call_id in noted if call_id]


async def resumable(state: State) -> State:
    """Return a paused run's state for `Runner.run`, no longer paused for finished calls."""
    await asyncio.gather(*(_release(state, item) for item in state.get_interruptions()))
    return state


async def _release(state: RunState[Any, Any], item: ToolApprovalItem) -> None:
    tool = next((tool for tool in item.agent.tools if tool.name == item.name), None)
    if not isinstance(tool, _RemoteTool):
        return
    # With no note, it is the SDK that paused, for arguments that are blank or not JSON.
    if call_id := _paused_for(state, item):
        async with tool.remote.connected() as api:
            if (await tool.remote.rejoin(api, call_id)).waiting:
                return
    state.approve(item)


def _paused_for(state: RunState[Any, Any], item: ToolApprovalItem) -> str | None:
    """Return the id of the Toolhub call that this item paused for, if any.

    An agent that is used as a tool has a state, and so notes, of its own.
    """
    while nested := state._find_nested_approval_state(item):
        state, item = nested
    return _noted(state._context, item.call_id) if state._context else None


class _RemoteTool(FunctionTool):
    def __init__(self, remote: RemoteTools, spec: Spec) -> None:
        self.remote, self._spec = remote, spec
        super().__init__(
            name=spec.name,
            description=spec.description,
            params_json_schema=spec.schema,
            on_invoke_tool=self._invoke,
            strict_json_schema=False,
            needs_approval=self._must_pause if remote.pauses else False,
        )

    async def _must_pause(self, run: RunContextWrapper[Any], arguments: Json, id: str) -> bool:
        """Make the call and return whether it still waits. The SDK can pause only here."""
        answer = await self._answer(run, arguments, id)
        if answer.call and not _noted(run, id):
            _note(run, id, answer.call.id)
        return answer.waiting is not None

    async def _invoke(self, run: ToolContext[Any], arguments: str) -> str:
        return (await self._answer(run, arguments, run.tool_call_id)).text

    async def _answer(self, run: RunContextWrapper[Any], arguments: Arguments, id: str) -> Answer:
        async with self.remote.connected() as api:
            if call_id := _noted(run, id):
                return await self.remote.rejoin(api, call_id)
            key = key_for(None, id, self._spec.name, arguments)
            return await self.remote.run(api, self._spec.name, arguments, key)


# A run has no id, and its tool-call ids may be those of any other. So each call's id in Toolhub has
# to travel in the saved `RunState`, where the only text that a tool can write and read back is the
# message of a rejection. It is filed under a tool and a call that do not exist.

_NOTES = "toolhub.call"


def _note(run: RunContextWrapper[Any], tool_call_id: str, call_id: str) -> None:
    name = {"name": _NOTES, "call_id": f"{_NOTES}:{tool_call_id}"}
    item = ToolApprovalItem(Agent(name=_NOTES), {"type": "custom_tool_call", "input": "", **name})
    run.reject_tool(item, rejection_message=call_id)


def _noted(run: RunContextWrapper[Any], tool_call_id: str | None) -> str | None:
    return run.get_rejection_message(_NOTES, f"{_NOTES}:{tool_call_id}")
