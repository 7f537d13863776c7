"""A refund with a preview, and a tool whose arguments a browser is apt to alter."""

from decimal import Decimal

from tests.rig.ledger_tools import change, hold, note
from toolhub import Preview, define_tool

__all__ = ["change", "refund", "write"]


def _preview(args, ctx):
    if args.order_id == "slow":
        hold("slow preview")
    remains = 1000 - args.amount
    return Preview(f"Refunds {args.amount}; {remains} remains.", before=1000, after=remains)


@define_tool(preview=_preview)
def refund(order_id: str, amount: Decimal) -> None:
    """Refund an order."""
    note(f"{order_id} {amount}")


@define_tool
def write(title: str, lines: str, crlf: str, spaced: str, id: int, either: int | str) -> None:
    """Write nothing."""
