"""Keep this server's Socket Mode connection, over which Slack sends presses and commands.

Slack gives each payload to any one of an app's connections, so nothing about a press is kept in
a server's memory, and every server can listen.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from django.conf import settings
from django.db import connection
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from agents.identity import slack_links
from agents.web import link
from approvals.notifications.transports import Undelivered
from approvals.slack import api, presses
from approvals.slack.blocks import REASON, section

logger = logging.getLogger(__name__)

MOST_CONNECTIONS = 8  # Slack allows an app 10, and renewing one briefly takes another.
STANDBY_SECONDS = 120
LONGEST_RETRY_SECONDS = 60
THREADS = 4


class Listener:
    """This job connects, and connects again whenever the connection has been lost."""

    def __init__(self) -> None:
        self._socket: SocketModeClient | None = None
        self._work = ThreadPoolExecutor(THREADS, "slack")
        self._retry_at, self._retry_seconds = 0.0, 1

    def __call__(self) -> None:
        if time.monotonic() < self._retry_at or (self._socket and self._socket.is_connected()):
            return
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(self._retry_seconds * 2, LONGEST_RETRY_SECONDS)
        # A client's reader can stay on a closed connection, so it is replaced, and not waited for.
        if lost := self._socket:
            self._socket = None
            threading.Thread(target=lost.close, daemon=True).start()
        try:
            self._socket = self._new_socket()
            self._socket.connect_to_new_endpoint()  # This waits out any Retry-After.
        except Exception as error:
            logger.error("Slack's buttons do not work, as connecting failed: %s", error)

    def _new_socket(self) -> SocketModeClient:
        socket = SocketModeClient(
            settings.SLACK_APP_TOKEN, web_client=api.client(), auto_reconnect_enabled=False
        )
        if proxy_bypass(urlsplit(settings.SLACK_API_URL).netloc):  # The SDK ignores NO_PROXY.
            socket.proxy = None
        socket.message_listeners.append(self._on_greeting)
        socket.socket_mode_request_listeners.append(self._on_request)
        return socket

    def _on_greeting(self, socket: BaseSocketModeClient, sent: dict[str, Any], _: Any) -> None:
        if sent.get("type") != "hello":
            return
        self._retry_seconds = 1
        if sent.get("num_connections", 1) > MOST_CONNECTIONS:
            self._retry_at = time.monotonic() + STANDBY_SECONDS
            socket.disconnect()

    def _on_request(self, socket: BaseSocketModeClient, request: SocketModeRequest) -> None:
        """Acknowledge first. Slack allows 3 s, and a decision may wait longer for the database."""
        reply, work = _route(request.type, request.payload)
        try:
            socket.send_socket_mode_response(SocketModeResponse(request.envelope_id, reply))
        finally:
            if work:
                self._work.submit(_do, work)


def _route(kind: str, payload: Any) -> tuple[dict[str, Any] | None, Callable[[], None] | None]:
    """Return what to acknowledge with, and what to do afterwards. This makes no query."""
    if kind == "slash_commands":
        text = slack_links.reply_to(payload["text"], payload["user_id"], link("/account/slack"))
        blocks = [section(one) for one in text]
        return {"response_type": "ephemeral", "text": "Link your account", "blocks": blocks}, None
    if payload.get("type") == "block_actions":
        return None, partial(presses.answer_button, payload)
    if payload.get("type") == "view_submission":
        typed = payload["view"]["state"]["values"][REASON][REASON]["value"]
        if reason := (typed or "").strip():
            return None, partial(presses.answer_form, payload, reason)
        return {"response_action": "errors", "errors": {REASON: "Give a reason."}}, None
    return None, None


def _do(work: Callable[[], None]) -> None:
    try:
        work()
    except Undelivered as error:
        logger.warning("A press in Slack got no answer. %s", error)
    except Exception:
        logger.exception("A press in Slack got no answer.")
    finally:
        connection.close()
