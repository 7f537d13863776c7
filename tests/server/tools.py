import sys

from tests.rig.ledger_tools import hold, look
from tests.worker.sharing_tools import checked
from toolhub import define_tool

__all__ = ["checked", "look"]

if "serve" in sys.argv:  # So that no test waits long to be cut off, or for a slow password hash.
    from django.contrib.auth.signals import user_login_failed

    from toolhub.server.edge import connections

    connections.HEADER_SECONDS = connections.STALL_SECONDS = 2
    connections.CHECK_SECONDS = 0.1
    user_login_failed.connect(lambda **_: hold("sign-in"), weak=False)


@define_tool(read_only=True)
def large(size: int) -> str:
    """Give a long text."""
    return "x" * size
