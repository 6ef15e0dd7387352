"""The shape of a shell script: as much of POSIX sh and bash as CI scripts use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

# Cutting a script into words and operators. A word keeps its quotes until it is expanded.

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


@dataclass
class Simple:
    line: int
    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    stdin: str = ""


@dataclass
class Pipeline:
    line: int
    commands: list["Node"]
    negated: bool


@dataclass
class Chain:
    """Pipelines joined by `&&` and `||`."""

    line: int
    text: str
    first: Pipeline
    rest: list[tuple[str, Pipeline]]
    background: bool = False


Block = list[Chain]


@dataclass
class Group:
    body: Block
    subshell: bool = False


@dataclass
class If:
    test: Block
    then: Block
    otherwise: "Block | If"


@dataclass
class For:
    line: int
    name: str
    items: list[str]
    body: Block


@dataclass
class Case:
    line: int
    word: str
    arms: list[tuple[list[str], Block]]


@dataclass
class Function:
    name: str
    body: "Node"


Node = Simple | Group | If | For | Case | Function
_ENDS = {"then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;", ";&", ";;&", ""}


@lru_cache(maxsize=4096)
def parse(script: str) -> Block:
    """Raises ShellError."""
    try:
        return _Parser(tokens(script)).block("")
    except RecursionError:
        raise ShellError("it is nested too deeply") from None


class _Parser:
    def __init__(self, found: list[Token]) -> None:
        self.tokens = [*found, Token("", found[-1].line if found else 0, is_word=False)]
        self.at = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def take(self) -> Token:
        if self.at == len(self.tokens) - 1:
            raise ShellError("it ends in the middle of a command")
        self.at += 1
        return self.tokens[self.at - 1]

    def took(self, *texts: str) -> bool:
        return self.next.text in texts and bool(self.take())

    def skip(self, *texts: str) -> None:
        while self.took(*texts):
            pass

    def block(self, *ends: str) -> Block:
        """Commands up to one of `ends`, which is left for the caller."""
        chains = []
        self.skip("\n", ";")
        while self.next.text not in _ENDS:
            chains.append(self.chain())
            self.skip("\n", ";")
        if self.next.text not in ends:
            raise ShellError(f"`{self.next.text or ends[0]}` is unexpected or missing")
        return chains

    def closed(self, end: str) -> Block:
        body = self.block(end)
        self.take()
        return body

    def chain(self) -> Chain:
        start, line = self.at, self.next.line
        first, rest = self.pipeline(), []
        while self.next.text in ("&&", "||"):
            operator = self.take().text
            self.skip("\n")
            rest.append((operator, self.pipeline()))
        text = " ".join(token.text for token in self.tokens[start : min(self.at, start + 30)])
        return Chain(line, text, first, rest, background=self.took("&"))

    def pipeline(self) -> Pipeline:
        line, negated = self.next.line, self.took("!")
        commands = [self.command()]
        while self.took("|", "|&"):
            self.skip("\n")
            commands.append(self.command())
        return Pipeline(line, commands, negated)

    def command(self) -> Node:
        compound = self.compound()
        if compound is None:
            return self.simple()
        while self.redirect(Simple(0)):
            pass
        return compound

    def compound(self) -> Node | None:
        first = self.next
        if self.took("{", "("):
            return Group(self.closed("}" if first.text == "{" else ")"), first.text == "(")
        if self.took("if"):
            return self.conditional()
        if self.took("while", "until"):  # one turn of the loop says all that the audit asks
            test, body = self.closed("do"), self.closed("done")
            return If(test, body, []) if first.text == "while" else If(test, [], body)
        if self.took("for"):
            return self.loop(first.line)
        if self.took("case"):
            return self.case(first.line)
        ahead = [token.text for token in self.tokens[self.at + 1 : self.at + 3]]
        if self.took("function") or (first.is_word and ahead == ["(", ")"]):
            name = self.take().text
            self.skip("(", ")", "\n")
            return Function(name, self.command())
        return None

    def conditional(self) -> If:
        test, then = self.closed("then"), self.block("fi", "elif", "else")
        if self.took("elif"):
            return If(test, then, self.conditional())
        return If(test, then, self.closed("fi") if self.take().text == "else" else [])

    def loop(self, line: int) -> For:
        name, items = self.take().text, ["$@"]
        if self.took("in"):
            items = []
            while self.next.is_word:
                items.append(self.take().text)
        self.closed("do")
        return For(line, name, items, self.closed("done"))

    def case(self, line: int) -> Case:
        word, arms = self.take().text, []
        self.skip("in", "\n")
        while not self.took("esac"):
            patterns = []
            while (token := self.take()).text != ")":
                patterns += [token.text] * token.is_word
            arms.append((patterns, self.block("esac", ";;", ";&", ";;&")))
            self.skip(";;", ";&", ";;&", "\n")
        return Case(line, word, arms)

    def simple(self) -> Simple:
        command = Simple(self.next.line)
        if self.next.text == "[[":
            while command.words[-1:] != ["]]"]:
                command.words += [text] if (text := self.take().text) != "\n" else []
        while self.next.is_word or self.redirect(command):
            if self.next.is_word:
                command.words.append(self.take().text)
        if not command.words and not command.redirects:
            raise ShellError(f"`{self.next.text.strip()}` is where a command should be")
        return command

    def redirect(self, command: Simple) -> bool:
        if self.next.is_word or not {"<", ">"} & set(self.next.text):
            return False
        operator = self.take()
        command.redirects.append((operator.text, self.take().text))
        command.stdin = operator.body or command.stdin
        return True
