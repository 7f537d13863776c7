"""Erasing what a finished call held. Its events stay, and its chain still verifies."""

from collections.abc import Callable

from toolhub.calls.models import Call

erasers: list[Callable[[Call], None]] = []
"""Whatever keeps a copy of a call's content adds to this. Each runs in the erasing transaction."""
