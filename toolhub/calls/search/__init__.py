"""This package indexes the words of calls. `toolhub.history` searches with it."""
