"""Wrap a function so that it runs only once Toolhub has allowed the call."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from toolhub_client._api import Connector
from toolhub_client._errors import CallError, InvalidArguments, LimitReached
from toolhub_client._guard import GuardOptions
from toolhub_client._guard.invocation import Invocation
from toolhub_client._guard.lease import Lease
from toolhub_client._guard.parameters import Parameters, local_names
from toolhub_client._replies import Call, Json
from toolhub_client._settings import Settings, check_options

_MAX_DESCRIPTION_CHARACTERS = 10_000
_FOR_THE_MODEL = (CallError, InvalidArguments, LimitReached)


def guarded(function: Any, settings: Settings, options: GuardOptions) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(guarded(function.__func__, settings, options))
    guard = Guard(function, settings, options)

    # The function is called from these two directly, so that any exception passes unchanged.

    def blocking(*args: Any, **kwargs: Any) -> Any:
        lease = None
        try:
            invocation = Invocation(guard, args, kwargs)
            call = guard.blocking(invocation.claim)
            if not call.raw["claimed"]:
                return guard.recorded_answer(call)
            lease = invocation.lease(call)
            result = invocation.start(call, lease)()
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(f"{guard.name} returned a coroutine. Guard an `async def` instead.")
            lease.succeed(result)
        except BaseException as error:
            if lease:
                lease.fail(error)
                lease.wait()
            if guard.tells_model_of(error, lease):
                return str(error)
            raise
        return guard.answer(result, lease.wait())

    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        lease = None
        try:
            invocation = Invocation(guard, args, kwargs)
            async with guard.connected() as api:
                call = await invocation.claim(api)
            if not call.raw["claimed"]:
                return guard.recorded_answer(call)
            lease = invocation.lease(call)
            result = await invocation.start(call, lease)()
            lease.succeed(result)
        except BaseException as error:
            if lease:
                lease.fail(error)
                if not isinstance(error, GeneratorExit):  # A coroutine may not wait as it closes.
                    await lease.await_report()
            if guard.tells_model_of(error, lease):
                return str(error)
            raise
        return guard.answer(result, await lease.await_report())

    return functools.wraps(function)(awaiting if guard.is_async else blocking)


class Guard(Connector):
    """What is known of a guarded function before it is called."""

    def __init__(
        self, function: Callable[..., Any], settings: Settings, options: GuardOptions
    ) -> None:
        super().__init__(settings)
        _check_function(function)
        self.function, self._scope, self.options = function, local_names(function), options
        self.name = options.get("name") or function.__name__
        self.is_async = inspect.iscoroutinefunction(function)
        hide = options.get("hide") or ()
        self.hide = {hide} if isinstance(hide, str) else set(hide)
        self._parameters: Parameters | None = None
        self._check_options()
        with suppress(NameError):  # An annotation may name a class that is defined further down.
            self._read_parameters()

    def parameters(self) -> Parameters:
        try:
            return self._parameters or self._read_parameters()
        except NameError as error:
            advice = "Import it when the program runs, or name the parameter in `hide`."
            raise TypeError(f"An annotation of {self.name} fails: {error}. {advice}") from error

    def _read_parameters(self) -> Parameters:
        self._parameters = Parameters(self.function, self.hide, self._scope)
        return self._parameters

    def definition(self) -> Json:
        return {
            "description": (inspect.getdoc(self.function) or "")[:_MAX_DESCRIPTION_CHARACTERS],
            "input_schema": self.parameters().schema,
            "read_only": bool(self.options.get("read_only")),
        }

    def answer(self, result: Any, call: Call | None) -> Any:
        is_edited = call and call.raw["original_arguments"] is not None
        return call.text if call and is_edited and self.options.get("tell_model") else result

    def tells_model_of(self, error: BaseException, lease: Lease | None) -> bool:
        is_refusal = isinstance(error, _FOR_THE_MODEL) and not (lease and lease.has_started)
        return is_refusal and bool(self.options.get("tell_model"))

    def recorded_answer(self, call: Call) -> Any:
        """Return the result that another process recorded, or raise why there is none."""
        return self.answer(self.parameters().result_from_json(call.unwrap()), call)

    def _check_options(self) -> None:
        options = self.options
        check_options(options, GuardOptions.__optional_keys__)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            rule = "Give `name` as 1 to 64 ASCII letters, digits, _ or -."
            raise ValueError(f"{self.name!r} cannot be the name of a tool. {rule}")
        self._check_names("hide", self.hide)
        for option in "preview", "idempotency_key", "context":
            hook = options.get(option)
            if hook is None or (option == "context" and isinstance(hook, Mapping)):
                continue
            if not callable(hook):
                raise TypeError(f"`{option}` must be a function of the arguments of {self.name}.")
            if inspect.iscoroutinefunction(hook) and not self.is_async:
                raise TypeError(f"`{option}` cannot be async, because {self.name} is not.")
            self._check_names(option, _needed_by(hook))

    def _check_names(self, option: str, names: set[str]) -> None:
        declared = inspect.signature(self.function).parameters
        takes_any = any(one.kind is one.VAR_KEYWORD for one in declared.values())
        if (unknown := names - declared.keys()) and not takes_any:
            raise TypeError(
                f"`{option}` names {min(unknown)!r}, which is not a parameter of {self.name}. "
                f"Its parameters are: {', '.join(declared) or 'none'}."
            )


def _needed_by(hook: Callable[..., Any]) -> set[str]:
    """Return the names that a hook needs. One with `*args` is called as the function is."""
    wanted = inspect.signature(hook).parameters.values()
    if any(one.kind is one.VAR_POSITIONAL for one in wanted):
        return set()
    return {one.name for one in wanted if one.default is one.empty and one.kind != one.VAR_KEYWORD}


def _check_function(function: Any) -> None:
    if not (inspect.isroutine(function) and callable(function)):
        raise TypeError(
            f"`guard` takes a function or a method, not a {type(function).__name__}. Put it "
            "directly above the `def`, below a framework's own decorator, and name any option."
        )
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise TypeError(
            f"{function.__qualname__} is a generator, whose work would happen after its call had "
            "ended. Guard a function that returns the whole result."
        )
