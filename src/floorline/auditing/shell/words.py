"""Cutting a script into words and operators. A word keeps its quotes until it is expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

_OPERATOR = re.compile(
    r"&&|\|\||;;&?|;&|\|&|&>>?|\d*(?:<<<|<<-?|>>|>&|<&|>\||[<>](?!\())|[;&|()\n]"
)
_BLANK = re.compile(r"(?:[ \t\r]|\\\n)*(?:#[^\n]*)?")
_ORDINARY = re.compile(r"""[^\s;&|()<>\\'"`$]+""")
_ARRAY = re.compile(r"\w+\+?=")
_CLOSERS = {"(": ")", "{": "}"}


class ShellError(Exception):
    """The script is not shell that the audit can read."""


@dataclass
class Token:
    """`line` counts from 0. The operator of a here-document has its text as `body`."""

    text: str
    line: int
    is_word: bool
    body: str = ""


def tokens(script: str) -> list[Token]:
    found: list[Token] = []
    at = line = line_start = 0
    while True:
        blank = _BLANK.match(script, at)
        start = blank.end() if blank else at
        if start >= len(script):
            return found
        line += script.count("\n", at, start)
        operator = None if script.startswith("((", start) else _OPERATOR.match(script, start)
        at = operator.end() if operator else _word_end(script, start)
        found.append(Token(script[start:at], line, is_word=not operator))
        if found[-1].text == "\n":
            at = _here_documents(script, at, found[line_start:])
            line_start = len(found)
        line += script.count("\n", start, at)


def _here_documents(script: str, at: int, line: list[Token]) -> int:
    for operator, word in pairwise(line):
        if not operator.is_word and operator.text.lstrip("0123456789") in ("<<", "<<-"):
            name = re.escape(re.sub(r"""['"\\]""", "", word.text))
            end = re.compile(rf"^[ \t]*{name}[ \t]*$|\Z", re.MULTILINE).search(script, at)
            assert end
            operator.body, at = script[at : end.start()], end.end()
    return at


def _word_end(script: str, start: int) -> int:
    at = start
    if script.startswith("((", at):
        return piece_end(script, at)
    while at < len(script):
        if ordinary := _ORDINARY.match(script, at):
            at = ordinary.end()
        elif script[at] in "\\'\"`$" or (script[at] == "(" and _ARRAY.fullmatch(script, start, at)):
            at = piece_end(script, at)
        elif script.startswith(("<(", ">("), at):
            at = piece_end(script, at + 1)
        else:
            break
    return max(at, start + 1)


def piece_end(text: str, at: int) -> int:
    """Where the escape, quotation, expansion or bracket that starts at `at` ends."""
    first = text[at]
    if first == "\\":
        return at + 2
    if first == "$":
        return piece_end(text, at + 1) if text[at + 1 : at + 2] in _CLOSERS else at + 1
    closer = _CLOSERS.get(first, first)
    special = {"'": "", "`": "\\", '"': "\\`$"}.get(first, "\\'\"`$" + first)
    at += 1
    while at < len(text) and text[at] != closer:
        at = piece_end(text, at) if text[at] in special else at + 1
    if at >= len(text):
        raise ShellError(f"{first} is never closed")
    return at + 1


def pieces(word: str, quoted: bool = False) -> Iterator[tuple[str, bool]]:
    """Each literal stretch or expansion of a word, and whether quotes protect it from splitting.

    An expansion starts with `$` or a backtick; every literal is given a leading `'`.
    """
    at = 0
    while at < len(word):
        first = word[at]
        if name := re.compile(r"\$(?:[A-Za-z_]\w*|[\d?@*#!$])").match(word, at):
            end = name.end()
        elif first in "\\`$" or (first in "'\"" and not quoted):
            end = piece_end(word, at)
        else:
            plain = re.compile(r"""[^\\`$'"]+""").match(word, at)
            end = plain.end() if plain else at + 1
        piece, at = word[at:end], end
        if first == '"' and not quoted:
            yield from pieces(piece[1:-1], quoted=True) if piece[1:-1] else [("'", True)]
        elif first == "'" and not quoted:
            yield piece[:-1], True
        elif first == "\\":
            yield "'" + piece[1:].strip("\n"), True
        else:
            yield (piece if first in "$`" and len(piece) > 1 else "'" + piece), quoted
