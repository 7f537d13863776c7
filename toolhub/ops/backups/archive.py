"""Write and read a backup's file: gzipped lines of JSON, the same from either database.

    {"format": "toolhub-backup", "version": 1, ...}     the header
    {"table": "calls_call", "columns": ["id", ...]}     then, for each table, its name
    ["019d00d16e787c119a3e5f0b2c7d8e41", ...]           and its rows
    {"sha256": "...", "tag": "..."}                     of all the lines before it

Every later release must read what is written here: add a version, and never change one.
"""

import gzip
import hashlib
import hmac
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from toolhub.audit.keys import derive
from toolhub.calls.refusals import Refusal

FORMAT = "toolhub-backup"
VERSION = 1

_OPENING = f'{{"format":"{FORMAT}",'.encode()
_CLOSING = b'{"sha256":'


@dataclass(frozen=True)
class Header:
    release: str
    made_at: str
    installation: str
    migrations: list[list[str]]
    """Those of Toolhub's own that had been applied: they say which tables and columns follow."""
    events: int
    checkpoints: int
    public_key: str | None
    """Of the signing key, if anything had been sealed."""
    secret_key: str | None
    signing_key: str | None


@dataclass(frozen=True)
class Backup:
    """A file that has been read to its end, and is whole."""

    path: Path
    header: Header
    sha256: str
    tag: str
    rows: int

    def was_made_with(self, secret_key: str) -> bool:
        return hmac.compare_digest(self.tag, _tag(secret_key, self.sha256))

    def entries(self) -> Iterator[Any]:
        """Yield each table's name and columns as a dict, and then each of its rows as a list."""
        digest = hashlib.sha256()
        with _reading(self.path) as file:
            digest.update(file.readline())
            for line in file:
                if not line.startswith(_CLOSING):
                    digest.update(line)
                    yield json.loads(line)
        if digest.hexdigest() != self.sha256:
            raise Refusal(f"{self.path} changed while it was being read.")


def write(file: IO[bytes], header: Header, entries: Iterable[Any], secret_key: str) -> None:
    encode = json.JSONEncoder(separators=(",", ":"), default=_as_text).encode
    digest = hashlib.sha256()
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as zipped:

        def add(value: Any) -> None:
            line = f"{encode(value)}\n".encode()
            digest.update(line)
            zipped.write(line)

        add({"format": FORMAT, "version": VERSION, **asdict(header)})
        for entry in entries:
            add(entry)
        add({"sha256": digest.hexdigest(), "tag": _tag(secret_key, digest.hexdigest())})


def read(path: Path) -> Backup:
    """Check the whole file, so that damage is found before anything is changed."""
    with _reading(path) as file:
        if file.read(len(_OPENING)) != _OPENING:
            raise Refusal(f"{path} is not a backup that `toolhub backup` made.")
        first = last = _OPENING + file.readline()
        digest, rows = hashlib.sha256(), 0
        for line in file:
            digest.update(last)
            last, rows = line, rows + line.startswith(b"[")
        said = json.loads(first)
        if said.pop("version") != VERSION:
            raise too_new(path, said["release"])
        if not last.startswith(_CLOSING):
            raise EOFError
        end = json.loads(last)
        if end["sha256"] != digest.hexdigest():
            raise ValueError("its content does not match its checksum")
        del said["format"]
        return Backup(path, Header(**said), end["sha256"], str(end["tag"]), rows)


def too_new(path: Path, release: str) -> Refusal:
    return Refusal(f"{path} was made by a newer Toolhub ({release!r:.40}). Upgrade this one.")


@contextmanager
def _reading(path: Path) -> Iterator[gzip.GzipFile]:
    try:
        with path.open("rb") as raw:
            if not raw.seekable():
                raise Refusal(f"{path} is read twice, so it must be a file and not a pipe.")
            if raw.read(2) != b"\x1f\x8b":
                raise Refusal(
                    f"{path} is not a backup that `toolhub backup` made. "
                    "If it has been unpacked, pack it again with gzip."
                )
            raw.seek(0)
            with gzip.GzipFile(fileobj=raw) as file:
                yield file
    except EOFError:
        raise Refusal(f"{path} is cut off: its end is missing. Copy it again.") from None
    except (gzip.BadGzipFile, zlib.error, ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{path} is damaged: {error}. Use another copy.") from None
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from None


def _tag(secret_key: str, sha256: str) -> str:
    return hmac.digest(derive(secret_key, "backup"), sha256.encode(), "sha256").hex()


def _as_text(value: object) -> str:
    """Return a value as SQLite stores it, which PostgreSQL also reads. Both use UTC."""
    if isinstance(value, UUID):
        return value.hex
    if isinstance(value, datetime):
        return str(value.replace(tzinfo=None))
    raise TypeError(f"A backup has no spelling for a {type(value).__name__}.")
