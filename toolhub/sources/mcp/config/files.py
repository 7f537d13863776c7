"""Read a file of MCP servers, as desktop clients and editors save it."""

import json
import re
import tomllib
from collections import Counter
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from toolhub.calls.refusals import Refusal
from toolhub.sources.mcp.config import sections
from toolhub.sources.mcp.config.entries import Entry
from toolhub.sources.mcp.config.references import References, Unusable
from toolhub.sources.mcp.config.sections import Found, is_toml
from toolhub.sources.mcp.server import Server
from toolhub.tools.jsontext import fingerprint

MAX_BYTES = 8 * 1024**2
LONGEST_NAME = 40

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*(?s:.*?)\*/)")
_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[}}\]])")


def read(path: Path) -> tuple[list[Server], list[str]]:
    """Return the servers, and notes on what was left out.

    Any fault refuses the whole file, except in a project's server: Claude Code's file gathers
    those of every project that it was ever used in.
    """
    usable: list[tuple[Found, Server]] = []
    notes: list[str] = []
    faults: list[tuple[Found, Unusable]] = []
    taken: set[str] = set()
    for found in sections.entries(path, _parse(path)):
        try:
            references = References(found.workspace, found.inputs, expands=not is_toml(path))
            if (entry := Entry(found.fields, references)).is_disabled():
                notes.append(f"{found.label}: skipped, as the file disables it.")
                continue
            if (name := safe_name(found.key)) in taken and not found.project:
                raise Unusable(f"it would be named {name}, as another server is; rename one")
            taken.add(name)
            usable.append((found, entry.server(name)))
            notes += [f"{found.label}: {note}" for note in entry.notes]
        except Unusable as error:
            faults.append((found, error))
    if faults and not (usable and all(found.project for found, _ in faults)):
        causes = [f"{path}: {found.label}: {error}." for found, error in faults]
        raise Refusal("\n".join([*causes, "Nothing was imported."]))
    notes += [f"{found.label}: skipped: {error}." for found, error in faults]
    return _named_apart(usable, notes), notes


def _named_apart(usable: list[tuple[Found, Server]], notes: list[str]) -> list[Server]:
    """Drop repeated servers. Where names clash, add its folder to the name of a project's."""
    distinct: list[tuple[Found, Server]] = []
    for found, server in usable:
        if twin := next((one for one, other in distinct if _are_alike(server, other)), None):
            notes.append(f"{found.label}: skipped, as it is the same as {twin.label}.")
        else:
            distinct.append((found, server))
    for rename in (_with_folder, _with_hash):
        uses = Counter(server.name for _, server in distinct)
        distinct = [
            (found, replace(server, name=rename(server.name, found)))
            if found.project and uses[server.name] > 1
            else (found, server)
            for found, server in distinct
        ]
    renamed = [(found, server) for found, server in distinct if server.name != found.key.strip()]
    notes += [f"{found.label}: named {server.name} here." for found, server in renamed]
    return [server for _, server in distinct]


def _are_alike(one: Server, other: Server) -> bool:
    return one == (other if other.needs_cwd else replace(other, cwd=one.cwd))


def _with_folder(name: str, found: Found) -> str:
    folder = PureWindowsPath(found.project).name  # It takes either kind of slash.
    return re.sub(r"[^A-Za-z0-9_-]+", "_", f"{name}_{folder}")[:LONGEST_NAME]


def _with_hash(name: str, found: Found) -> str:
    return f"{name[: LONGEST_NAME - 7]}_{fingerprint(found.label)[:6]}"


def safe_name(key: str) -> str:
    """Return a source's name for a key, which some clients write as a repository's path."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", key.strip(" /").rpartition("/")[2].strip()).strip("_")
    if not 0 < len(name) <= LONGEST_NAME:
        raise Unusable(f"give it a name of 1 to {LONGEST_NAME} letters a-z, digits, '_' or '-'")
    return name


def _parse(path: Path) -> Any:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise Refusal(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_BYTES:
        raise Refusal(f"{path} is larger than {MAX_BYTES // 1024**2} MiB.")
    try:
        return tomllib.loads(text) if is_toml(path) else _json(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not TOML: {error}.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Refusal(f"{path} is not JSON: {place}: {error.msg}.") from None
    except (Unusable, ValueError) as error:
        raise Refusal(f"{path}: {error}.") from None
    except RecursionError:
        raise Refusal(f"{path} nests too deeply.") from None


def _json(text: str) -> Any:
    for extra in (_COMMENT, _LAST_COMMA):  # Spaces replace them, so a fault keeps its position.
        text = extra.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)
    return json.loads(text, object_pairs_hook=_once_each)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise Unusable(f'"{key}" is given twice; keep one')
    return dict(pairs)
