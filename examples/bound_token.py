"""A token that the tool uses and no model or reviewer sees. Set TICKETS_URL and TICKETS_TOKEN."""

import os
from typing import Any

import httpx

from toolhub import ToolContext, define_tool


@define_tool(idempotent=True, timeout=20)
def open_ticket(title: str, ctx: ToolContext) -> Any:
    """Open a support ticket."""
    headers = {
        "Authorization": f"Bearer {ctx.bound['token']}",
        # A service that honours this makes the tool safe to repeat after a crash.
        "Idempotency-Key": ctx.call_id,
    }
    response = httpx.post(ctx.bound["url"], json={"title": title}, headers=headers)
    return response.raise_for_status().json()


open_ticket = open_ticket.bind(url=os.environ["TICKETS_URL"], token=os.environ["TICKETS_TOKEN"])
