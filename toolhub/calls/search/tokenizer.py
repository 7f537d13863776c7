"""Turn text into the terms under which it is indexed and searched.

A term is the keyed hash of a word, or of two or three that are joined without a space, as in
`ann@example.com`. Both databases so agree on what a word is, a query has no syntax, and an index
holds no text: PostgreSQL's would keep an erased word even after a vacuum.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache

from django.conf import settings

from toolhub.calls.crypto import keyed_hash

INDEXED_CHARACTERS = 64 * 1024

_JOINED = 3
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")
_PHRASE = re.compile(r'[^\s"\\{}\[\],\0-\x1f]+')
_ACCENT_OR_UNSEEN = re.compile("[\u0300-\u036f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, so each letter is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_LABELLED_NUMBER = re.compile(r"\b[a-z]+([0-9]{4,})\b")


def indexed(json_text: str) -> str:
    """Return the terms of the start of a JSON text, with a space before and after each."""
    text = _folded(_ESCAPE.sub(" ", json_text[:INDEXED_CHARACTERS]))[:INDEXED_CHARACTERS]
    found = set(_LABELLED_NUMBER.findall(text))
    for phrase in set(_PHRASE.findall(text)):
        words = _WORD.findall(phrase)
        found.update(words)
        for length in range(2, min(len(words), _JOINED) + 1):
            found.update(_joined(words, length))
    return f" {' '.join(_hashed(found))} "


def sought(query: str) -> list[list[str]]:
    """Return, for each phrase of a query, the terms that a text must have to contain it."""
    phrases = map(_WORD.findall, dict.fromkeys(_PHRASE.findall(_folded(query))))
    return [_hashed(_joined(words, min(len(words), _JOINED))) for words in phrases if words]


def names_containing(phrase: str, names: Iterable[str]) -> list[str]:
    """Return the names, such as `refund_order`, in which a phrase's words follow one another."""

    def spaced(text: str) -> str:
        return f" {' '.join(_WORD.findall(_folded(text)))} "

    wanted = spaced(phrase)
    return [name for name in names if wanted in spaced(name)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENT_OR_UNSEEN.sub("", unicodedata.normalize("NFKD", text).casefold())


def _joined(words: list[str], length: int) -> Iterator[str]:
    return map(" ".join, zip(*(words[start:] for start in range(length)), strict=False))


@cache
def _hasher(secret: str) -> hashlib.blake2s:
    """Return the keyed hash, before any text. `secret` only tells the cache which key is in use."""
    return hashlib.blake2s(key=bytes.fromhex(keyed_hash("search", None)), digest_size=6)


def _hashed(terms: Iterable[str]) -> list[str]:
    keyed, hashes = _hasher(settings.SECRET_KEY), []
    for term in terms:
        one = keyed.copy()
        one.update(term.encode(errors="replace"))
        hashes.append(one.hexdigest())
    return sorted(hashes)
