"""Expand the `${...}` references in a file of servers, as the common clients spell them."""

import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-(.*))?", re.DOTALL)


class Unusable(Exception):
    """A server's entry cannot be used. The message never quotes a value."""


class References:
    def __init__(self, workspace: Path, inputs: dict[str, Any], *, expands: bool) -> None:
        self.workspace = workspace
        self.kept_as_text = False
        """Whether one was left as written, in a file whose client has no references."""
        self._expands = expands
        self.used: list[str] = []
        """The values that came from the environment or a file, and so may be credentials."""
        self._inputs = inputs
        self._places = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": "/",
            "/": "/",
        }

    def expand(self, text: str, *, own: Container[str] = ()) -> str:
        """Replace each reference in the text with its value.

        A name in `own` that is not set here is left for the server, which is given it.
        """

        def replace(found: re.Match[str]) -> str:
            if found[1] in own and found[1] not in os.environ:
                return found[0]
            return self._places.get(found[1]) or self._value(found[1])

        if self._expands:
            return _REFERENCE.sub(replace, text)
        self.kept_as_text = self.kept_as_text or bool(_REFERENCE.search(text))
        return text

    def variable(self, name: str) -> str | None:
        """Return the value of an environment variable, or None if it is not set."""
        if value := os.environ.get(name):
            self.used.append(value)
        return value

    def path(self, text: str) -> Path:
        return self.workspace / os.path.expanduser(text)  # noqa: PTH111 - it never raises

    def read(self, name: str) -> str:
        try:
            return self.path(name).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise Unusable(f"{self.path(name)} cannot be read: {error.strerror}") from None
        except ValueError:
            raise Unusable(f"{self.path(name)} is not UTF-8 text") from None

    def _value(self, reference: str) -> str:
        kind, _, rest = reference.partition(":")
        if kind == "file" and rest:
            self.used.append(self.read(rest).strip())
            return self.used[-1]
        if kind == "input" and rest:
            name, default = re.sub(r"[^A-Za-z0-9]", "_", rest).upper(), self._inputs.get(rest)
        elif variable := _VARIABLE.fullmatch(reference.strip()):
            name, default = variable.groups()
        else:
            raise Unusable(f"a reference to ${{{kind[:40]}...}} is not understood; use ${{NAME}}")
        if value := self.variable(name):
            return value
        if default is None and name not in os.environ:
            raise Unusable(
                f"${{{reference}}} needs the variable {name}; set it, or give it with --env-file"
            )
        return "" if default is None else str(default)
