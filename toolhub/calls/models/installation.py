"""The installation, its tools and its workers."""

import uuid
from functools import cache

from django.db import models

from toolhub.calls.fields import JSONText
from toolhub.tools.tool import Definition


class Installation(models.Model):
    """The one row that tells this database from any other, and holds what applies to every call."""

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
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.name} {self.digest[:8]}"

    def as_definition(self) -> Definition:
        return Definition(
            self.name, self.description, self.input_schema, self.output_schema or None, self.options
        )


@cache
def definition_of(digest: str) -> Definition:
    return ToolVersion.objects.get(pk=digest).as_definition()


class Registration(models.Model):
    """A tool's name, and the version that is offered now: none once it has been removed."""

    name = models.CharField(max_length=64, primary_key=True)
    version = models.ForeignKey(ToolVersion, models.PROTECT, null=True, related_name="+")
    is_enabled = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.name

    @property
    def definition(self) -> Definition | None:
        return definition_of(self.version_id) if self.version_id else None


class Worker(models.Model):
    """A worker that has lately said that it is alive, and the tools that it can run."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=200)
    concurrency = models.PositiveIntegerField()
    behaviours = JSONText()
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
