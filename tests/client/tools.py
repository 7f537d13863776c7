"""A tool for each way that a call can end."""

import os
import signal
import time
from datetime import date
from decimal import Decimal

from tests.rig.ledger_tools import change, hold, look, note  # noqa: F401
from toolhub import Deny, ToolContext, define_tool


def unattended(**options):
    return define_tool(needs_approval=False, description="A tool for tests.", **options)


@define_tool
def refund_order(order_id: str, amount: int) -> dict:
    """Refund an order."""
    note(order_id)
    return {"refunded": amount}


@unattended()
def echo(value: object = None, day: date | None = None, amount: Decimal | None = None):
    return value if value is not None else [day, amount]


@unattended(input={"type": "object", "additionalProperties": True})
def anything(args):
    return args


@unattended()
def counts(label: str, ctx: ToolContext):
    ctx.progress("one\u2028line")
    hold(label)
    ctx.progress(2)
    return "counted"


@unattended(check_permissions=lambda args, ctx: Deny("Never."))
def forbidden():
    pass


@unattended()
def raises():
    raise ValueError("no such order")


@unattended(timeout=0.1)
def overruns():
    time.sleep(600)


@unattended()
def dies():
    os.kill(os.getpid(), signal.SIGKILL)


@unattended()
def rambles():
    return "x" * 20_000


@unattended(idempotency_key=lambda args: args.label)
def once(label: str, amount: int):
    return amount
