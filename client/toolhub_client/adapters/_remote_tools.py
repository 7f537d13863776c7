"""List the tools, run a call under an idempotency key, and write its answer, for every adapter."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from toolhub_client._api import Api, Arguments, Connector, Context
from toolhub_client._client import AsyncClient, Client
from toolhub_client._errors import Conflict, InvalidArguments, LimitReached, NotFound
from toolhub_client._http import encode, idempotency_key
from toolhub_client._replies import Call, Json
from toolhub_client._settings import check_options

WAIT_TOOL = "toolhub_wait"

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Name the extra to install if importing a framework fails."""
    try:
        yield
    except ImportError as error:
        error.add_note(f"This adapter needs toolhub-client[{name}] in your agent's environment.")
        raise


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
    """What to tell the model about a tool call."""

    text: str
    call: Call | None = None
    """None if the request was refused."""

    @property
    def is_error(self) -> bool:
        return self.call is None or (self.call.finished and self.call.status != "succeeded")

    @property
    def waiting(self) -> dict[str, str] | None:
        """Return what a paused run tells the application about an unfinished call."""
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


class RemoteTools(Connector):
    """The tools that a client's key may call, with the options that an adapter was given."""

    def __init__(self, client: Client | AsyncClient, **options: Unpack[Options]) -> None:
        check_options(options, Options.__optional_keys__)
        super().__init__(client._api.settings)
        self._context = options.get("context") or {}
        self._max_wait = options.get("max_wait")
        self.pauses = self._max_wait is not None and options.get("pause", True)
        self._offers_waiting = self._max_wait is not None and not self.pauses

    async def specs(self, api: Api) -> list[Spec]:
        # This dialect is plain JSON Schema, with references inlined and an object at its root.
        tools = await api.tools("anthropic")
        specs = [Spec(one["name"], one["description"], one["input_schema"]) for one in tools]
        return [*specs, _WAIT_SPEC] if self._offers_waiting else specs

    async def run(
        self, api: Api, tool: str, arguments: Arguments, key: str, conversation: str | None = None
    ) -> Answer:
        """Submit a call, or wait again for the one that this key submitted before."""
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
            # If the conflict is over our key and not the tool's, the model would retry under a
            # new one.
            if key in str(error):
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


@dataclass(frozen=True)
class Origin:
    """What a framework knows of the model's tool call."""

    tool_call_id: str | None = None
    turn: str | None = None
    """Names the model's reply that the tool call is in."""
    conversation: str | None = None

    def key(self, tool: str, arguments: Any) -> str | None:
        """Return the tool call's idempotency key, or None if nothing sets the call apart.

        Keys never expire, and some models call every call `call_0`. Without a turn to set it apart,
        an id is trusted only if it is long enough to have been drawn at random.
        """
        own_part = (self.tool_call_id or "").replace(tool, " ")
        if self.turn is None and not re.search(f"{_UUID}|[0-9A-Za-z]{{20}}", own_part):
            return None
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = json.loads(arguments)
        return idempotency_key(self.turn, self.tool_call_id, tool, arguments)


def key_for(turn: str | None, tool_call_id: str | None, tool: str, arguments: Any) -> str:
    """Return the idempotency key of a model's tool call, or a random one if it has none."""
    return Origin(tool_call_id, turn).key(tool, arguments) or str(uuid.uuid4())
