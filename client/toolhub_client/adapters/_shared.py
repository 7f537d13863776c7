"""What every adapter does: list the tools, run one call under a key, and word the answer."""

import hashlib
import json
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, Unpack

from toolhub_client._api import Api, Arguments, Context
from toolhub_client._client import AsyncClient, Client
from toolhub_client._errors import Conflict, InvalidArguments, LimitReached, NotFound
from toolhub_client._http import encode
from toolhub_client._replies import Call, Json
from toolhub_client._settings import seconds
from toolhub_client._wire import AsyncWire, BlockingWire, finish

T = TypeVar("T")

WAIT_TOOL = "toolhub_wait"

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class Options(TypedDict, total=False):
    max_wait: float | None
    """Seconds to wait for each call. By default there is no limit."""
    pause: bool
    """Past `max_wait`, whether to pause the run (the default) or tell the model that it waits."""
    context: Context
    """Shown to reviewers with each call, such as `{"on_behalf_of": ...}`."""


@dataclass(frozen=True)
class Spec:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Answer:
    text: str
    call: Call | None = None
    """None if the request was refused."""

    @property
    def is_error(self) -> bool:
        return self.call is None or (self.call.finished and self.call.status != "succeeded")

    @property
    def waiting(self) -> dict[str, str] | None:
        """If the call has not finished, what a pause tells the application about it."""
        if self.call is None or self.call.finished:
            return None
        call = self.call
        return {"call_id": call.id, "tool": call.tool, "status": call.status, "url": call.url}


_WAIT_SPEC = Spec(
    WAIT_TOOL,
    "Wait for a call that had not finished, and get its result.",
    {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The id of the call."}},
        "required": ["id"],
    },
)


class Governor:
    def __init__(self, client: Client | AsyncClient, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise TypeError(f"There is no option {min(unknown)!r}; the options are {known}.")
        self._settings = client._api.settings
        self._context = options.get("context") or {}
        self._max_wait = options.get("max_wait")
        if self._max_wait is not None:
            seconds("max_wait", self._max_wait)
        self.pauses = self._max_wait is not None and options.get("pause", True)
        self._offers_waiting = self._max_wait is not None and not self.pauses

    # Frameworks call one tool from any thread and any event loop, and never close it. So each use
    # has a connection of its own.

    def blocking(self, work: Callable[[Api], Awaitable[T]]) -> T:
        wire = BlockingWire(self._settings)
        with wire.http:
            return finish(work(Api(self._settings, wire)))

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Api]:
        wire = AsyncWire(self._settings)
        async with wire.http:
            yield Api(self._settings, wire)

    async def specs(self, api: Api) -> list[Spec]:
        # This dialect is plain JSON Schema, with references inlined and an object at its root.
        tools = await api.tools("anthropic")
        specs = [Spec(one["name"], one["description"], one["input_schema"]) for one in tools]
        return [*specs, _WAIT_SPEC] if self._offers_waiting else specs

    async def run(
        self, api: Api, tool: str, arguments: Arguments, key: str, conversation: str | None = None
    ) -> Answer:
        """Submit, or rejoin what this key submitted before."""
        if tool == WAIT_TOOL and self._offers_waiting:
            return await self._wait_for_model(api, arguments)
        context = (
            {"conversation_id": conversation, **self._context} if conversation else self._context
        )
        try:
            return self.answer(await api.call(tool, arguments, self._max_wait, None, context, key))
        except (InvalidArguments, NotFound, LimitReached) as error:
            return Answer(str(error))
        except Conflict as error:
            if key in str(error):  # Not the tool's key but ours: the model would ask under another.
                raise
            return Answer(str(error))

    async def rejoin(self, api: Api, call_id: str) -> Answer:
        call = await api.wait(call_id, self._max_wait)
        assert isinstance(call, Call)
        return self.answer(call)

    def answer(self, call: Call) -> Answer:
        if call.finished:
            return Answer(call.text, call)
        how = f" To wait, call {WAIT_TOOL} with that id." if self._offers_waiting else ""
        return Answer(f"{call.message} Its id is {call.id} and its page is {call.url}.{how}", call)

    async def _wait_for_model(self, api: Api, arguments: Arguments) -> Answer:
        if not (found := re.search(_UUID, encode(arguments))):
            return Answer(f"{WAIT_TOOL} takes the id of a call that had not finished.")
        try:
            return await self.rejoin(api, found[0])
        except NotFound as error:
            return Answer(str(error))


def key_for(turn: str | None, tool_call_id: str | None, tool: str, arguments: Any) -> str:
    """The idempotency key of a model's tool call. `turn` names the reply that holds it.

    Keys never expire, and some models call every call `call_0`. Without a turn to set it apart,
    an id is trusted only if it is long enough to have been drawn at random.
    """
    own_part = (tool_call_id or "").replace(tool, " ")
    if turn is None and not re.search(f"{_UUID}|[0-9A-Za-z]{{20}}", own_part):
        return str(uuid.uuid4())
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    named = encode([turn, tool_call_id, tool, arguments], sort_keys=True)
    return hashlib.sha256(named.encode()).hexdigest()
