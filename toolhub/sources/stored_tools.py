"""Save tools in the database, and build them from it in every server and worker."""

import logging
import threading
import uuid
from typing import Any

from django.db import transaction
from django.utils.module_loading import import_string

from toolhub.audit.actors import Actor
from toolhub.calls import policies
from toolhub.calls.deployment import catalogue
from toolhub.calls.models import Registration
from toolhub.calls.refusals import Conflict, NotFound, Refusal
from toolhub.database.statements import Select
from toolhub.sources.models import StoredTool
from toolhub.tools.errors import DefinitionError
from toolhub.tools.tool import Tool

logger = logging.getLogger("toolhub.sources.stored")

# These are paths, so that a kind's libraries are imported only if there is a tool of that kind.
BUILDERS = {kind: f"toolhub.sources.{kind}.tool.build" for kind in ("mcp", "http", "openapi")}

_changes = threading.local()
_revisions = Select(
    lambda: StoredTool.objects.filter(held_because="").values_list("name", "revision")
)


def build(row: StoredTool) -> Tool:
    """Build a row's tool. Its `origin` says where calls go, and so is part of its version."""
    tool: Tool = import_string(BUILDERS[row.kind])(row)
    return catalogue.as_registered(tool)


@transaction.atomic
def save(
    name: str, kind: str, spec: dict[str, Any], secrets: dict[str, Any], *, actor: Actor
) -> None:
    """Add a tool or replace it. Running servers and workers take it up within a second."""
    row = StoredTool(name=name, kind=kind, spec=spec)
    row.store_secrets(secrets)
    try:
        tool = build(row)
    except DefinitionError as error:
        raise Refusal(str(error)) from None
    policies.lock_installation()
    if (taken := kind_of(name)) not in (None, kind):
        raise Conflict(f"There is already a tool named {name}, of another kind ({taken}).")
    row.save()
    catalogue.set_current(tool.definition, actor=actor)
    cache.keep(row, tool)
    _refresh_on_commit()


def kind_of(name: str) -> str | None:
    """Return `mcp`, `http`, `openapi` or `python`, or None if the name is free."""
    if row := StoredTool.objects.filter(name=name).first():
        return row.kind
    return "python" if Registration.objects.filter(name=name).exclude(version=None) else None


@transaction.atomic
def hold(name: str, because: str, *, actor: Actor) -> None:
    """Stop offering and running a tool until it is saved again. It keeps its name."""
    policies.lock_installation()
    if StoredTool.objects.filter(name=name).update(held_because=because, revision=uuid.uuid4()):
        catalogue.withdraw(name, "tool_held", actor=actor)
        _refresh_on_commit()


@transaction.atomic
def remove(name: str, kind: str, *, actor: Actor) -> None:
    policies.lock_installation()
    if not StoredTool.objects.filter(name=name, kind=kind).delete()[0]:
        raise NotFound(f"There is no {kind.upper()} tool named {name!r}.")
    catalogue.withdraw(name, "tool_removed", actor=actor)
    _refresh_on_commit()


def _refresh_on_commit() -> None:
    """Load the changes once, though a source may save a thousand tools in one transaction."""
    _changes.are_unloaded = True
    transaction.on_commit(_refresh)


def _refresh() -> None:
    if _changes.are_unloaded:
        _changes.are_unloaded = False
        catalogue.refresh()


class StoredToolCache:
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

    def keep(self, row: StoredTool, tool: Tool) -> None:
        """Keep a tool that was built to be saved. It is used only if that revision is committed."""
        self._built[row.name] = row.revision, tool

    def names(self) -> set[str]:
        return set(StoredTool.objects.values_list("name", flat=True))

    def held_because(self, name: str) -> str:
        reasons = StoredTool.objects.filter(name=name).values_list("held_because", flat=True)
        reason = reasons.first()
        return f"{reason} An admin can review the change at /sources." if reason else ""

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


cache = StoredToolCache()
