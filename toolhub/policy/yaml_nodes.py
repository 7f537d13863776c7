"""Read YAML into a tree with line numbers. Scalars stay text, so `no` and `007` are names."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from toolhub.policy.errors import PolicyError, shown

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 10
# This counts characters and values, with each alias counted as what it stands for.
MAX_EXPANDED = 2 * MAX_BYTES

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_STAR = 'YAML reads a leading * as an alias; quote the pattern, as in "*" or "*_order"'
_QUOTE_BANG = 'YAML reads a leading ! as a tag; quote the whole value, as in "!has(args.note)"'
_PLAIN_SPACES = "use plain spaces, not no-break spaces"
_HINTS = {
    r"^\s*\t": "indent with spaces, not tabs",
    r"^ *\xa0|[:-]\xa0": _PLAIN_SPACES,
    r"^```": "remove the ``` lines around the YAML",
    r"[:\[,-]\s*\*": _QUOTE_STAR,
    r":\s+!": _QUOTE_BANG,
    r"(?i)\b(when|sum|message)\s*:": "if the value holds ': ' or starts with a quote or a "
    "bracket, put all of it in quotes",
}


@dataclass(frozen=True)
class Node:
    """Text, a list, a mapping (a tuple of pairs) or nothing."""

    line: int
    value: "str | list[Node] | tuple[tuple[Node, Node], ...] | None"
    quoted: str | None = None
    """The exact text of a scalar that is quoted or a block, with any spaces around it."""


def read(source: str | bytes, max_depth: int = MAX_DEPTH) -> Node | None:
    """Return the file's one document, or None if it has none."""
    text = _decode(source)
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), max_depth).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text.split("\n")) from None


def _decode(source: str | bytes) -> str:
    data = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    if len(data) > MAX_BYTES:
        raise PolicyError(
            "the file is larger than 1 MiB; merge rules with patterns, or split cases"
        )
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PolicyError("this is not UTF-8 text; save the file as UTF-8", line) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise PolicyError(f"remove the control character U+{ord(found[0]):04X}", line)
    return text


def _syntax_error(error: yaml.MarkedYAMLError, lines: list[str]) -> PolicyError:
    context = error.context or ""
    # What was left open is noticed only on a later line.
    is_open = any(word in context for word in ("flow sequence", "flow mapping", "scanning a"))
    is_open = is_open and "tab" not in (error.problem or "")
    mark = error.context_mark if is_open else error.problem_mark
    at = min(mark.line if mark else 0, len(lines) - 1)
    line = lines[at][:500]
    hint = next((hint for sign, hint in _HINTS.items() if re.search(sign, line)), None)
    # A no-break space after a colon joins its line to the next, where the error is noticed.
    if hint is None and at and ":\xa0" in lines[at - 1]:
        at, hint = at - 1, _PLAIN_SPACES
    hint = hint or "check the indentation, brackets and quotes"
    return PolicyError(f"this is not valid YAML ({error.problem}); {hint}", at + 1)


class _Builder:
    """Builds from events, so that depth and aliases are bounded before they cost anything."""

    def __init__(self, events: Iterator[Any], max_depth: int) -> None:
        self._max_depth = max_depth
        self._events = events
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0

    def document(self) -> Node | None:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if node.value is None:
                    continue
                if found:
                    raise PolicyError("a second document starts here; remove the ---", node.line)
                found = node
        return found

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), line)
        if event.tag is not None and event.tag != "tag:yaml.org,2002:str":
            raise PolicyError(_QUOTE_BANG, line)
        if depth > self._max_depth:
            raise PolicyError(f"this is nested more deeply than {self._max_depth} levels", line)
        before = self._size
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            if re.search("[\0\ud800-\udfff]", event.value):
                raise PolicyError("remove the escape that stands for no character", line)
            quoted = event.value if event.style or event.tag else None
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            node = Node(line, None if is_null else event.value.strip(), quoted)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(line, self._children(depth))
        else:
            flat = self._children(depth)
            node = Node(line, _merged(list(zip(flat[::2], flat[1::2], strict=True))))
        if event.anchor:
            self._anchors[event.anchor] = (node, self._size - before)
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
        return children

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            raise PolicyError(f"no anchor is named {shown(name)}. {_QUOTE_STAR}", line)
        node, size = self._anchors[name]
        self._size += size
        if self._size > MAX_EXPANDED:
            raise PolicyError("aliases expand the file beyond 2 MiB; use fewer", line)
        return replace(node, line=line)


def _merged(pairs: list[tuple[Node, Node]]) -> tuple[tuple[Node, Node], ...]:
    """Replace `<<: *anchor` by those of the anchor's pairs whose keys the mapping lacks."""
    own, others = [], []
    for key, value in pairs:
        if key.value == "<<" and key.quoted is None:
            others += value.value if isinstance(value.value, list) else [value]
        else:
            own.append((key, value))
    for other in others:
        if not isinstance(other.value, tuple):
            raise PolicyError("<< takes the alias of a mapping, as in `<<: *defaults`", other.line)
        present = {str(key.value) for key, _ in own}
        own += [pair for pair in other.value if str(pair[0].value) not in present]
    return tuple(own)
