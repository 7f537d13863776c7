"""Offer Toolhub's tools to LlamaIndex: `FunctionAgent(llm=llm, tools=tools(client))`."""

import copy
from typing import Any, NoReturn, Unpack

from pydantic import BaseModel

from toolhub_client._client import AsyncClient, Client
from toolhub_client._replies import Json
from toolhub_client.adapters._remote_tools import (
    Answer,
    Options,
    Origin,
    RemoteTools,
    Spec,
    key_for,
    needs_extra,
)

with needs_extra("llama-index"):
    from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
    from llama_index.core.workflow import Context, Event, InputRequiredEvent
    from workflows.runtime.types.results import (
        AddWaiter,
        StepWorkerStateContextVar,
        WaitingForEvent,
    )

__all__ = ["CallWaiting", "Resume", "tools"]

_CONTEXT = "toolhub.context"
"""The keyword that brings the workflow's context. No argument of a tool is likely to have it."""


class CallWaiting(InputRequiredEvent):
    """The run has paused for this call."""

    call_id: str
    tool: str
    status: str
    url: str


class Resume(Event):
    """Send this event to make each paused tool check its call again."""


def tools(client: Client | AsyncClient, **options: Unpack[Options]) -> list[FunctionTool]:
    """Return the tools that the client's key may call now."""
    remote = RemoteTools(client, **options)
    return [_RemoteTool(remote, spec) for spec in remote.blocking(remote.specs)]


def _model_of(spec: Spec) -> type[BaseModel]:
    """Wrap the schema in a model, as LlamaIndex requires. Toolhub does the validating."""

    class Arguments(BaseModel, extra="allow"):
        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> Json:
            return copy.deepcopy(spec.schema)

    return Arguments


class _RemoteTool(FunctionTool):
    """Only a `FunctionTool` is given the workflow's context."""

    def __init__(self, remote: RemoteTools, spec: Spec) -> None:
        metadata = ToolMetadata(spec.description, spec.name, _model_of(spec))
        super().__init__(fn=self.call, async_fn=self.acall, metadata=metadata)
        self.requires_context, self.ctx_param_name = remote.pauses, _CONTEXT
        self._remote, self._name = remote, spec.name

    def call(self, /, *_: Any, **arguments: Any) -> ToolOutput:
        key, remote = key_for(None, None, self._name, arguments), self._remote
        answer = remote.blocking(lambda api: remote.run(api, self._name, arguments, key))
        return self._output(answer, arguments)

    async def acall(self, /, *_: Any, **arguments: Any) -> ToolOutput:
        context = arguments.pop(_CONTEXT, None)
        if isinstance(context, Context) and (tool_call_id := _tool_call_id()):
            return self._output(await self._pausing(context, tool_call_id, arguments), arguments)
        key = key_for(None, _tool_call_id(), self._name, arguments)
        return self._output(await self._run(arguments, key), arguments)

    async def _pausing(self, context: Context, tool_call_id: str, arguments: Json) -> Answer:
        """Run a call, and pause the workflow while the call has not finished.

        A resumed step starts again, so its key is kept in the context until the call ends.
        """
        slot = f"toolhub_{key_for('', tool_call_id, self._name, arguments)}"
        if not (key := await context.store.get(slot, default=None)):
            key = key_for(None, tool_call_id, self._name, arguments)
            await context.store.set(slot, key)
        answer = await self._run(arguments, key)
        if answer.waiting:
            await _pause(context, slot, CallWaiting(**answer.waiting))
        if _has_paused(slot):
            await context.wait_for_event(Resume, waiter_id=slot)  # Returns, and drops the waiter.
        await context.store.set(slot, None)
        return answer

    async def _run(self, arguments: Json, key: str) -> Answer:
        async with self._remote.connected() as api:
            return await self._remote.run(api, self._name, arguments, key)

    def _output(self, answer: Answer, arguments: Json) -> ToolOutput:
        return ToolOutput(
            self._name,
            content=answer.text,
            raw_input=arguments,
            raw_output=answer.text,
            is_error=answer.is_error,
        )


async def _pause(context: Context, waiter_id: str, event: CallWaiting) -> NoReturn:
    await context.wait_for_event(Resume, event, waiter_id, timeout=None)
    # It was resumed too early. A second waiter would have the next `Resume` run the step twice,
    # so the first is set again.
    context.write_event_to_stream(event)
    raise WaitingForEvent(AddWaiter(waiter_id=waiter_id, event_type=Resume, timeout=None))


def _has_paused(waiter_id: str) -> bool:
    waiters = StepWorkerStateContextVar.get().state.collected_waiters
    return any(one.waiter_id == waiter_id and one.resolved_event is not None for one in waiters)


def origin_of(_context: Context, tool_call_id: str | None) -> Origin:
    return Origin(tool_call_id or _tool_call_id())


def _tool_call_id() -> str | None:
    """Return the tool call's id from the step's event, since an agent does not pass it on."""
    step = StepWorkerStateContextVar.get(None)
    return getattr(step.event, "tool_id", None) if step else None
