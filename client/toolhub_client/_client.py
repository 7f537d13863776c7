"""Offer the methods of `Api` as a blocking `Client` and as an `AsyncClient`."""

import ssl
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack, overload

from toolhub_client._api import Api, Arguments, Context
from toolhub_client._guard import GuardOptions
from toolhub_client._replies import Batch, Call, Event, Json
from toolhub_client._settings import RETRY_SECONDS, read_settings
from toolhub_client._wire import AsyncWire, BlockingWire, finish

AnyWire = TypeVar("AnyWire", BlockingWire, AsyncWire)
Function = TypeVar("Function", bound=Callable[..., Any])


class _Connection(Generic[AnyWire]):
    _wire_type: type[AnyWire]

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_for: float = RETRY_SECONDS,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        settings = read_settings(url, key, retry_for, tls)
        self._wire: AnyWire = self._wire_type(settings)
        self._api = Api(settings, self._wire)

    @overload
    def guard(self, function: Function, /, **options: Unpack[GuardOptions]) -> Function: ...

    @overload
    def guard(self, /, **options: Unpack[GuardOptions]) -> Callable[[Function], Function]: ...

    def guard(self, function: Any = None, /, **options: Unpack[GuardOptions]) -> Any:
        """Decorate a function, sync or async, so that it runs only when Toolhub allows the call.

        It runs in the caller's own process and thread, with the arguments that were approved. A
        call that is not allowed raises a `CallError`, whose text is written for a model.
        """
        from toolhub_client._guard.decorator import guarded  # It imports pydantic.

        decorate = partial(guarded, settings=self._api.settings, options=options)
        return decorate if function is None else decorate(function)


class Client(_Connection[BlockingWire]):
    """An agent's connection to Toolhub. Threads may share one.

    `url` and `key` default to TOOLHUB_URL and TOOLHUB_KEY. A request that gets no answer is sent
    again for `retry_for` seconds; waiting for an accepted call outlasts any outage.
    """

    _wire_type = BlockingWire

    def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        max_wait: float | None = None,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Any:
        """Submit a call, wait for it, and return its result. Any other ending is a `CallError`."""
        work = self._api.call(tool, arguments, max_wait, reason, context, idempotency_key)
        return finish(work).unwrap()

    def submit(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Call:
        """Submit a call, and return it as soon as the server has accepted it."""
        return finish(self._api.call(tool, arguments, 0, reason, context, idempotency_key))

    def get(self, call: Call | str) -> Call:
        """Return the call as it stands now."""
        return finish(self._api.get(call))

    @overload
    def wait(self, call: Call | str, *, max_wait: float | None = None) -> Call: ...

    @overload
    def wait(self, call: Batch, *, max_wait: float | None = None) -> Batch: ...

    def wait(self, call: Call | Batch | str, *, max_wait: float | None = None) -> Call | Batch:
        """Return a call or batch once it has finished, or as it is after `max_wait` seconds."""
        return finish(self._api.wait(call, max_wait))

    def cancel(self, call: Call | str) -> Call:
        """End a waiting call, or tell a running one to stop. One that has ended stays as it is."""
        return finish(self._api.cancel(call))

    def batch(
        self,
        calls: Iterable[Any],
        *,
        dialect: str | None = None,
        max_wait: float | None = None,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Batch:
        """Submit `{id?, tool, arguments}` entries, or a provider's tool calls, and wait for all."""
        return finish(self._api.batch(calls, dialect, max_wait, reason, context, idempotency_key))

    def tools(self, dialect: str | None = None) -> list[Json]:
        """Return the tools that this key may call, in the form of `dialect` if one is given."""
        return finish(self._api.tools(dialect))

    def events(self, call: Call | str, *, after: int = 0) -> Generator[Event, None, None]:
        """Yield a call's events after the id `after`, until it ends, with no gap or repeat."""
        events = self._api.events(call, after)
        try:
            while True:
                yield finish(anext(events))
        except StopAsyncIteration:
            return
        finally:
            finish(events.aclose())

    def close(self) -> None:
        self._wire.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection[AsyncWire]):
    """`Client` for asyncio, with the same methods. Use it within one event loop."""

    _wire_type = AsyncWire

    async def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        max_wait: float | None = None,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Any:
        work = self._api.call(tool, arguments, max_wait, reason, context, idempotency_key)
        return (await work).unwrap()

    async def submit(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Call:
        return await self._api.call(tool, arguments, 0, reason, context, idempotency_key)

    async def get(self, call: Call | str) -> Call:
        return await self._api.get(call)

    @overload
    async def wait(self, call: Call | str, *, max_wait: float | None = None) -> Call: ...

    @overload
    async def wait(self, call: Batch, *, max_wait: float | None = None) -> Batch: ...

    async def wait(
        self, call: Call | Batch | str, *, max_wait: float | None = None
    ) -> Call | Batch:
        return await self._api.wait(call, max_wait)

    async def cancel(self, call: Call | str) -> Call:
        return await self._api.cancel(call)

    async def batch(
        self,
        calls: Iterable[Any],
        *,
        dialect: str | None = None,
        max_wait: float | None = None,
        reason: str | None = None,
        context: Context = None,
        idempotency_key: str | None = None,
    ) -> Batch:
        return await self._api.batch(calls, dialect, max_wait, reason, context, idempotency_key)

    async def tools(self, dialect: str | None = None) -> list[Json]:
        return await self._api.tools(dialect)

    def events(self, call: Call | str, *, after: int = 0) -> AsyncGenerator[Event, None]:
        return self._api.events(call, after)

    async def aclose(self) -> None:
        await self._wire.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
