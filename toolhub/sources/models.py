"""Store the tools that are defined in the database, and the sources that some come from."""

import dataclasses
import uuid
from typing import Any

from django.db import models

from toolhub.calls import crypto
from toolhub.calls.fields import JSONText
from toolhub.sources.mcp.server import Server
from toolhub.sources.openapi.api import KIND as OPENAPI
from toolhub.sources.openapi.api import Api


class StoredTool(models.Model):
    """What any process needs to build a tool that no Python file defines."""

    name = models.CharField(max_length=64, primary_key=True)
    kind = models.CharField(
        max_length=8, choices=[("mcp", "MCP"), ("http", "HTTP"), ("openapi", "OpenAPI")]
    )
    spec = JSONText()
    sealed = models.TextField(blank=True)
    held_because = models.TextField(blank=True)
    """Why it cannot be called for now, in a sentence for agents. Empty if it can."""
    revision = models.UUIDField(default=uuid.uuid4)
    """New with each change, so that a process can tell what to build again."""

    def __str__(self) -> str:
        return self.name

    @property
    def secrets(self) -> dict[str, Any]:
        return crypto.decrypt(self.sealed, owner=f"tool {self.name}") if self.sealed else {}

    def store_secrets(self, secrets: dict[str, Any]) -> None:
        self.sealed = crypto.encrypt(secrets, owner=f"tool {self.name}") if secrets else ""


class Source(models.Model):
    """An MCP server or an API: how to reach it, what it lists, and what an admin has accepted."""

    name = models.CharField(max_length=40, primary_key=True)
    transport = models.CharField(max_length=8)
    address = models.TextField()
    sealed = models.TextField()
    target = models.CharField(max_length=64)
    """A hash of all that could send a call elsewhere. A change voids earlier approvals."""
    timeout = models.FloatField()
    max_concurrency = models.PositiveIntegerField(null=True)
    queue = models.TextField(blank=True)
    trusts_hints = models.BooleanField()
    revision = models.UUIDField(default=uuid.uuid4)
    """Workers connect again when this changes."""
    sign_in = models.CharField(max_length=32, blank=True, default="", db_default="")
    """The id of the OAuth sign-in that is in force. Empty unless an admin has connected it."""

    listed = JSONText(default=dict)
    accepted = JSONText(default=dict)
    accepted_at = models.DateTimeField(null=True)
    has_drifted = models.BooleanField(default=False)
    """Whether `listed` and `accepted` differ, so that a query need not read them."""
    names = JSONText(default=dict)
    """Toolhub's name for each accepted tool, by the server's."""
    faults = JSONText(default=dict)
    """Why each of the other accepted tools cannot be offered."""

    identity = models.TextField(blank=True)
    error = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    checked_by = models.TextField(blank=True)
    sealed_talk = models.TextField(blank=True)
    """The encrypted `stderr`."""

    def __str__(self) -> str:
        return self.name

    @property
    def server(self) -> Server:
        settings = crypto.decrypt(self.sealed, owner=f"source {self.name}")
        return Server(**settings, sign_in=self.sign_in)

    def store_server(self, server: Server) -> None:
        settings = dataclasses.asdict(server)
        del settings["tokens"]
        self.sign_in = settings.pop("sign_in")
        if not server.oauth:  # Workers of an earlier release can then still read the settings.
            del settings["oauth"]
        self.sealed = crypto.encrypt(settings, owner=f"source {self.name}")
        way = [server.command, server.env, server.cwd, server.url, server.headers]
        way += [self.sign_in] if self.sign_in else []  # Each may be of a different account.
        self.target = crypto.keyed_hash("source", way)[:16]
        self.transport, self.address = server.transport, server.address
        self.timeout, self.trusts_hints = server.timeout, server.trusts_hints
        self.max_concurrency, self.queue = server.max_concurrency, server.queue

    @property
    def kind(self) -> str:
        """Return the kind of its tools. An `mcp` source has a `server`, and the other an `api`."""
        return OPENAPI if self.transport == OPENAPI else "mcp"

    @property
    def api(self) -> Api:
        return Api(**crypto.decrypt(self.sealed, owner=f"source {self.name}"))

    def store_api(self, api: Api) -> None:
        self.sealed = crypto.encrypt(dataclasses.asdict(api), owner=f"source {self.name}")
        self.target = crypto.keyed_hash("source", [api.url, api.headers, api.credentials])[:16]
        self.transport, self.address = OPENAPI, api.url
        self.timeout, self.trusts_hints = api.timeout, False

    @property
    def stderr(self) -> list[str]:
        """Return the last lines of its standard error, which may quote anything."""
        owner = f"talk {self.name}"
        return crypto.decrypt(self.sealed_talk, owner=owner) if self.sealed_talk else []

    def store_stderr(self, lines: list[str]) -> None:
        self.sealed_talk = crypto.encrypt(lines, owner=f"talk {self.name}")


class SignInValue(models.Model):
    """An encrypted part of an OAuth sign-in, such as its tokens."""

    key = models.CharField(max_length=255, primary_key=True)
    source = models.ForeignKey(Source, models.CASCADE, related_name="+")
    sign_in = models.CharField(max_length=32, blank=True)
    sealed = models.TextField()
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.key
