"""Take one use of a guarded function from its submission to its claim."""

import inspect
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from toolhub_client._api import Api, deadline_after, time_left
from toolhub_client._errors import Conflict, StillWaiting
from toolhub_client._guard import injected
from toolhub_client._guard.lease import LEASE_SECONDS, Lease
from toolhub_client._guard.values import SECRET_TYPES, freeze, masked, unmasked
from toolhub_client._http import idempotency_key, log
from toolhub_client._replies import Call, Json
from toolhub_client.adapters._remote_tools import Origin

if TYPE_CHECKING:
    from toolhub_client._guard.decorator import Guard

_CLAIM_PAUSE_SECONDS = 1


class Invocation:
    def __init__(self, guard: "Guard", args: tuple[Any, ...], kwargs: Json) -> None:
        self._guard, self._options = guard, guard.options
        self._parameters = guard.parameters()
        self._values, self._positional = self._parameters.bind(args, kwargs), len(args)
        secrets = [one for name, one in self._values.items() if name in guard.hide]
        self._arguments = self._parameters.to_json(self._values, secrets)
        revealed = (freeze(one, []) if isinstance(one, SECRET_TYPES) else one for one in secrets)
        self._secrets = [one for one in revealed if isinstance(one, str) and one]
        self._claim: Json = {"claim": str(uuid.uuid4()), "lease_seconds": LEASE_SECONDS}
        self._deadline = deadline_after(self._options.get("max_wait"))
        self._preview: Json = {}

    async def claim(self, api: Api) -> Call:
        """Return the call once we have claimed it, or once it has ended without our running it."""
        origin = self._origin()
        key, body = await self._key(origin), await self._submission(origin)
        # A call that outlasts `max_wait` is left for the next use with the same arguments.
        body["rejoin"] = rejoins = key is None and self._options.get("max_wait") is not None
        call = await api.declare(body, key)
        while True:
            if call.raw["claimed"]:
                if await self._preview_stands(api, call):
                    return call
                call = await api.get(call)
            elif rejoins and call.status in ("running", "succeeded"):
                # Another use got there first. Without a key, each use is a run of its own.
                call = await api.declare(body, None)
            elif call.raw["retried_as"]:
                call = await api.get(call.raw["retried_as"])
            elif call.finished:
                return call
            elif call.status == "queued":
                call = await self._try_to_claim(api, call)
            elif time_left(self._deadline):
                log.info("The call of %s is %s: %s", call.tool, call.status, call.url)
                call = await api.until(call, self._deadline)
            else:
                raise _still_waiting(call)

    def lease(self, call: Call) -> Lease:
        return Lease(self._guard.settings, call, self._claim["claim"], self._secrets)

    def start(self, call: Call, lease: Lease) -> Callable[[], Any]:
        """Return the function, bound to the approved arguments, for the caller to run at once."""
        values = self._parameters.from_json(call.arguments, self._values)
        args, kwargs = self._parameters.unbind(values, self._positional)
        lease.has_started = True
        return partial(self._guard.function, *args, **kwargs)

    def _origin(self) -> Origin:
        found = [
            injected.origin_of(adapter, annotation, self._values.get(name))
            for name, (adapter, annotation) in self._parameters.injected.items()
        ]
        return max(found, key=lambda one: bool(one.tool_call_id), default=Origin())

    async def _key(self, origin: Origin) -> str | None:
        """Return the idempotency key under which a resumed agent finds this call, if it has one."""
        name, hook = self._guard.name, self._options.get("idempotency_key")
        if hook and (own := await self._ask(hook, self._values)) is not None:
            if own == "":
                raise ValueError(f"The idempotency key of {name} is empty. Return None for no key.")
            return idempotency_key(name, freeze(own, []))
        return origin.key(name, self._arguments)

    async def _submission(self, origin: Origin) -> Json:
        context = self._options.get("context")
        context = await self._ask(context, self._values) if callable(context) else context
        conversation = {"conversation_id": origin.conversation} if origin.conversation else {}
        body = {
            "tool": self._guard.name,
            "arguments": self._arguments,
            "context": {**conversation, **(context or {})},
            "definition": self._guard.definition(),
        }
        await self._take_preview(self._arguments)
        # A call with a preview is claimed later, since this may join one that has been edited.
        return body | (self._preview or self._claim)

    async def _try_to_claim(self, api: Api, call: Call) -> Call:
        await self._take_preview(unmasked(call.arguments, self._arguments))
        with suppress(Conflict):
            return await api.claim(call, self._claim | self._preview, self._deadline)
        call = await api.get(call)
        if call.status == "queued":
            if not (left := time_left(self._deadline)):
                raise _still_waiting(call)
            # Toolhub does not hold a claim that has a large preview, and answers it at once.
            await api.wire.sleep(min(left, _CLAIM_PAUSE_SECONDS))
        return call

    async def _preview_stands(self, api: Api, call: Call) -> bool:
        """Check an approved preview again, now that the call's lock keeps other calls away."""
        if not (self._preview and call.decisions):
            return True
        try:
            await self._take_preview(call.arguments)
            await api.act(call, "claim", self._claim | self._preview)
        except Conflict:
            return False
        except BaseException as error:
            self.lease(call).fail(error)
            raise
        return True

    async def _take_preview(self, arguments: Json) -> None:
        """Run the `preview` option. If it raises, the error becomes the preview's text."""
        if not (hook := self._options.get("preview")):
            return
        secrets: list[Any] = []
        try:
            values = self._parameters.from_json(arguments, self._values)
            preview = freeze(await self._ask(hook, values), secrets) or "The preview is empty."
        except Exception as error:
            preview = f"The preview failed with {type(error).__name__}: {error}"
        self._preview = {"preview": masked(preview, [*self._secrets, *map(str, secrets)])}

    async def _ask(self, hook: Callable[..., Any], values: Json) -> Any:
        """Call a function that was given as an option, with the arguments that it names."""
        wanted = inspect.signature(hook).parameters
        kinds = {one.kind for one in wanted.values()}
        if inspect.Parameter.VAR_POSITIONAL in kinds:
            args, kwargs = self._parameters.unbind(values, self._positional)
        else:
            takes_all = inspect.Parameter.VAR_KEYWORD in kinds
            kwargs = {name: one for name, one in values.items() if takes_all or name in wanted}
            args = [kwargs.pop(n) for n, one in wanted.items() if one.kind is one.POSITIONAL_ONLY]
        answer = hook(*args, **kwargs)
        return await answer if self._guard.is_async and inspect.isawaitable(answer) else answer


def _still_waiting(call: Call) -> StillWaiting:
    """Return the error for a call that outlasts `max_wait`.

    Toolhub's own message says not to submit the call again, but that is how a guard resumes it.
    """
    if call.status == "running":
        return StillWaiting(call.message, call)
    cause = "for a person to approve it" if call.status == "pending" else "until it may start"
    advice = "To go on, call it again later with the same arguments."
    return StillWaiting(f"It has not run, and is waiting {cause}. {advice}", call)
