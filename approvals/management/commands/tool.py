from typing import Any

from django.core.management.base import CommandParser

from toolhub import command
from toolhub.audit.actors import operator
from toolhub.calls.brakes import set_tool_enabled
from toolhub.calls.models import Registration


class Command(command.Command):
    help = "List the tools, and switch one off or on."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            list="List the registered tools.",
            disable="Deny a tool's calls: new ones, and approved ones that have not started.",
            enable="Undo disable.",
        )
        for name in ("disable", "enable"):
            parsers[name].add_argument("name")

    def run_list(self, **_: Any) -> None:
        rows = [
            (one.name, "enabled" if one.is_enabled else "disabled", (one.version_id or "")[:8])
            for one in Registration.objects.exclude(version=None).order_by("name")
        ]
        empty = "There are no tools. Register some: toolhub serve --tools FILE.py"
        self.table(("NAME", "STATE", "VERSION"), rows, empty)

    def run_disable(self, name: str, **_: Any) -> None:
        set_tool_enabled(name, False, actor=operator())
        self.say(f"Disabled {name}.")

    def run_enable(self, name: str, **_: Any) -> None:
        set_tool_enabled(name, True, actor=operator())
        self.say(f"Enabled {name}.")
