"""Define the installation, its tools, its servers and its workers."""

import uuid
from functools import lru_cache

from django.db import models

from toolhub.calls.fields import JSONText
from toolhub.tools.tool import Definition


class Installation(models.Model):
    """The one row that identifies this database, and names the policy and the pause switch."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    name = models.UUIDField(default=uuid.uuid4)
    key_fingerprint = models.CharField(max_length=64)
    policy = models.ForeignKey("PolicyVersion", models.PROTECT, null=True, related_name="+")
    is_paused = models.BooleanField(default=False)

    def __str__(self) -> str:
        return str(self.name)


class ToolVersion(models.Model):
    """One definition of a tool. It never changes, and is kept after the tool is removed."""

    digest = models.CharField(max_length=64, primary_key=True)
    behaviour = models.CharField(max_length=64)
    name = models.CharField(max_length=64)
    description = models.TextField(blank=True)
    input_schema = JSONText()
    output_schema = JSONText()
    options = JSONText()
    keeps_order = models.BooleanField(default=False)
    declared_by = models.ForeignKey("agents.Agent", models.PROTECT, null=True, related_name="+")
    """The agent that runs this tool itself. It is null for Toolhub's own tools."""
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.name} {self.digest[:8]}"

    def as_definition(self) -> Definition:
        schemas = self.input_schema, self.output_schema or None
        return Definition(self.name, self.description, *schemas, self.options, self.keeps_order)


_own_definitions: dict[str, Definition] = {}


def definition_of(digest: str) -> Definition:
    return _own_definitions.get(digest) or _read_definition(digest)


@lru_cache(maxsize=256)
def _read_definition(digest: str) -> Definition:
    """Keep Toolhub's own definitions for good, but of those that agents declare only the latest."""
    definition = ToolVersion.objects.get(pk=digest).as_definition()
    if not definition.is_declared:
        _own_definitions[digest] = definition
    return definition


class Registration(models.Model):
    """A tool's name and its current version, which is null once the tool has been removed."""

    name = models.CharField(max_length=64, primary_key=True)
    version = models.ForeignKey(ToolVersion, models.PROTECT, null=True, related_name="+")
    is_enabled = models.BooleanField(default=True)
    other_versions = JSONText(default=list)
    """The digests of versions that are in force beside it during a rollout, oldest first."""
    preview_by = models.CharField(max_length=64, blank=True, default="", db_default="")
    """The read-only tool that an admin has made its preview."""
    preview_watch = models.TextField(blank=True, default="", db_default="")

    def __str__(self) -> str:
        return self.name

    @property
    def is_stored(self) -> bool:
        return not self._state.adding

    @property
    def definition(self) -> Definition | None:
        return definition_of(self.version_id) if self.version_id else None

    @property
    def watched(self) -> list[str]:
        """Return the fields of that tool's result that must not change. None named means all."""
        return self.preview_watch.split(",") if self.preview_watch else []

    @property
    def in_force(self) -> list[str]:
        """Return the digests of the versions whose calls may run."""
        return [self.version_id, *self.other_versions] if self.version_id else self.other_versions

    @property
    def behaviours(self) -> list[str]:
        return [definition_of(digest).behaviour for digest in self.in_force]


class Server(models.Model):
    """A server that has lately said that it is alive, and the versions of its Python tools."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=200)
    versions = JSONText()
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Worker(models.Model):
    """A worker that has lately said that it is alive, and the tools that it can run."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=200)
    concurrency = models.PositiveIntegerField()
    behaviours = JSONText()
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
