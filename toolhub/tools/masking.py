"""Keeping secrets out of everything that is shown or stored in the clear."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import Secret, SecretBytes, SecretStr

from toolhub.tools.errors import Path

MASK = "**********"
SECRET_TYPES = (SecretStr, SecretBytes, Secret)

# A shorter secret is masked only where it is the whole text: it would match ordinary words.
_SHORTEST_FRAGMENT = 4


def mask(value: Any, paths: Iterable[Path]) -> tuple[Any, list[str]]:
    """Mask the values at `paths`. Gives the masked copy and the texts that were hidden."""
    holder = [value]
    hidden: list[str] = []
    for number, path in enumerate(dict.fromkeys(paths)):
        if number == 0:
            holder = copy.deepcopy(holder)
        parent: Any = holder
        *steps, last = (0, *path)
        try:
            for step in steps:
                parent = parent[step]
            hidden.extend(texts_in(parent[last]))
            parent[last] = MASK
        except (LookupError, TypeError):
            continue  # A validator reshaped the value, or a parent is masked already.
    return holder[0], [text for text in hidden if text != MASK]


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, SECRET_TYPES):
        value = value.get_secret_value()
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, Mapping):
        yield from texts_in(list(value.values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from texts_in(item)


class Scrubber:
    """Masks known secrets where a tool repeats them: in a result, an error or a progress note."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._whole = {secret for secret in secrets if secret}
        spellings = {
            spelling
            for secret in self._whole
            if len(secret) >= _SHORTEST_FRAGMENT
            for spelling in _spellings(secret)
        }
        self._longest_first = sorted(spellings, key=lambda text: (-len(text), text))

    def __call__(self, value: Any) -> Any:
        if not self._whole:
            return value
        if isinstance(value, str):
            if value in self._whole:
                return MASK
            for spelling in self._longest_first:
                value = value.replace(spelling, MASK)
            return value
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        return value


def _spellings(secret: str) -> tuple[str, ...]:
    """The secret as it is, and as a repr, JSON or a URL would quote it."""
    in_urls = (spell(secret, errors="replace") for spell in (quote, quote_plus))
    in_path = quote(secret, safe="", errors="replace")
    return secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], in_path, *in_urls
