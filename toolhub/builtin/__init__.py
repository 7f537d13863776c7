"""Tools that come with Toolhub. Load one with `--tools toolhub.builtin:NAME`."""

from toolhub.builtin.wikipedia import wikipedia

__all__ = ["wikipedia"]
