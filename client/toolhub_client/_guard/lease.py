"""Renew a claimed call's lease while its function runs, and then report the outcome."""

import asyncio
import json
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from toolhub_client._api import Api, Connector
from toolhub_client._errors import RequestError, ToolhubError
from toolhub_client._guard.values import for_record, masked
from toolhub_client._http import encode, log
from toolhub_client._replies import Call, Json
from toolhub_client._settings import Settings

LEASE_SECONDS = 60
MAX_RESULT_BYTES = 1_000_000
"""This leaves room for the rest of the request under the server's default limit."""

_MAX_ERROR_CHARACTERS = 10_000
_NOT_RUN = "NotSent"
"""The type of error by which Toolhub knows that a claimed call did not start."""
_SMALLEST_CUT = 100
_REPORT_SECONDS = 3600
_INTERRUPTED_SECONDS = 5


class Lease:
    """A claimed call's lease. A thread renews it, so no busy loop or cancelled task can end it."""

    def __init__(self, settings: Settings, call: Call, claim: str, secrets: list[str]) -> None:
        self._settings, self._call, self._claim, self._secrets = settings, call, claim, secrets
        self._patience = min(settings.retry_for + _INTERRUPTED_SECONDS, _REPORT_SECONDS)
        self.has_started = False
        self._outcome: Future[Json] = Future()
        self._reported: Future[Call | None] = Future()
        self._reported.set_running_or_notify_cancel()  # A waiter that gives up cannot cancel it.
        threading.Thread(target=self._keep, name=f"toolhub-lease-{call.id}", daemon=True).start()

    def succeed(self, result: Any) -> None:
        self._outcome.set_result({"result": masked(for_record(result), self._secrets)})

    def fail(self, error: BaseException) -> None:
        kind, message = type(error).__name__ if self.has_started else _NOT_RUN, ""
        with suppress(Exception):  # A faulty `__str__` must not replace the exception.
            message = masked(str(error), self._secrets)[:_MAX_ERROR_CHARACTERS]
        if not isinstance(error, Exception):
            self._patience = _INTERRUPTED_SECONDS
        if not self._outcome.done():
            self._outcome.set_result({"error": {"type": kind, "message": message}})

    def wait(self) -> Call | None:
        """Return the call once its outcome is recorded, or None if that takes too long."""
        with suppress(TimeoutError):
            return self._reported.result(self._patience)
        return None

    async def await_report(self) -> Call | None:
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.wrap_future(self._reported), self._patience)
        return None

    def _keep(self) -> None:
        call = None
        try:
            call = Connector(self._settings).blocking(self._renew_and_report)
        except ToolhubError as error:
            log.warning("The outcome of call %s was not recorded: %s", self._call.id, error)
        finally:
            self._reported.set_result(call)

    async def _renew_until_outcome(self, api: Api) -> Json:
        while True:
            with suppress(TimeoutError):
                return self._outcome.result(LEASE_SECONDS / 6)
            try:
                await api.act(self._call, "heartbeat", {"claim": self._claim}, retry_for=0)
            except ToolhubError as error:
                log.warning("The lease of call %s was not renewed: %s", self._call.id, error)
                if isinstance(error, RequestError):
                    return self._outcome.result()

    async def _renew_and_report(self, api: Api) -> Call:
        """Wait for the outcome and send it, and less of it each time that it is refused."""
        outcome, room = await self._renew_until_outcome(api), MAX_RESULT_BYTES
        while True:
            body = {"claim": self._claim, **_fitted(outcome, room)}
            try:
                return await api.act(self._call, "outcome", body, retry_for=_REPORT_SECONDS)
            except RequestError as error:
                if error.status not in (400, 413, 422) or room < _SMALLEST_CUT:
                    raise
                room = len(encode(body)) // 2 - len(self._claim)


def _fitted(outcome: Json, room: int) -> Json:
    """Return the outcome, cut to about `room` bytes of JSON if it is larger."""
    if error := outcome.get("error"):
        return {"error": {**error, "message": _cut(error["message"], room)}}
    result, text = outcome["result"], ""
    with suppress(ValueError):  # Python refuses to write an integer of thousands of digits.
        if len(encode(result)) <= room:
            return outcome
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return {"result": _cut(text, room), "result_truncated": True}


def _cut(text: str, room: int) -> str:
    while text and (size := len(encode(text))) > room:
        text = text[: len(text) * max(room, 0) // size]
    return text
