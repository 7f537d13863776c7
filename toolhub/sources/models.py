"""Tools that are defined in the database, and the MCP servers that some of them come from."""

import uuid
from typing import Any

from django.db import models

from toolhub.calls import crypto
from toolhub.calls.fields import JSONText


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
