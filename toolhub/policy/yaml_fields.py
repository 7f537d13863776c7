"""Read the values of a YAML mapping as people write them, or refuse them with their line."""

import re
from collections.abc import Collection, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import TypeVar

from toolhub.policy.durations import parse_duration
from toolhub.policy.errors import PolicyError, shown, suggest
from toolhub.policy.yaml_nodes import Node

Word = TypeVar("Word", bound=str)

MAX_NAME = 200

_FLAGS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_NUMBER = re.compile(r"\+?[0-9](?:_?[0-9]){0,29}(?:\.[0-9]{1,18})?")


class Fields:
    """A mapping whose keys, in any letter case, are all known and all different."""

    def __init__(self, node: Node, known: Collection[str], what: str) -> None:
        if not isinstance(node.value, tuple):
            raise PolicyError(
                f"{what} must be `key: value` pairs; its keys are {', '.join(known)}", node.line
            )
        self.line = node.line
        self._pairs: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            written = key.value if isinstance(key.value, str) else ""
            name = re.sub(r"[\s-]+", "_", written.lower())
            if name not in known:
                raise PolicyError(_unknown_key(written, known, what), key.line)
            if name in self._pairs:
                raise PolicyError(
                    f"duplicate key {name}, also on line {self.line_of(name)}; keep one, "
                    "or start a new item with `- `",
                    key.line,
                )
            self._pairs[name] = (key, value)

    def __contains__(self, key: str) -> bool:
        return key in self._pairs

    def __iter__(self) -> Iterator[str]:
        return iter(self._pairs)

    def mapping(self, key: str, example: str) -> "Fields":
        """Return pairs whose keys the writer chose, and so keep their spelling."""
        pairs = self.node(key).value if key in self else ()
        if not isinstance(pairs, tuple):
            raise self.refusal(key, f"expected `name: value` pairs, as in `{example}`")
        named = Fields(Node(self.line_of(key), ()), (), key)
        for name, value in pairs:
            if not isinstance(name.value, str) or name.value in named:
                raise PolicyError(
                    f"{key}: give each a name of its own, as in `{example}`", name.line
                )
            named._pairs[name.value] = name, value
        return named

    def node(self, key: str) -> Node:
        return self._pairs[key][1]

    def line_of(self, key: str) -> int:
        return self._pairs[key][0].line if key in self else self.line

    def refusal(self, key: str, problem: str) -> PolicyError:
        return PolicyError(f"{key}: {problem}", self.line_of(key))

    def text(self, key: str) -> str | None:
        """Return the key's text. Like each reader below, it returns None only for an absent key."""
        if key not in self:
            return None
        value = self.node(key).value
        if not value:
            raise self.refusal(key, "it is empty; give it a value, or remove the key")
        if not isinstance(value, str):
            raise self.refusal(key, "expected one value; quote it if it has brackets or ': '")
        return value

    def required(self, key: str) -> str:
        if (text := self.text(key)) is None:
            raise PolicyError(f"this has no {key}; add `{key}:`", self.line)
        return text

    def choice(self, key: str, choices: Collection[Word]) -> Word | None:
        if (text := self.text(key)) is None:
            return None
        for choice in choices:
            if choice == text.lower():
                return choice
        raise self.refusal(key, f"{shown(text)} is not one of {', '.join(choices)}")

    def flag(self, key: str) -> bool:
        return _FLAGS[self.choice(key, _FLAGS) or "false"]

    def number(self, key: str) -> Decimal | None:
        if (text := self.text(key)) is None:
            return None
        if not _NUMBER.fullmatch(text):
            raise self.refusal(
                key, f"{shown(text)} is not a number of 0 or more; write it like 1000 or 99.50"
            )
        return Decimal(text)

    def whole(self, key: str, least: int, most: int) -> int | None:
        if (number := self.number(key)) is None:
            return None
        if number != int(number) or not least <= number <= most:
            raise self.refusal(key, f"expected a whole number from {least} to {most}")
        return int(number)

    def duration(self, key: str) -> timedelta | None:
        try:
            return None if (text := self.text(key)) is None else parse_duration(text)
        except ValueError as error:
            raise self.refusal(key, str(error)) from None

    def names(self, key: str) -> dict[str, int]:
        """Return each name and its line, from a list, one name, or names between commas."""
        if key not in self:
            return {}
        node = self.node(key)
        names: dict[str, int] = {}
        for item in node.value if isinstance(node.value, list) else [node]:
            if item.value and not isinstance(item.value, str):
                raise PolicyError(f"{key}: expected a list of names, as in [a, b]", item.line)
            written = item.value if isinstance(item.value, str) else ""
            parts = [part.strip() for part in re.split("[,\n]", written) if part.strip()]
            if not parts and item is not node:
                raise PolicyError(f"{key}: an item is empty; name it or remove it", item.line)
            if any(len(part) > MAX_NAME for part in parts):
                raise PolicyError(f"{key}: a name is over {MAX_NAME} characters", item.line)
            names.update(dict.fromkeys(parts, item.line))
        if not names:
            raise self.refusal(key, "empty could mean all or none; name some, or remove the key")
        return names


def _unknown_key(written: str, known: Collection[str], what: str) -> str:
    if re.fullmatch(r"[0-9.]+", written):
        return f"unknown key {shown(written)}; write numbers without commas, like 1000 or 99.50"
    if ":" in written:
        return f"unknown key {shown(written)}; put a space after the colon"
    return f"unknown key {shown(written)}{suggest(written, known)}; {what} has {', '.join(known)}"
