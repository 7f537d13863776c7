import difflib
import sys
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub import command
from toolhub.audit.actors import operator
from toolhub.command import counted
from toolhub.sources.mcp import actions, drift, files, listing
from toolhub.sources.mcp.server import Server
from toolhub.sources.mcp.sighting import Sighting, tidy
from toolhub.sources.models import Source

LAST_WORDS = 10


class Command(command.Command):
    help = "Import MCP servers, and accept changes to their tools."

    def add_arguments(self, parser: CommandParser) -> None:
        parsers = self.add_actions(
            parser,
            **{"import": 'Add or update the servers in a {"mcpServers": {...}} file.'},
            list="List the sources.",
            refresh="Start sources afresh, and show how their tools have changed.",
            accept="Show how a source's tools have changed, and put that in force.",
            remove="Remove a source, its tools and its credentials.",
        )
        parsers["import"].add_argument("file", type=Path)
        parsers["list"].add_argument(
            "--verbose", action="store_true", help="add tools, changes and recent standard error"
        )
        parsers["refresh"].add_argument("name", nargs="?", help="default: all")
        parsers["accept"].add_argument("name")
        parsers["accept"].add_argument("--digest", help="accept only the diff with this digest")
        parsers["remove"].add_argument("name")

    def run_import(self, file: Path, **_: Any) -> None:
        servers, notes = files.read(file)
        for note in notes:
            self.say(tidy(note))
        sightings = _look_at(servers)
        for server, seen in zip(servers, sightings, strict=True):
            source = actions.save(server, seen, actor=operator())
            self._report(source, seen, with_tools=True)
        _fail_if_down(servers, sightings, "Each is saved: mend the file and import it again.")

    def run_refresh(self, name: str | None, **_: Any) -> None:
        sources = [actions.find(name)] if name else self._all()
        servers = [source.server for source in sources]
        sightings = _look_at(servers)
        for source, seen in zip(sources, sightings, strict=True):
            actions.observe(source, seen, actor=operator(), restart=True)
            self._report(actions.find(source.name), seen, with_tools=False)
        _fail_if_down(servers, sightings, "Workers keep trying.")

    def run_list(self, verbose: bool, **_: Any) -> None:
        if not (sources := self._all()):
            return
        rows = [
            (one.name, one.transport, one.address, len(one.names), _state(one)) for one in sources
        ]
        self.table(("NAME", "TRANSPORT", "ADDRESS", "TOOLS", "STATE"), rows, "")
        for source in sources if verbose else []:
            checked = f"{source.checked_at:%Y-%m-%d %H:%M:%S} UTC by {source.checked_by}"
            self._print(f"\n{source.name}: {source.identity or 'never reached'}; checked {checked}")
            self._show_tools(source)
            self._show_changes(source)
            if talk := source.talk:
                self._print("  Recent standard error:", *(f"    {line}" for line in talk))

    def run_accept(self, name: str, digest: str | None, **_: Any) -> None:
        source = actions.find(name)
        if not self._show_changes(source, with_remedy=False):
            return self.say(f"{source.name} has no changes to accept.")
        if digest is None and sys.stdin.isatty():
            self.stderr.write("Accept these changes? [y/N] ", style_func=str, ending="")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise CommandError("Nothing was accepted.")
        wanted = drift.digest(source) if digest is None else digest.strip().lower()
        source = actions.accept(source.name, wanted, actor=operator())
        return self.say(f"Accepted. {source.name} offers {counted(len(source.names), 'tool')}.")

    def run_remove(self, name: str, **_: Any) -> None:
        source = actions.remove(name, actor=operator())
        self.say(f"Removed {source.name} and its {counted(len(source.names), 'tool')}.")

    def _all(self) -> list[Source]:
        sources = list(Source.objects.order_by("name"))
        if not sources:
            self.say("There are no sources. Add some: toolhub source import FILE")
        return sources

    def _report(self, source: Source, seen: Sighting, *, with_tools: bool) -> None:
        if seen.error:
            self.say(f"{source.name} is unavailable: {source.error}.")
            for line in seen.lines[-LAST_WORDS:]:
                self.say(f"    {line}")
            return
        self._print(f"{source.name}: {counted(len(source.names), 'tool')}, {_state(source)}")
        if with_tools:
            self._show_tools(source)
        self._show_changes(source)

    def _show_tools(self, source: Source) -> None:
        held = drift.differing(source)
        hint = "read-only" if source.trusts_hints else "claims to be read-only"
        for tool, name in source.names.items():
            remarks = [
                f"the server's {tidy(tool)}" if name != f"{source.name}_{tool}" else "",
                hint if listing.claims_read_only(source.accepted[tool]) else "",
                "held" if tool in held else "",
            ]
            self._print(f"  {name}  {', '.join(filter(None, remarks))}".rstrip())
        for tool, fault in source.faults.items():
            self._print(tidy(f"  {tool} is left out: {fault}"))

    def _show_changes(self, source: Source, *, with_remedy: bool = True) -> bool:
        changes = drift.changes(source)
        for change in changes:
            self._print(tidy(f"  {change.name} ({change.kind})"))
            before, after = (
                text.split("\n") if text else [] for text in (change.before, change.after)
            )
            lines = list(difflib.unified_diff(before, after, lineterm=""))[2:]
            self._print(*(f"    {tidy(line, None)}" for line in lines))
            if change.fault:
                self._print(tidy(f"    It will be left out: {change.fault}"))
        if changes and with_remedy:
            remedy = f"toolhub source accept {source.name} --digest {drift.digest(source)}"
            self._print(f"  To accept exactly this: {remedy}")
        return bool(changes)

    def _print(self, *lines: str) -> None:
        for line in lines:
            self.stdout.write(line)


def _look_at(servers: list[Server]) -> list[Sighting]:
    from toolhub.sources.mcp.looking import look_at  # The SDK takes a second to import.

    return look_at(servers)


def _fail_if_down(servers: list[Server], sightings: list[Sighting], remedy: str) -> None:
    if down := [one.name for one, seen in zip(servers, sightings, strict=True) if seen.error]:
        raise CommandError(f"Not reached: {', '.join(down)}. {remedy}")


def _state(source: Source) -> str:
    changes = len(drift.differing(source))
    states = [f"{counted(changes, 'change')} held"] if changes else []
    states += [f"down: {source.error}"] if source.error else []
    return "; ".join(states) or "ok"
