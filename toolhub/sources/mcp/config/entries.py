"""Read one server's entry in a file, whichever client wrote it."""

import io
import os
import re
import shlex
from typing import Any
from urllib.parse import urlsplit

from dotenv import dotenv_values

from toolhub.sources.mcp.config.fields import Fields, folded, number_of, scalar
from toolhub.sources.mcp.config.references import References, Unusable
from toolhub.sources.mcp.server import Server
from toolhub.tools import jsontext
from toolhub.tools.errors import DefinitionError
from toolhub.tools.options import MAX_SECONDS, queue_name

LONGEST_START = 600

_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
    "remote": "auto",
}
_SIGN_INS = ("headersHelper", "http_headers_helper", "authProviderType")
_OF_A_CLIENT = ("client_secret", "private_key", "algorithm", "issuer", "grant")
_APPROVALS = ("autoapprove", "alwaysallow", "trust", "defaulttoolsapprovalmode", "tools")
_LABELS = ("name", "description", "source", "version", "gallery")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


class Entry:
    def __init__(self, fields: Any, references: References) -> None:
        if not isinstance(fields, dict):
            raise Unusable('expected an object, with "command" or "url"')
        self.notes: list[str] = []
        self._references = references
        self._fields = Fields(fields, references)

    def is_disabled(self) -> bool:
        return self._fields.flag("disabled", False) or not self._fields.flag("enabled", True)

    def server(self, name: str) -> Server:
        for key in _SIGN_INS:
            if self._fields.take(key):
                raise Unusable(f'"{key}" is not supported; give a token in "headers"')
        if self._fields.text("environment_id", "experimental_environment") not in ("", "local"):
            raise Unusable("it runs in a remote environment of Codex, which Toolhub cannot reach")
        # In Codex's file, "tools" is a table of approval settings.
        lists = [] if isinstance(self._fields.unread.get("tools"), dict) else ["tools"]
        only = self._fields.texts("includeTools", "enabled_tools", *lists)
        server = Server(
            name=name,
            **self._transport_settings(),
            references=self._references.used,
            timeout=self._seconds("tool_timeout_sec", MAX_SECONDS) or self._timeout(),
            start_timeout=self._seconds("startup_timeout_sec", LONGEST_START)
            or self._seconds("startup_timeout_ms", LONGEST_START, per_second=1000),
            max_concurrency=self._concurrency(),
            queue=self._queue(),
            trusts_hints=self._fields.flag("trustReadOnlyHint", False),
            only=None if only == ["*"] else only,
            without=self._fields.texts("disabledTools", "excludeTools") or [],
        )
        if self._references.kept_as_text:
            self.notes.append('${...} is taken as written, as in Codex; "env_vars" passes one on.')
        for key, value in self._fields.unread.items():
            if value and folded(key) in _APPROVALS:
                self.notes.append(f'"{key}" is ignored: only a rule lets a call go unapproved.')
            elif value and folded(key) not in _LABELS:
                self.notes.append(f'"{key}" is ignored.')
        return server

    def _transport_settings(self) -> dict[str, Any]:
        stated = self._fields.text("type", "transport", "transportType")
        if stated and folded(stated) not in _TRANSPORTS:
            raise Unusable(f'the type "{stated[:40]}" is not one of stdio, http and sse')
        transport = _TRANSPORTS.get(folded(stated))
        command = self._fields.text("command")
        url = self._fields.text("url", "serverUrl", "httpUrl")
        if bool(command) == bool(url):
            raise Unusable('give either "command" or "url"' + ", not both" * bool(url))
        if transport and (transport == "stdio") != bool(command):
            raise Unusable(f'the type {stated} needs "{"url" if command else "command"}"')
        return (
            self._stdio_settings(command)
            if command
            else self._remote_settings(url, transport or "auto")
        )

    def _stdio_settings(self, command: str) -> dict[str, Any]:
        expand = self._references.expand
        env = self._passed_on() | self._env_file() | self._fields.table("env")
        for name, value in env.items():
            if not name or "=" in name:
                raise Unusable('a name in "env" is empty or holds "="')
            if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value):
                self.notes.append(f"{name} is taken as written. A reference is spelt ${{NAME}}.")
        words = [
            expand(command),
            *(expand(one, own=env) for one in self._fields.texts("args") or []),
        ]
        if len(words) == 1 and not os.path.exists(self._references.path(words[0])):  # noqa: PTH110
            try:
                words = shlex.split(words[0]) or words  # Cursor takes a whole command line.
            except ValueError:
                raise Unusable('"command" has an unclosed quote; put arguments in "args"') from None
        words[0] = os.path.expanduser(words[0])  # noqa: PTH111 - it never raises
        stated = expand(self._fields.text("cwd"))
        cwd = self._references.path(stated)
        if any(jsontext.faults([*words, *env, *env.values(), str(cwd)], max_depth=1)):
            raise Unusable("its command or environment holds a character that no program can take")
        if stated and not os.path.isdir(cwd):  # noqa: PTH112 - it never raises
            raise Unusable(f'its "cwd", {cwd}, is not a folder')
        within = (cwd / word for word in words if word and not word.startswith("/"))
        # A project's folder may be on another machine, where its files cannot be looked for.
        is_relative = any(word.partition("/")[0] in (".", "..") for word in words)
        needs_cwd = bool(stated) or is_relative or any(map(os.path.exists, within))
        folder = {"cwd": str(cwd), "needs_cwd": needs_cwd}
        return {"transport": "stdio", "command": words, "env": env, **folder}

    def _passed_on(self) -> dict[str, str]:
        """Return the variables in Codex's `env_vars`: each a name, or `{name, source}`."""
        given = self._fields.take("env_vars") or []
        if not isinstance(given, list):
            raise Unusable('"env_vars" must be a list')
        if any(isinstance(one, dict) and one.get("source", "local") != "local" for one in given):
            raise Unusable('"env_vars" names a variable whose source is not "local"')
        names = [
            scalar(one.get("name") if isinstance(one, dict) else one, "env_vars") for one in given
        ]
        return self._from_environment({name.strip(): name for name in names})

    def _from_environment(self, variables: dict[str, str]) -> dict[str, str]:
        """Return these variables' values. As in Codex, one that is not set is left out."""
        found = {}
        for key, name in variables.items():
            if (value := self._references.variable(name.strip())) is None:
                self.notes.append(f"{name} is not set here, so the server does not get it.")
            else:
                found[key] = value
        return found

    def _env_file(self) -> dict[str, str]:
        if not (name := self._fields.text("envFile")):
            return {}
        text = self._references.read(self._references.expand(name))
        values = dotenv_values(stream=io.StringIO(text), interpolate=False)
        return {name: value for name, value in values.items() if value is not None}

    def _remote_settings(self, url: str, transport: str) -> dict[str, Any]:
        url = self._references.expand(url).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not url.isprintable():
            raise Unusable('its "url" must be an address that starts with http:// or https://')
        headers = self._headers()
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise Unusable(f'the header "{name}" holds a character that HTTP does not allow')
        return {"transport": transport, "url": url, "headers": headers, "oauth": self._oauth()}

    def _oauth(self) -> dict[str, str]:
        """Return the OAuth client and scopes, for a server that cannot work them out itself."""
        given = self._fields.take("oauth", "auth")
        if given in (None, True, False, "oauth"):
            given = {}
        if not isinstance(given, dict):
            raise Unusable('"oauth" must be an object, with "clientId", "clientSecret" or "scopes"')
        fields = Fields(given, self._references)
        scopes = fields.take("scopes", "scope") or self._fields.take("scopes") or []
        words = scopes if isinstance(scopes, list) else [scopes]
        texts = {
            "client_id": scalar(fields.take("clientId") or "", "oauth"),
            **{key: fields.text(key) for key in _OF_A_CLIENT},
            "scopes": " ".join(scalar(word, "scopes") for word in words),
        }
        found = {key: self._references.expand(text).strip() for key, text in texts.items()}
        if any(found[key] for key in _OF_A_CLIENT) and not found["client_id"]:
            raise Unusable('"oauth" describes a client, but has no "clientId"')
        if found["grant"] and not (found["grant"] == "client_credentials" and found["issuer"]):
            raise Unusable('"grant" can only be "client_credentials", and needs an "issuer"')
        if not re.fullmatch(r"[ !#-\[\]-~]*", found["scopes"]):
            raise Unusable('"scopes" holds a character that OAuth does not allow')
        self.notes += [f'"{key}" in "oauth" is ignored.' for key in fields.unread]
        return {key: text for key, text in found.items() if text}

    def _headers(self) -> dict[str, str]:
        written = self._fields.table("headers", "http_headers")
        read = self._from_environment(self._fields.table("env_http_headers"))
        read = {name: value for name, value in read.items() if value.strip()} | self._bearer()
        replaced = set(map(str.lower, read))
        kept = {name: value for name, value in written.items() if name.lower() not in replaced}
        return {name: value.strip() for name, value in (kept | read).items()}

    def _bearer(self) -> dict[str, str]:
        token = self._fields.text("bearer_token")
        if name := self._fields.text("bearer_token_env_var"):
            token = (self._references.variable(name) or "").strip()
            if not token:  # The name is not quoted: people often put the token itself there.
                raise Unusable(
                    '"bearer_token_env_var" must name a variable that is set; '
                    "set it, or give it with --env-file"
                )
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _seconds(self, key: str, longest: float, *, per_second: int = 1) -> float | None:
        if (given := self._fields.take(key)) is None:
            return None
        if not 0 < (seconds := number_of(given) / per_second) <= longest:
            raise Unusable(
                f'"{key}" must be a number above 0, and at most {longest * per_second:,}'
            )
        return seconds

    def _timeout(self) -> float:
        given = self._fields.take("timeout")
        if given is None:
            return Server.timeout
        number = number_of(given)
        # Some clients count seconds, up to an hour; the others, milliseconds.
        seconds = number / 1000 if number > 3600 else number
        if not 0 < seconds <= MAX_SECONDS:
            raise Unusable('"timeout" must be a number of seconds, above 0')
        if number >= 1000:
            self.notes.append(f'"timeout" is taken as {seconds:g} seconds.')
        return seconds

    def _concurrency(self) -> int | None:
        given = self._fields.take("maxConcurrency")
        if given is not None and not re.fullmatch(r"[1-9][0-9]{0,5}", str(given).strip()):
            raise Unusable('"maxConcurrency" must be a whole number, 1 or more')
        return None if given is None else int(given)

    def _queue(self) -> str:
        try:
            return queue_name(given) if (given := self._fields.text("queue")) else ""
        except DefinitionError as error:
            raise Unusable(str(error)) from None
