"""A short-lived program around apprise: a JSON request in, a JSON reply out.

Apprise keeps about 40 MB once loaded, may log parts of a URL, and bounds only each read of a
socket. In a process of its own it does none of that to the server.
"""

import json
import logging
import re
import signal
import sys
from typing import Any

SECONDS = 30

# An allow list, because apprise also has schemes that run programs and use local devices.
SCHEMES = frozenset(
    re.findall(
        r"\w+",
        """
        slack workflow workflows discord gchat mmost mmosts rocket rockets matrix matrixs zulip
        tgram telegram webex wxteams signal signals nctalk nctalks ncloud nclouds lark feishu
        dingtalk wecombot line flock ryver twist zoom
        mailto mailtos mailgun sendgrid ses o365 azure brevo postmark resend smtp2go sparkpost
        ntfy ntfys gotify gotifys pover pbul bark barks hassio hassios
        pagerduty opsgenie pagertree victorops splunk signl4
        sns twilio vonage nexmo plivo sinch clicksend msgbird
        json jsons form forms xml xmls apprise apprises
        """,
    )
)
_NAMES_A_FILE = re.compile(r"template|pgp.*|.*file")


class Unusable(Exception):
    """Its message never quotes the URL."""


def answer(request: dict[str, str]) -> dict[str, str]:
    """Check `url`, and send `title` and `body` if given. The reply has an `error` on failure."""
    try:
        service, scheme = _service(request["url"])
        if "body" in request:
            _notify(service, request["title"], *formatted(scheme, request["body"]))
    except Unusable as error:
        return {"error": str(error)}
    return {"service": str(service.service_name), "scheme": scheme}


def _service(url: str) -> tuple[Any, str]:
    import apprise

    unreadable = Unusable(
        "Apprise cannot read this URL. Compare it with the examples. For a plain HTTP address, "
        "write json:// or jsons://, or add a webhook."
    )
    try:
        parts = apprise.plugins.url_to_dict(url)  # type: ignore[no-untyped-call]
    except Exception:
        raise unreadable from None
    if not parts:
        raise unreadable
    scheme = parts["schema"]
    if scheme not in SCHEMES:
        raise Unusable(f"{scheme}:// is not one of the network services that Toolhub sends to.")
    if option := next(filter(_NAMES_A_FILE.fullmatch, parts.get("qsd", ())), None):
        raise Unusable(f"The option {option[:20]} is not allowed: it can name a local file.")
    # The outbox does the retrying, and has to learn of every failure.
    service = apprise.Apprise.instantiate(
        {**parts, "retry": 0, "optional": False, "redirect": False}
    )
    if service is None:
        raise unreadable
    return service, scheme


def formatted(scheme: str, body: str) -> tuple[str, str]:
    """The body and its format. For Teams, apprise would put backslashes in a plain text's links."""
    if scheme not in ("workflow", "workflows"):
        return body, "text"
    return re.sub(r"\n(https?://\S+)", r" [Open in Toolhub](\1)", body), "markdown"


def _notify(service: Any, title: str, body: str, body_format: str) -> None:
    import apprise

    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:  # type: ignore[no-untyped-call]
        if apprise.Apprise(service).notify(body, title, body_format=body_format):
            return
        said = log.getvalue()
    if status := re.search(r"error=(\d{3})\b", said):
        raise Unusable(f"The service answered HTTP {status[1]}.")
    if re.search("connection", said, re.IGNORECASE):
        raise Unusable("The connection failed.")
    raise Unusable("The service did not accept the message.")


if __name__ == "__main__":
    signal.alarm(SECONDS + 5)  # In case the server dies first.
    json.dump(answer(json.load(sys.stdin)), sys.stdout)
