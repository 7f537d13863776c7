"""Relay MCP messages between standard input and output and Toolhub's `/mcp`.

The endpoint keeps no session, so each line is one request and the bridge outlives a restart of the
server. Lines go as they came: parsing and writing them again would hide a repeated key.
"""

import asyncio
import base64
import codecs
import json
import re
import sys
import threading
import uuid
from contextlib import aclosing
from typing import Any

import httpx

from toolhub_client._api import Api, Connector
from toolhub_client._errors import ToolhubError
from toolhub_client._http import Outage, encode, json_of, log, refusal_of
from toolhub_client._replies import Json
from toolhub_client._settings import Settings
from toolhub_client._wire import frames

_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_INTERNAL_ERROR = -32603
_VERSION_IN_META = "io.modelcontextprotocol/protocolVersion"
_LAST_REPLIES_SECONDS = 5


async def serve(settings: Settings, context: Json | None) -> None:
    lines = _standard_input()
    async with Connector(settings).connected() as api:
        bridge = Bridge(api, context)
        while line := await lines.get():
            bridge.take(line.removeprefix(codecs.BOM_UTF8).strip())
        await bridge.drain()


def _standard_input() -> asyncio.Queue[bytes]:
    """Return a queue of the input's lines, which ends with an empty one.

    A thread reads them, because asyncio cannot on every system.
    """
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        # This avoids `sys.stdin` itself, whose lock the interpreter needs as it exits.
        with open(sys.stdin.fileno(), "rb", closefd=False) as source:
            for line in source:
                loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    return lines


class Bridge:
    def __init__(self, api: Api, context: Json | None) -> None:
        self._api = api
        self._always = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            **({"Toolhub-Context": encode(context)} if context else {}),
        }
        self._open: dict[asyncio.Task[None], Json] = {}

    def take(self, line: bytes) -> None:
        if not line:
            return
        try:
            message = json.loads(line)
        except (ValueError, RecursionError) as error:
            _write(_error(None, _PARSE_ERROR, f"The line is not JSON: {error}"))
            return
        if not isinstance(message, dict):
            _write(_error(None, _INVALID_REQUEST, "Send one JSON-RPC object on each line."))
            return
        if message.get("method") == "notifications/cancelled":
            self._abandon(_within(message, "params", "requestId"))
        task = asyncio.create_task(self._relay(line, message))
        self._open[task] = message
        task.add_done_callback(self._open.pop)

    async def drain(self) -> None:
        for task, message in self._open.items():
            if message.get("method") == "subscriptions/listen":  # It has no last reply to wait for.
                task.cancel()
        if self._open:
            await asyncio.wait(self._open, timeout=_LAST_REPLIES_SECONDS)
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _abandon(self, request_id: Any) -> None:
        """Cancel a request by closing its connection. A call that it made goes on."""
        for task, message in self._open.items():
            if request_id is not None and message.get("id") == request_id:
                task.cancel()

    async def _relay(self, line: bytes, message: Json) -> None:
        key = str(uuid.uuid4())
        headers = {**self._always, **_routing(message), "Idempotency-Key": key}
        is_call = message.get("method") == "tools/call"
        try:
            await self._api.retrying(
                lambda: self._send(line, headers, message), key if is_call else None
            )
        except ToolhubError as error:
            log.error("%s", error)
            if _is_request(message):
                _write(_error(message["id"], _INTERNAL_ERROR, str(error)))

    async def _send(self, line: bytes, headers: dict[str, str], message: Json) -> None:
        async with self._api.exchange("POST", "mcp", content=line, headers=headers) as response:
            if response.headers.get("Content-Type", "").startswith("text/event-stream"):
                await self._follow(response, message)
                return
            await response.aread()
        if "jsonrpc" in (reply := json_of(response)) and response.status_code < 500:
            self._answer(message, reply)
        elif _is_request(message) or not response.is_success:
            raise refusal_of(response)

    async def _follow(self, response: httpx.Response, message: Json) -> None:
        async with aclosing(frames(self._api.wire.chunks(response))) as stream:
            async for frame in stream:
                reply = json.loads(frame["data"])
                if "method" not in reply:
                    return self._answer(message, reply)
                _write(reply)
        raise Outage("the stream ended early")

    def _answer(self, message: Json, reply: Json) -> None:
        if not _is_request(message):
            return
        if message["method"] == "initialize" and "result" in reply:
            self._always["MCP-Protocol-Version"] = reply["result"]["protocolVersion"]
        # What is refused before it is read has no id, and its sender would wait for ever.
        _write({**reply, "id": message["id"]})


def _routing(message: Json) -> dict[str, str]:
    """Return the headers that repeat parts of a message, from revision 2026-07-28 on."""
    parts = {
        "MCP-Protocol-Version": _within(message, "params", "_meta", _VERSION_IN_META),
        "Mcp-Method": message.get("method"),
        "Mcp-Name": _within(message, "params", "name") or _within(message, "params", "uri"),
    }
    return {name: _header_value(part) for name, part in parts.items() if isinstance(part, str)}


def _header_value(text: str) -> str:
    if re.fullmatch(r"(?!=\?)[!-~]+", text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _within(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _is_request(message: Json) -> bool:
    return "id" in message and "method" in message


def _error(request_id: Any, code: int, text: str) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}}


def _write(message: Json) -> None:
    print(encode(message), flush=True)
