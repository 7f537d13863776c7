"""Make one attempt to reach a destination, in bounded time."""

import asyncio
import json
import os
import subprocess
import sys

from cryptography.exceptions import InvalidTag
from django.utils import timezone

from agents.web import link
from approvals.models import Delivery, Destination
from approvals.notifications import apprise_process
from approvals.notifications.wording import Message
from toolhub import __version__, tls
from toolhub.tools import jsontext

WEBHOOK_SECONDS = 10.0


class Undelivered(Exception):
    """Sending failed. Admins see the message, so it quotes neither the URL nor the reply."""


def send_message(destination: Destination, message: Message) -> None:
    ask_apprise(url=_secrets(destination)["url"], **message._asdict())


def ask_apprise(**request: str) -> dict[str, str]:
    reply = _run_apprise(request)
    if "error" in reply:
        raise Undelivered(reply["error"])
    return reply


def send_webhook(destination: Destination, delivery: Delivery) -> None:
    from standardwebhooks.webhooks import Webhook

    secrets, now = _secrets(destination), timezone.now()
    message_id, body = f"msg_{delivery.id.hex}", _body(delivery)
    headers = {
        "content-type": "application/json",
        "user-agent": f"Toolhub/{__version__}",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secrets["secret"]).sign(message_id, now, body),
    }
    status = asyncio.run(_post(secrets["url"], body, headers))
    if not 200 <= status < 300:
        note = " Redirects are not followed." if 300 <= status < 400 else ""
        raise Undelivered(f"The receiver answered HTTP {status}.{note}")


def _secrets(destination: Destination) -> dict[str, str]:
    try:
        return destination.decrypt()
    except (InvalidTag, ValueError):
        raise Undelivered("Its URL cannot be decrypted. Remove it and add it again.") from None


def _run_apprise(request: dict[str, str]) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if "TOOLHUB_" not in name}
    if authorities := env.get("SSL_CERT_FILE"):  # Apprise uses requests, which ignores that name.
        env.setdefault("REQUESTS_CA_BUNDLE", authorities)
    try:
        done = subprocess.run(
            [sys.executable, "-P", apprise_process.__file__],
            input=json.dumps(request).encode(),
            env=env,
            capture_output=True,
            timeout=apprise_process.SECONDS,
            check=True,
        )
        return dict(json.loads(done.stdout))
    except subprocess.TimeoutExpired:
        return {"error": f"No answer in {apprise_process.SECONDS:g} s."}
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        return {"error": f"Apprise could not be run ({type(error).__name__})."}


def _body(delivery: Delivery) -> str:
    data = dict(delivery.data)
    at = data.pop("at")
    data["url"] = link(f"/calls/{delivery.call_id}" if delivery.call_id else "/")
    return jsontext.dumps({"type": delivery.topic, "timestamp": at, "data": data})


async def _post(url: str, body: str, headers: dict[str, str]) -> int:
    """Post and return the status, without reading the reply. One deadline covers it all."""
    import httpx

    try:
        async with (
            asyncio.timeout(WEBHOOK_SECONDS),
            httpx.AsyncClient(verify=tls.context(), timeout=None) as client,
            client.stream("POST", url, content=body, headers=headers) as reply,
        ):
            return reply.status_code
    except TimeoutError:
        raise Undelivered(f"No answer in {WEBHOOK_SECONDS:g} s.") from None
    except tls.UnreadableAuthorities as error:
        raise Undelivered(str(error)) from None
    except httpx.HTTPError as error:
        cause = tls.failure_in(error) or f"The connection failed ({type(error).__name__})"
        raise Undelivered(f"{cause}.") from None
