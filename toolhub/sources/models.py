"""Tools that are defined in the database, and the MCP servers that some of them come from."""

import dataclasses
import uuid
from typing import Any

from django.db import models

from toolhub.calls import crypto
from toolhub.calls.fields import JSONText
from toolhub.sources.mcp.server import Server


class StoredTool(models.Model):
    """What any process needs to build a tool that no Python file defines."""

    name = models.CharField(max_length=64, primary_key=True)
    kind = models.CharField(max_length=8, choices=[("mcp", "MCP"), ("http", "HTTP")])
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

    def seal(self, secrets: dict[str, Any]) -> None:
        self.sealed = crypto.encrypt(secrets, owner=f"tool {self.name}") if secrets else ""


class Source(models.Model):
    """An MCP server: how to reach it, what it lists, and what an admin has accepted of that."""

    name = models.CharField(max_length=40, primary_key=True)
    transport = models.CharField(max_length=8)
    address = models.TextField()
    sealed = models.TextField()
    target = models.CharField(max_length=64)
    """Changes with anything that could send a call elsewhere, and so lapses votes."""
    timeout = models.FloatField()
    max_concurrency = models.PositiveIntegerField(null=True)
    queue = models.TextField(blank=True)
    trusts_hints = models.BooleanField()
    revision = models.UUIDField(default=uuid.uuid4)
    """Workers connect again when this changes."""

    listed = JSONText(default=dict)
    accepted = JSONText(default=dict)
    accepted_at = models.DateTimeField(null=True)
    has_drifted = models.BooleanField(default=False)
    """Whether those two differ, for asking without reading them."""
    names = JSONText(default=dict)
    """Toolhub's name for each accepted tool, by the server's."""
    faults = JSONText(default=dict)
    """Why each of the other accepted tools cannot be offered."""

    identity = models.TextField(blank=True)
    error = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    checked_by = models.TextField(blank=True)
    sealed_talk = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def server(self) -> Server:
        return Server(**crypto.decrypt(self.sealed, owner=f"source {self.name}"))

    def describe(self, server: Server) -> None:
        self.sealed = crypto.encrypt(dataclasses.asdict(server), owner=f"source {self.name}")
        way = [server.command, server.env, server.cwd, server.url, server.headers]
        self.target = crypto.keyed_hash("source", way)[:16]
        self.transport, self.address = server.transport, server.address
        self.timeout, self.trusts_hints = server.timeout, server.trusts_hints
        self.max_concurrency, self.queue = server.max_concurrency, server.queue

    @property
    def talk(self) -> list[str]:
        """The last lines of its standard error, which may quote anything."""
        owner = f"talk {self.name}"
        return crypto.decrypt(self.sealed_talk, owner=owner) if self.sealed_talk else []

    def keep_talk(self, lines: list[str]) -> None:
        self.sealed_talk = crypto.encrypt(lines, owner=f"talk {self.name}")
