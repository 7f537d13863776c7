"""Offer Toolhub's tools to Pydantic AI: `Agent(model, toolsets=[Toolset(client)])`."""

import asyncio
from typing import Any, Unpack

from pydantic_core import SchemaValidator, core_schema

from toolhub_client._client import AsyncClient, Client
from toolhub_client._replies import Json
from toolhub_client.adapters._remote_tools import Options, Origin, RemoteTools, key_for, needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import (
        AbstractToolset,
        CallDeferred,
        DeferredToolRequests,
        DeferredToolResults,
        ModelResponse,
        RunContext,
        ToolDefinition,
        ToolFailed,
        ToolsetTool,
    )

__all__ = ["Toolset"]

_LEFT_TO_TOOLHUB = SchemaValidator(core_schema.dict_schema())
_MARK = "toolhub"


class Toolset(AbstractToolset[Any]):
    """The tools that the client's key may call, listed again at each step of a run."""

    def __init__(
        self, client: Client | AsyncClient, *, id: str = "toolhub", **options: Unpack[Options]
    ) -> None:
        self._remote, self._id = RemoteTools(client, **options), id

    @property
    def id(self) -> str:
        return self._id

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        async with self._remote.connected() as api:
            specs = await self._remote.specs(api)
        return {
            spec.name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=spec.name, description=spec.description, parameters_json_schema=spec.schema
                ),
                max_retries=ctx.max_retries,
                args_validator=_LEFT_TO_TOOLHUB,
            )
            for spec in specs
        }

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        key = key_for(_turn(ctx), ctx.tool_call_id, name, tool_args)
        async with self._remote.connected() as api:
            answer = await self._remote.run(api, name, tool_args, key, ctx.conversation_id)
        if answer.waiting and self._remote.pauses:
            raise CallDeferred({**answer.waiting, _MARK: self.id})
        if answer.is_error:
            # `ModelRetry` is not used, because two of those in a row would end the run.
            raise ToolFailed(answer.text)
        return answer.text

    async def results(self, requests: DeferredToolRequests) -> DeferredToolResults | None:
        """Return the results that resume a run, or None if a call still waits after `max_wait`.

        Requests of other tools are left for the caller to answer.
        """
        ours = {
            tool_call_id: about["call_id"]
            for tool_call_id, about in requests.metadata.items()
            if about.get(_MARK) == self.id
        }
        async with self._remote.connected() as api:
            answers = await asyncio.gather(*(self._remote.rejoin(api, c) for c in ours.values()))
        if any(answer.waiting for answer in answers):
            return None
        results = [ToolFailed(one.text) if one.is_error else one.text for one in answers]
        return DeferredToolResults(calls=dict(zip(ours, results, strict=True)))


def origin_of(ctx: RunContext[Any], tool_call_id: str | None) -> Origin:
    return Origin(tool_call_id, _turn(ctx) if tool_call_id else None, ctx.conversation_id)


def _turn(ctx: RunContext[Any]) -> str | None:
    """Identify the model's reply with this call, even after the history is saved and loaded."""
    for message in reversed(ctx.messages):
        if isinstance(message, ModelResponse):
            return f"{message.run_id} {message.timestamp.timestamp()}"
    return None
