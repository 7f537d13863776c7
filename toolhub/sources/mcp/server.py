"""How to reach one MCP server."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from toolhub.tools.masking import Scrubber

_SHORTEST_CREDENTIAL = 8


class Unreachable(Exception):
    """A server cannot be used. The message completes "The source NAME is unavailable: ..."."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Server:
    """Any of this may be a credential, so it is stored encrypted and whole."""

    name: str
    transport: str
    """`stdio`, `http` or `sse`; or `auto`, for an address that may be either of the last two."""
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    needs_cwd: bool = False
    """Whether the folder was stated, or the command names something in it, such as `.`."""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    references: list[str] = field(default_factory=list)
    """The values that `${...}` stood for."""
    timeout: float = 300.0
    max_concurrency: int | None = None
    queue: str = ""
    trusts_hints: bool = False
    only: list[str] | None = None
    without: list[str] = field(default_factory=list)

    @property
    def address(self) -> str:
        """As much as may be shown: arguments and paths often carry credentials."""
        if self.command:
            return Path(self.command[0]).name
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"

    def includes(self, tool: str) -> bool:
        return tool not in self.without and (self.only is None or tool in self.only)

    def scrubber(self) -> Scrubber:
        """Masks what might be a credential, where the server repeats it in an error or a log."""
        parts = urlsplit(self.url)
        values = [*self.env.values(), *self.headers.values(), *self.references]
        values += [value.split()[-1] for value in self.headers.values() if value]
        values += [value for _, value in parse_qsl(parts.query)]
        values += re.findall(
            r"://[^/:@\s]*:([^/@\s]+)@", " ".join([self.url, *self.command, *values])
        )
        return Scrubber(
            value
            for value in values
            if len(value) >= _SHORTEST_CREDENTIAL and not _is_a_path_here(value)
        )


def _is_a_path_here(value: str) -> bool:
    try:
        return value.startswith("/") and Path(value).exists()
    except OSError:
        return False
