"""Tools that write the beginning and the end of each run to the ledger."""

import os
import time
import uuid
from pathlib import Path

from benchmarks.chaos.ledger import note
from toolhub import Preview, ToolContext, define_tool
from toolhub.calls import hints
from toolhub.celery import LOCAL_QUEUE

note("loaded")


def work(label: str, amount: int, milliseconds: int, twist: str, ctx: ToolContext) -> str:
    """Take a while, and give a token that names this one run."""
    token = uuid.uuid4().hex
    note("began", label=label, call=ctx.call_id, amount=amount, token=token)
    if twist == "redelivered":
        _deliver_again(ctx.call_id)
    time.sleep(milliseconds / 1000)
    if twist == "raises":
        note("raised")
        raise ValueError(token)
    note("returned")
    return token


def _deliver_again(call_id):
    """What a broker does when it tires of waiting for a slow task."""
    done = Path(os.environ["SCRATCH"], f"{call_id}.redelivered")
    if not done.exists():
        done.touch()
        hints.send(hints.Hint("run", call_id, LOCAL_QUEUE))


def _preview(args, ctx):
    return Preview(text=f"Takes {args.amount}.", resource=args.label)


plain = define_tool(name="plain")(work)
idempotent = define_tool(name="idempotent", idempotent=True)(work)
limited = define_tool(name="limited", max_concurrency=2)(work)
previewed = define_tool(name="previewed", preview=_preview, timeout=20)(work)
