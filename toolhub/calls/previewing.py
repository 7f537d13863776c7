"""Taking a call's preview, in a worker's pool process."""

import copy
import faulthandler
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from toolhub import logs
from toolhub.calls import previews
from toolhub.calls.interruption import Interruption
from toolhub.calls.models import Call, Kind
from toolhub.calls.previews import Preview
from toolhub.calls.submission import context_for
from toolhub.tools.arguments import Arguments
from toolhub.tools.previews import take
from toolhub.tools.screening import private_text, scrubber_for
from toolhub.tools.tool import Tool

_LONGEST_ERROR = 2000


def preview_of(call: Call, tool: Tool, arguments: Arguments, interruption: Interruption) -> Preview:
    """Never raises: a preview that fails is a preview that says so."""
    assert tool.options.preview is not None
    seconds, scrub = previews.seconds_for(call), scrubber_for(tool, arguments)
    ctx = context_for(
        call, tool, call.read(Kind.CONTEXT, {}), _cancellation=interruption.cancellation
    )
    try:
        with logs.running(call.id, scrub), interruption.after(seconds):
            # A copy: after a recheck, these very arguments run.
            shown = take(tool.options.preview, copy.deepcopy(arguments.value), ctx)
    except BaseException as error:
        if interruption.ending:
            return previews.failed("Timeout", f"It did not finish within {seconds:g} s.")
        message = private_text(tool, arguments, str(error))[:_LONGEST_ERROR]
        return previews.failed(type(error).__name__, message)
    return {"status": "ready", **{key: scrub(value) for key, value in shown.items()}, "error": None}


@contextmanager
def or_die_after(seconds: float) -> Iterator[None]:
    """End the process if the body overruns. The keeper watches only calls that are running."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
