"""The tools that this process holds, and their registration in the database."""

from django.db import transaction

from toolhub.audit import events
from toolhub.audit.actors import SERVER
from toolhub.calls import policies
from toolhub.calls.models import Registration, ToolVersion
from toolhub.tools import jsontext
from toolhub.tools.loading import Toolbox
from toolhub.tools.tool import Definition, Tool

_toolbox = Toolbox()
_registered: dict[str, Tool] = {}


def hold(toolbox: Toolbox) -> None:
    global _toolbox, _registered
    _toolbox, _registered = toolbox, {}


def held() -> dict[str, Tool]:
    """The tools that this process can run."""
    return _toolbox.tools()


def offered() -> dict[str, Tool]:
    """The tools that this server takes calls for: those that it has registered."""
    return _registered


def register() -> None:
    """Make the tools held here the current ones, with a version for each changed definition."""
    global _registered
    tools = held()
    if tools is _registered:
        return
    with transaction.atomic():
        policies.take_turns()  # Servers may start together.
        current = dict(Registration.objects.values_list("name", "version"))
        for name, tool in tools.items():
            if current.get(name) != tool.definition.digest:
                _set_current(tool.definition, is_new=current.get(name) is None)
        for name, version in current.items():
            if version and name not in tools:
                Registration.objects.filter(name=name).update(version=None)
                events.log(events.CONFIGURATION, "tool_removed", actor=SERVER, tool=name)
    _registered = tools


def _set_current(definition: Definition, *, is_new: bool) -> None:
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
    kind = "tool_added" if is_new else "tool_changed"
    events.log(events.CONFIGURATION, kind, actor=SERVER, tool=version.name, version=version.digest)


def current(name: str) -> Definition | None:
    """The definition in force across the installation, or None if the tool has been removed."""
    registration = Registration.objects.filter(name=name).first()
    return registration.definition if registration else None
