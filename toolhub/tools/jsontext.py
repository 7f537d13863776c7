"""JSON in and out: exact on the way in, always storable on the way out."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from toolhub.tools.errors import Fault, Path

DEFAULT_MAX_DEPTH = 64

_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
# PostgreSQL cannot store NUL, and UTF-8 cannot spell half a surrogate pair.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class MalformedJSON(ValueError):
    """The text is not JSON. The message says where, and quotes none of it."""


class TooDeep(MalformedJSON):
    """The text nests further than it can be parsed."""


class _Ambiguous(dict[str, Any]):
    """An object that was sent with a key twice. `faults` reports it with its path."""

    repeated: str


def loads(text: str | bytes) -> Any:
    """Parse JSON. Pass the value through `faults` before trusting it."""
    try:
        return json.loads(text, object_pairs_hook=_build_object)
    except json.JSONDecodeError as error:
        raise MalformedJSON(f"{error.msg} at line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError as error:
        raise MalformedJSON(f"byte {error.start} is not valid {error.encoding}") from None
    except ValueError:
        raise MalformedJSON("a number has too many digits") from None
    except RecursionError:
        raise TooDeep("it is nested too deeply") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    if len(built) == len(pairs):
        return built
    ambiguous = _Ambiguous(built)
    ambiguous.repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return ambiguous


def faults(value: Any, max_depth: int, path: Path = ()) -> Iterator[Fault]:
    """Find what two readers could understand differently, or a database could not store."""
    if isinstance(value, str):
        if found := _UNSTORABLE.search(value):
            yield Fault(path, f"contains the character U+{ord(found[0]):04X}, which is not allowed")
    elif isinstance(value, float):
        if not math.isfinite(value):
            yield Fault(path, "must be a finite number")
    elif isinstance(value, dict | list) and len(path) >= max_depth:
        yield Fault(path[:1], f"exceeds the nesting limit of {max_depth} levels")
    elif isinstance(value, dict):
        yield from key_faults(value, path)
        for key, item in value.items():
            yield from faults(item, max_depth, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from faults(item, max_depth, (*path, index))


def key_faults(value: dict[str, Any], path: Path = ()) -> Iterator[Fault]:
    """Check an object's keys alone."""
    if isinstance(value, _Ambiguous):
        yield Fault((*path, value.repeated), "is a duplicate key; send each key once")
    for key in value:
        if _UNSTORABLE.search(key):
            yield Fault((*path, key), "is a key with a character that is not allowed")


def dumps(value: Any) -> str:
    """Compact JSON, with keys in the order given and integers exact."""
    return _COMPACT.encode(value)


def canonical(value: Any) -> str:
    """One spelling for each value, for comparing and hashing."""
    return _CANONICAL.encode(value)


def same(one: Any, other: Any) -> bool:
    """Equality as JSON: Python's own takes `True` for 1."""
    return canonical(one) == canonical(other)


def storable(value: Any) -> Any:
    """Escape what `faults` would refuse, so that finished work can always be recorded."""
    kind = type(value)
    if kind is str:
        return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", value)
    if kind is dict:
        return {storable(key): storable(item) for key, item in value.items()}
    if kind in (list, tuple):
        return kind(storable(item) for item in value)
    return value
