"""Offer Toolhub's tools to LangChain and LangGraph: `create_agent(model, tools(client))`."""

from typing import Unpack

from pydantic import PrivateAttr

from toolhub_client._api import Api
from toolhub_client._client import AsyncClient, Client
from toolhub_client._replies import Json
from toolhub_client.adapters._remote_tools import (
    Options,
    Origin,
    RemoteTools,
    Spec,
    key_for,
    needs_extra,
)

with needs_extra("langchain"):
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.runtime import ExecutionInfo, Runtime, get_runtime
    from langgraph.types import interrupt

__all__ = ["tools"]


def tools(client: Client | AsyncClient, **options: Unpack[Options]) -> list[BaseTool]:
    """Return the tools that the client's key may call now."""
    remote = RemoteTools(client, **options)
    return [_RemoteTool(remote, spec) for spec in remote.blocking(remote.specs)]


class _RemoteTool(BaseTool):
    _remote: RemoteTools = PrivateAttr()

    def __init__(self, remote: RemoteTools, spec: Spec) -> None:
        super().__init__(
            name=spec.name,
            description=spec.description,
            args_schema=spec.schema,
            handle_tool_error=True,
        )
        self._remote = remote

    def _to_args_and_kwargs(
        self, tool_input: str | Json, tool_call_id: str | None
    ) -> tuple[tuple[str, ...], Json]:
        """Hand over the id, and keep arguments such as `config` apart from LangChain's own."""
        return (), {"arguments": tool_input, "tool_call_id": tool_call_id}

    def _run(self, arguments: str | Json, tool_call_id: str | None) -> str:
        return self._remote.blocking(lambda api: self._call(api, arguments, tool_call_id))

    async def _arun(self, arguments: str | Json, tool_call_id: str | None) -> str:
        async with self._remote.connected() as api:
            return await self._call(api, arguments, tool_call_id)

    async def _call(self, api: Api, arguments: str | Json, tool_call_id: str | None) -> str:
        origin = origin_of(None, tool_call_id)
        turn, thread = origin.turn, origin.conversation
        key = key_for(turn, tool_call_id, self.name, arguments)
        answer = await self._remote.run(api, self.name, arguments, key, thread)
        # It returns once for each earlier resumption of this task, and then raises.
        while answer.waiting and self._remote.pauses and turn and thread:
            interrupt(answer.waiting)
        if answer.is_error:
            raise ToolException(answer.text)
        return answer.text


def origin_of(_context: object, tool_call_id: str | None) -> Origin:
    """Identify the turn by the graph's task, whose id stays when it is resumed or retried."""
    task = _graph_task()
    turn = task.task_id if task and tool_call_id else None
    thread = str(task.thread_id) if task and task.thread_id is not None else None
    return Origin(tool_call_id, turn, thread)


def _graph_task() -> ExecutionInfo | None:
    """Return the graph's running task, or None outside a graph."""
    try:
        runtime: Runtime[None] | None = get_runtime()
    except (KeyError, RuntimeError):
        return None
    return runtime.execution_info if runtime else None
