"""Saving tools in the database, and building them from it in every server and worker."""

import logging
import uuid
from typing import Any

from django.db import transaction
from django.utils.module_loading import import_string

from toolhub.audit.actors import Actor
from toolhub.calls import catalogue, policies
from toolhub.calls.models import Registration
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.database.statements import Select
from toolhub.sources.models import StoredTool
from toolhub.tools.errors import DefinitionError
from toolhub.tools.tool import Tool

logger = logging.getLogger(__name__)

# Named, so that an installation with no tool of a kind never imports that kind's libraries.
BUILDERS = {"mcp": "toolhub.sources.mcp.tool.build", "http": "toolhub.sources.http.tool.build"}

_revisions = Select(
    lambda: StoredTool.objects.filter(held_because="").values_list("name", "revision")
)


def build(row: StoredTool) -> Tool:
    """The tool, with its `origin`: what decides where a call goes, and so is in its version."""
    tool: Tool = import_string(BUILDERS[row.kind])(row)
    return tool


@transaction.atomic
def save(
    name: str,
    kind: str,
    spec: dict[str, Any],
    secrets: dict[str, Any] | None = None,
    *,
    actor: Actor,
) -> Tool:
    """Add a tool or replace it. Running servers and workers take it up within a second."""
    row = StoredTool(name=name, kind=kind, spec=spec)
    row.seal(secrets or {})
    try:
        tool = build(row)
    except DefinitionError as error:
        raise Refusal(str(error)) from None
    policies.take_turns()
    if (taken := kind_of(name)) not in (None, kind):
        raise Conflict(f"There is already a tool named {name}, of another kind ({taken}).")
    row.save()
    catalogue.set_current(tool.definition, actor=actor)
    transaction.on_commit(catalogue.refresh)
    return tool


def kind_of(name: str) -> str | None:
    """`mcp`, `http` or `python`; None if the name is free."""
    if row := StoredTool.objects.filter(name=name).first():
        return row.kind
    return "python" if Registration.objects.filter(name=name).exclude(version=None) else None


@transaction.atomic
def hold(name: str, because: str, *, actor: Actor) -> None:
    """Stop offering and running a tool until it is saved again. It keeps its name."""
    policies.take_turns()
    if StoredTool.objects.filter(name=name).update(held_because=because, revision=uuid.uuid4()):
        catalogue.withdraw(name, "tool_held", actor=actor)
        transaction.on_commit(catalogue.refresh)


@transaction.atomic
def remove(name: str, kind: str, *, actor: Actor) -> None:
    policies.take_turns()
    if not StoredTool.objects.filter(name=name, kind=kind).delete()[0]:
        raise NotFound(f"There is no {kind.upper()} tool named {name!r}.")
    catalogue.withdraw(name, "tool_removed", actor=actor)
    transaction.on_commit(catalogue.refresh)


class Shelf:
    """The catalogue's view of the stored tools. Each revision is built once in a process."""

    def __init__(self) -> None:
        self._built: dict[str, tuple[uuid.UUID, Tool | None]] = {}

    def tools(self) -> dict[str, Tool]:
        revisions = dict(_revisions())
        self._built = {name: self._built[name] for name in revisions.keys() & self._built.keys()}
        found = {name: self._at(name, revisions[name]) for name in sorted(revisions)}
        return {name: tool for name, tool in found.items() if tool}

    def tool(self, name: str) -> Tool | None:
        row = StoredTool.objects.filter(name=name, held_because="").first()
        return self._at(name, row.revision, row) if row else None

    def names(self) -> set[str]:
        return set(StoredTool.objects.values_list("name", flat=True))

    def held_because(self, name: str) -> str:
        reasons = StoredTool.objects.filter(name=name).values_list("held_because", flat=True)
        return reasons.first() or ""

    def _at(self, name: str, revision: uuid.UUID, row: StoredTool | None = None) -> Tool | None:
        built = self._built.get(name)
        if built and built[0] == revision:
            return built[1]
        row = row or StoredTool.objects.filter(name=name, held_because="").first()
        if row is None:
            return None
        try:
            tool = build(row)
        except Exception:  # One damaged row must not take the other tools with it.
            logger.exception("The stored tool %s cannot be built.", name)
            tool = None
        self._built[name] = row.revision, tool
        return tool
