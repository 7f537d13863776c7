"""The tools that this process holds, and their registration in the database.

A tool comes from a Python file, and servers register it; or it is stored in the database, and
was registered by the action that stored it.
"""

import logging
import threading
from typing import Protocol

from django.db import transaction

from toolhub.audit import events
from toolhub.audit.actors import SERVER, Actor
from toolhub.calls import policies
from toolhub.calls.models import Registration, ToolVersion
from toolhub.database.statements import Select
from toolhub.tools import jsontext
from toolhub.tools.agent import BuiltInAgent
from toolhub.tools.definition import NAME
from toolhub.tools.loading import Toolbox
from toolhub.tools.tool import Definition, Tool

logger = logging.getLogger(__name__)


class Shelf(Protocol):
    """The tools that are stored in the database. Each method is a query."""

    def tools(self) -> dict[str, Tool]: ...
    def tool(self, name: str) -> Tool | None: ...
    def names(self) -> set[str]: ...
    def held_because(self, name: str) -> str: ...


_registrations = Select(lambda name: Registration.objects.filter(name=name))
_shelf: Shelf
_refreshing = threading.Lock()
_toolbox = Toolbox()
_last_seen: dict[str, Tool] | None = None
_registered: dict[str, Tool] = {}
_stored: dict[str, Tool] = {}


def follow(shelf: Shelf) -> None:
    global _shelf
    _shelf = shelf


def hold(toolbox: Toolbox) -> None:
    global _toolbox, _last_seen, _registered, _stored
    _toolbox, _last_seen, _registered, _stored = toolbox, None, {}, {}


def refresh() -> None:
    """Take up changes to the stored tools: one query, if there are none."""
    global _stored
    with _refreshing:
        _stored = _shelf.tools()


def held() -> dict[str, Tool]:
    """The tools that this worker can run."""
    return _toolbox.tools() | _stored if _stored else _toolbox.tools()


def offered() -> dict[str, Tool]:
    """The tools that this server takes calls for: those that are registered."""
    return _registered | _stored if _stored else _registered


def agents() -> dict[str, BuiltInAgent]:
    """The built-in agents that this process holds."""
    return _toolbox.agents


def find(name: str) -> Tool | None:
    """The tool that is offered under this name. Only a stored one, or none, costs a query."""
    if name in _registered:
        return _registered[name]
    return _shelf.tool(name) if NAME.fullmatch(name) else None


def runnable(definition: Definition) -> Tool | None:
    """This process's tool of that name. A stored one is read afresh, with its credentials."""
    if definition.origin:
        return _shelf.tool(definition.name)
    return _toolbox.tools().get(definition.name)


def exactly(definition: Definition) -> Tool | None:
    """That tool, if it behaves as this definition says."""
    tool = runnable(definition)
    return tool if tool and tool.definition.behaviour == definition.behaviour else None


def held_because(name: str) -> str:
    """Why a stored tool is neither offered nor run for now; empty for any other name."""
    return _shelf.held_because(name) if NAME.fullmatch(name) else ""


def register() -> None:
    """Make the tools held here the current ones, with a version for each changed definition."""
    global _last_seen, _registered
    refresh()
    loaded = _toolbox.tools()
    if loaded is _last_seen:
        return
    with transaction.atomic():
        policies.take_turns()  # Servers may start together.
        stored = _shelf.names()
        for name in stored & loaded.keys():
            logger.error(
                "The tool from %s is not offered: an MCP or HTTP tool is already named %s. "
                "Rename it with name=.",
                *(loaded[name].source, name),
            )
        tools = {name: tool for name, tool in loaded.items() if name not in stored}
        current = dict(Registration.objects.values_list("name", "version"))
        for name, tool in tools.items():
            if current.get(name) != tool.definition.digest:
                set_current(tool.definition, actor=SERVER)
        for name, tool in _stored.items():  # A new release may build one differently.
            if current.get(name) != tool.definition.digest and (fresh := _shelf.tool(name)):
                set_current(fresh.definition, actor=SERVER)
        for name, version in current.items():
            if version and name not in tools and name not in stored:
                withdraw(name, "tool_removed", actor=SERVER)
    _last_seen, _registered = loaded, tools


def set_current(definition: Definition, *, actor: Actor) -> None:
    """Put this version in force. The caller has taken its turn."""
    before = current(definition.name)
    if before and before.digest == definition.digest:
        return
    version, _ = ToolVersion.objects.get_or_create(
        digest=definition.digest,
        defaults={
            "behaviour": definition.behaviour,
            "name": definition.name,
            "description": jsontext.storable(definition.description),
            "input_schema": definition.input_schema,
            "output_schema": definition.output_schema or {},
            "options": definition.options,
        },
    )
    Registration.objects.update_or_create(name=definition.name, defaults={"version": version})
    kind = "tool_changed" if before else "tool_added"
    events.log(events.CONFIGURATION, kind, actor=actor, tool=version.name, version=version.digest)


def withdraw(name: str, kind: str, *, actor: Actor) -> None:
    """Leave no version in force, with an event of this kind. The caller has taken its turn."""
    Registration.objects.filter(name=name).update(version=None)
    events.log(events.CONFIGURATION, kind, actor=actor, tool=name)


def current(name: str) -> Definition | None:
    """The definition in force across the installation, or None if the tool has been removed."""
    return registration_of(name).definition


def registration_of(name: str) -> Registration:
    """As it is now. A name that was never registered is like a tool that has been removed."""
    return next(iter(_registrations(name)), None) or Registration(name=name)
