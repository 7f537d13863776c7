"""How to reach one MCP server."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from toolhub.tools.masking import Scrubber

_SHORTEST_CREDENTIAL = 8
_CREDENTIAL_NAME = re.compile(
    r"(key|token|secret|password|credentials?|auth|authorization|cookie|(?<![a-z])(pass|pat))$",
    re.IGNORECASE,
)
_OPTION = re.compile(r"(?<!\S)--([\w-]+)[ =](?!-)(\S+)")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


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
        values = [value for _, value in self._settings()]
        return _scrubber([*values, *self.references, *self._credentials()])

    def result_scrubber(self) -> Scrubber:
        """Masks only credentials: a setting such as `production` is also a word in a file."""
        return _scrubber(self._credentials())

    def _settings(self) -> list[tuple[str, str]]:
        """Names and values, with the token in a header such as `Bearer TOKEN`."""
        tokens = [(name, value.split()[-1]) for name, value in self.headers.items() if value]
        query = parse_qsl(urlsplit(self.url).query)
        return [*self.env.items(), *self.headers.items(), *tokens, *query]

    def _credentials(self) -> list[str]:
        """The values whose names say that they are, and the passwords in addresses."""
        settings, words = self._settings(), " ".join(self.command)
        named = [*settings, *_OPTION.findall(words)]
        texts = [self.url, words, *self.references, *(value for _, value in settings)]
        passwords = _PASSWORD_IN_URL.findall(" ".join(texts))
        return [*(value for name, value in named if _CREDENTIAL_NAME.search(name)), *passwords]


def _scrubber(values: list[str]) -> Scrubber:
    return Scrubber(
        one for one in values if len(one) >= _SHORTEST_CREDENTIAL and not _is_a_path_here(one)
    )


def _is_a_path_here(value: str) -> bool:
    try:
        return value.startswith("/") and Path(value).exists()
    except OSError:
        return False
