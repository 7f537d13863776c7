"""What can be read from the text of a CEL expression, since `cel` does not expose its tree."""

import re
from collections.abc import Iterator
from itertools import accumulate

_TOKEN = re.compile(
    r"""
    //[^\n]*
    | [bB]?[rR](?: '{3}.*?'{3} | "{3}.*?"{3} | '[^'\n\r]*' | "[^"\n\r]*" )
    | [bB]?(?: '{3}(?:\\.|[^\\])*?'{3} | "{3}(?:\\.|[^\\])*?"{3}
             | '(?:\\.|[^'\\\n\r])*' | "(?:\\.|[^"\\\n\r])*" )
    | [A-Za-z_][A-Za-z_0-9]*
    | 0x[0-9a-fA-F]+[uU]? | [0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?[uU]?
    | && | \|\| | [<>=!]= | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_OPENERS, _CLOSERS = {"(", "[", "{"}, {")", "]", "}"}
_ARITHMETIC = {"+", "-", "*", "/"}
_OPERATORS = {
    *(".", "?", "!", "%", "<", ">", "<=", ">=", "==", "!=", "&&", "||", "in"),
    *_ARITHMETIC,
    *_OPENERS,
}
MACROS = frozenset({"all", "exists", "exists_one", "existsOne", "map", "filter"})


class Tokens:
    def __init__(self, source: str) -> None:
        self._words = [word for word in _TOKEN.findall(source) if not word.startswith("//")]

    def _at(self, position: int) -> str:
        return self._words[position] if 0 <= position < len(self._words) else ""

    def depth(self) -> int:
        steps = ((word in _OPENERS) - (word in _CLOSERS) for word in self._words)
        return max(accumulate(steps, lambda depth, step: max(0, depth + step)), default=0)

    def operators(self) -> int:
        return sum(word in _OPERATORS for word in self._words)

    def _free(self) -> Iterator[tuple[int, str]]:
        """Each use of a variable, apart from those that an enclosing macro binds."""
        bound: list[str] = []
        for at, word in enumerate(self._words):
            if word in _OPENERS:
                is_macro = self._at(at - 1) in MACROS and self._at(at - 2) == "."
                bound.append(self._at(at + 1) if is_macro else "")
            elif word in _CLOSERS:
                del bound[-1:]
            elif (
                word.isidentifier()
                and word not in ("true", "false", "null", "in", *bound)
                and not self._is_member(at)
                and self._at(at + 1) != "("
            ):
                yield at, word

    def _is_member(self, at: int) -> bool:
        return self._at(at - 1) == "." and not self._starts_operand(at - 1)

    def _starts_operand(self, at: int) -> bool:
        return at == 0 or self._at(at - 1) in {*_OPERATORS, ",", ":"}

    def variables(self) -> set[str]:
        """Their names; one written with a leading dot keeps it, as it does in `cel`."""
        return {"." * (self._at(at - 1) == ".") + word for at, word in self._free()}

    def fields(self, variable: str) -> set[str | None]:
        """The fields read straight from a variable; None stands for any other use of it."""
        return {self._field(at + 1) for at, word in self._free() if word == variable}

    def _field(self, at: int) -> str | None:
        first, name, after = (self._at(at + step) for step in range(3))
        if first == "." and after != "(":
            return name
        if first == "[" and after == "]" and re.fullmatch(r"""(['"])[^'"\\]*\1""", name):
            return name[1:-1]
        return None

    def path(self) -> list[str]:
        """The names in an expression that is only `a.b.c`; empty for any other."""
        names, dots = self._words[::2], self._words[1::2]
        return names if all(map(str.isidentifier, names)) and set(dots) == {"."} else []

    def with_doubles(self) -> str | None:
        """The expression with the whole numbers of its arithmetic as doubles, if it has any."""
        if _ARITHMETIC.isdisjoint(self._words):
            return None
        words = list(self._words)
        is_index: list[bool] = []
        for at, word in enumerate(self._words):
            before, after = self._at(at - 1), self._at(at + 1)
            if word == "[":
                is_index.append(before in _CLOSERS or (before.isidentifier() and before != "in"))
            elif word == "]":
                del is_index[-1:]
            elif word.isdigit() and not any(is_index) and float(word) < 2**53:
                is_operand = {before, after} & _ARITHMETIC and "%" not in (before, after)
                words[at] += ".0" if is_operand else ""
        return " ".join(words)
