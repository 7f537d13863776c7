"""Read a shell command as lists of words, or refuse it if it cannot be known without running it.

The text is read twice. A scan splits it into words and operators, and refuses all that bash would
expand. Then tree-sitter-bash parses it, and must find the same commands with the same words.
Neither would do alone: the scan knows no grammar, and the parser reads some text unlike bash.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

from toolhub.policy.cel.budget import Budget
from toolhub.policy.errors import EvaluationError

if TYPE_CHECKING:
    from tree_sitter import Language

Span = tuple[int, int]

MAX_LENGTH = 10_000
MAX_COMMANDS = 100
_STEPS_OF_A_CHARACTER = 20

# The groups are atomic, because before Python 3.11.5 `++` can keep part of a failed repetition.
_TOKEN = re.compile(
    r"""
    (?P<space> [ \t]+ )
    | (?P<separator> && | \|\|? | [;\n] )
    | (?P<redirection> (?: 2>&1 | [12]?>[ \t]*/dev/null ) (?= [ \t\n|&;] | \Z ) )
    | (?P<word> (?! \# | [0-9]+> ) (?> (?:
        [^ \t\n|&;()<>$`'"\\~*?\[{] | \\. | '[^']*' | "(?> (?: [^"\\$`] | \\. | \$(?=["|)]) )* )"
      )+ ) )
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\"""")
_ESCAPE_IN_DOUBLE_QUOTES = re.compile(r'\\([$`"\\])')
# The parser takes some of these for the name of a command.
_KEYWORD_OR_ASSIGNMENT = re.compile(
    r"!|\}|\]\]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until"
    r"|while|\w+\+?=.*",
    re.DOTALL,
)
_NOT_PLAIN = "is not only plain commands"
_NO_PROGRAM = "is empty, or has a part that names no program"
_PROBLEMS = {
    r'[$`]|"(?:[^"\\$`]|\\.)*+[$`]': "has a variable or a substitution",
    r"[0-9]*[<>]|&>": "has a redirection",
    r"[~*?\[{]": "has one of ~ * ? [ { outside quotes",
    r"&": "runs something in the background",
    r"#": "has a comment",
    r"""['"\\]""": "ends inside a quotation",
}


def commands(text: str, budget: Budget) -> list[list[str]]:
    """Return each command in the text as a list of its words, without their quotes."""
    if len(text) > MAX_LENGTH:
        raise _refusal(f"is longer than {MAX_LENGTH:,} characters")
    key = ("shell", text)
    if key not in budget.paid_for:
        budget.spend(_STEPS_OF_A_CHARACTER * len(text))
        scanned, plain = _scan(text)
        has_keyword = any(_KEYWORD_OR_ASSIGNMENT.fullmatch(text, *words[0]) for words in scanned)
        if has_keyword or _parse(plain) != scanned:
            raise _refusal(_NOT_PLAIN)
        budget.paid_for[key] = [
            [_QUOTED.sub(_unquoted, text[start:end]) for start, end in words] for words in scanned
        ]
    found: list[list[str]] = budget.paid_for[key]
    return found


def _scan(text: str) -> tuple[list[list[Span]], str]:
    """Return where each command's words are, and the text to give to the parser."""
    if not text.replace("\n", "").replace("\t", "").isprintable():
        raise _refusal("has a control character or an invisible one")
    if "\\\n" in text:
        raise _refusal("has a backslash at the end of a line")
    tokens: list[list[re.Match[str]]] = [[]]
    plain, at = [], 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            known = (problem for sign, problem in _PROBLEMS.items() if re.match(sign, text[at:]))
            raise _refusal(next(known, _NOT_PLAIN))
        if token.lastgroup == "separator":
            if not tokens[-1] and token[0] != "\n":  # The parser is slow to recover from these.
                raise _refusal(_NO_PROGRAM)
            tokens.append([])
        elif token.lastgroup != "space":
            tokens[-1].append(token)
        plain.append(_for_the_parser(token))
        at = token.end()
    found = [[one.span() for one in command if one["word"]] for command in tokens if command]
    if not found or not all(found):
        raise _refusal(_NO_PROGRAM)
    if len(found) > MAX_COMMANDS:
        raise _refusal(f"has more than {MAX_COMMANDS} parts")
    return found, "".join(plain)


def _for_the_parser(token: re.Match[str]) -> str:
    """Replace what the parser would misread with text that has the same length and grammar.

    It takes the words after a redirection for part of it, drops an escaped space, and reads `==`
    as an operator. It counts bytes, while to bash any character beyond ASCII is one more letter.
    """
    if token["redirection"]:
        return " " * len(token[0])
    unescaped = _QUOTED.sub(lambda part: "xx" if part[1] else part[0], token[0])
    return re.sub(r"[^\0-\x7f]|(?<==)=", "x", unescaped)


def _parse(text: str) -> list[list[Span]] | None:
    """Return where the parser finds each command's words, or None if it finds anything else."""
    from tree_sitter import Parser

    root = Parser(_bash()).parse(text.encode()).root_node
    if root.has_error:
        return None
    found, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        if node.type == "command":
            found.append([word.byte_range for word in node.children])
        elif node.type in ("program", "list", "pipeline"):
            waiting += reversed(node.children)
        elif node.type not in ("|", "&&", "||", ";"):
            return None
    return found


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _unquoted(part: re.Match[str]) -> str:
    escaped, single, double = part.groups("")
    return escaped + single + _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", double)


def _refusal(problem: str) -> EvaluationError:
    return EvaluationError(f"the command {problem}")
