"""The ledger's tools, in a server whose history page has time for one call a request."""

from approvals.dashboard.history import calls
from tests.rig.ledger_tools import change  # noqa: F401
from toolhub.history import search

calls.FIRST_SECONDS = calls.LATER_SECONDS = 0
search._FIRST_LIST = 1
