"""The shape of a shell script, from tree-sitter-bash. A word keeps its quotes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter


class ShellError(Exception):
    """The script is not shell that the audit can read."""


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

_COMPOUND = re.compile(r"subshell|function_definition|(?!redirected)\w+_statement")
_GROUPING = re.compile(
    r"program|ERROR|list|pipeline|redirected_statement|variable_assignments|command_name|\w*command|\w+_redirect"
    r"|(?:binary|unary|ternary|parenthesized)_expression"
)
_CLOSERS = {"(": ")", "{": "}"}
_OPERATOR = re.compile(r"[;&|<>()]+-?")
_RESERVED = re.compile(r"if|then|elif|else|fi|for|while|until|do|done|case|esac|function|[(){}]")
_MISREAD = {
    r"[^\x01-\x7f]|^\\(?=\w)|(?<= )-(?= +[\d<])|(?<![^\s;&|(])\[(?= )": "_",
    r"(?<!\S)!(?= +(?:\{|if|for|while|until|case)\s)": " ",
    r"""((?<!<)<<-? *['"]?\w+['"]? [^;\n'"]{0,200});(?= *(?!then\b|do\b)\w)""": r"\1|",
    r"""((?<!<)<<-? *['"]?\w+['"]?); (?= *(?!then\b|do\b)\w)""": r"\1 |",
}
"""Valid bash that the grammar refuses, and what it is shown instead. Offsets stay the script's."""


@lru_cache(maxsize=4096)
def parse(script: str) -> Block:
    """Raises ShellError."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    shown = script
    for misread, stand_in in _MISREAD.items():
        shown = re.sub(misread, stand_in, shown, flags=re.MULTILINE)
    source = shown.encode() + b"\n"
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    try:
        return _Tree(script + "\n").block([root])
    except RecursionError:
        raise ShellError("it is nested too deeply") from None


@dataclass
class _Token:
    """A word, an operator or a whole compound command. `line` counts from 0."""

    text: str
    line: int
    node: "tree_sitter.Node"
    is_word: bool


@dataclass
class _Tree:
    """The grammar finds words and compound commands well, but groups the rest unlike bash.

    It hangs a redirection on a whole `a && b`, runs a long pipeline on into the next lines, and
    marks an error in `cat <<EOF 2>&1 | tee log`. So chains and pipelines are put together here,
    from their words in order.
    """

    script: str

    def text(self, node: "tree_sitter.Node") -> str:
        return self.script[node.start_byte : node.end_byte]

    def tokens(self, nodes: Iterable["tree_sitter.Node"]) -> list[_Token]:
        found: list[_Token] = []
        end = 0
        for node, is_tested in _leaves(nodes):
            text, line = self.text(node), node.start_point[0]
            text = ";" if node.type == "|" and text != "|" else text  # as it was before _MISREAD
            gap = self.script[end : node.start_byte].replace("\\\n", "") if found else " "
            is_word = node.is_named or is_tested or not _OPERATOR.fullmatch(text)
            end = node.end_byte
            if "\n" in gap and not is_tested and found[-1].text not in ("&&", "||", "|", "|&"):
                found.append(_Token(";", line, node, is_word=False))
            before = self.script[max(0, node.start_byte - 20) : node.start_byte].rstrip(" ")
            if before.endswith("!") and _COMPOUND.fullmatch(node.type) and node.type != "subshell":
                found.append(_Token("!", line, node, is_word=True))  # hidden from the grammar
            if gap or {text, found[-1].text} & {"(", ")"}:
                found.append(_Token(text, line, node, is_word))
            elif found[-1].node.type == "file_descriptor":
                found[-1] = _Token(found[-1].text + text, line, node, is_word)
            elif is_word and found[-1].is_word:
                found[-1].text += text
            else:
                found.append(_Token(text, line, node, is_word))
        return found

    def block(self, nodes: Iterable["tree_sitter.Node"]) -> Block:
        chains = []
        for tokens, ending in _split(self.tokens(nodes), ";", "&", ";;", ";&", ";;&"):
            if tokens:
                parts, joiners = zip(*_split(tokens, "&&", "||"), strict=True)
                first, *rest = map(self.pipeline, parts)
                text = " ".join(token.text for token in tokens[:30])
                joined = list(zip(joiners, rest, strict=False))
                chains.append(Chain(first.line, text, first, joined, background=ending == "&"))
        return chains

    def pipeline(self, tokens: list[_Token]) -> Pipeline:
        negated = bool(tokens) and tokens[0].text == "!"
        commands = [self.command(part) for part, _ in _split(tokens[negated:], "|", "|&")]
        return Pipeline(tokens[0].line, commands, negated)

    def command(self, tokens: list[_Token]) -> Node:
        if not tokens or _RESERVED.fullmatch(tokens[0].text):
            raise ShellError(f"`{tokens[0].text if tokens else ''}` is where a command should be")
        if _COMPOUND.fullmatch(tokens[0].node.type) and not tokens[0].text.startswith("(("):
            return self.compound(tokens[0].node)
        command, rest = Simple(tokens[0].line), iter(tokens)
        for token in rest:
            if token.is_word:
                list(pieces(token.text))  # raises if a quote or a bracket is left open
                command.words.append(token.text)
                continue
            target = token if token.text.endswith("&-") else next(rest, None)
            if target is None or not {"<", ">"} & set(token.text):
                raise ShellError(f"`{token.text}` is unexpected")
            command.redirects.append((token.text, target.text))
            if token.node.type in ("<<", "<<-") and token.node.parent:
                first, *lines = self.text(token.node.parent).split("\n")
                if first.rstrip().endswith(("|", "&&")):  # the grammar would take its text for code
                    raise ShellError("a command goes on after its here-document")
                command.stdin = "".join(f"{line}\n" for line in lines[:-1])
        return command

    def compound(self, node: "tree_sitter.Node") -> Node:
        inner, line = node.children[1:-1], node.start_point[0]
        values = [token.text for token in self.tokens(node.children_by_field_name("value"))]
        body = node.child_by_field_name("body") or node
        if any(part.is_missing or part.is_error for part in node.children + body.children):
            raise ShellError(f"`{self.text(node.children[0])}` is not closed as it should be")
        match node.type:
            case "if_statement":
                return self.conditional(inner)
            case "while_statement":  # one turn of the loop says all that the audit asks
                test, turn = self.block(inner), self.block(body.children[1:-1])
                return (
                    If(test, turn, []) if node.children[0].type == "while" else If(test, [], turn)
                )
            case "for_statement" | "c_style_for_statement":
                return For(
                    line, self.text(inner[0]), values or ["$@"], self.block(body.children[1:-1])
                )
            case "case_statement":
                arms = [self.arm(item.children) for item in inner if item.type == "case_item"]
                return Case(line, "".join(values), arms)
            case "function_definition":
                name = self.text(node.children_by_field_name("name")[0])
                return Function(name, self.command(self.tokens([body])))
        return Group(self.block(inner), subshell=node.type == "subshell")

    def conditional(self, nodes: list["tree_sitter.Node"]) -> If:
        """`nodes` are what follows `if` or `elif`."""
        kinds = [node.type for node in nodes]
        then = kinds.index("then")
        end = next((at for at, kind in enumerate(kinds) if kind.endswith("_clause")), len(nodes))
        rest = [*nodes[end].children[1:], *nodes[end + 1 :]] if nodes[end:] else []
        otherwise = self.conditional(rest) if "elif_clause" in kinds else self.block(rest)
        return If(self.block(nodes[:then]), self.block(nodes[then + 1 : end]), otherwise)

    def arm(self, nodes: list["tree_sitter.Node"]) -> tuple[list[str], Block]:
        close = [node.type for node in nodes].index(")")
        patterns = [token.text for token in self.tokens(nodes[:close]) if token.is_word]
        return patterns, self.block(nodes[close + 1 :])


def _leaves(
    nodes: Iterable["tree_sitter.Node"], is_tested: bool = False
) -> Iterator[tuple["tree_sitter.Node", bool]]:
    """Each with whether it follows `[[`, where an operator is a plain word."""
    for node in nodes:
        if _GROUPING.fullmatch(node.type):
            yield from _leaves(node.children, is_tested)
        elif node.is_missing and node.type != "word":
            raise ShellError(f"`{node.type}` is missing")
        elif not node.is_missing and node.type not in ("comment", "heredoc_body", "heredoc_end"):
            yield node, is_tested
            is_tested = is_tested or node.type == "[["


def _split(tokens: list[_Token], *operators: str) -> Iterator[tuple[list[_Token], str]]:
    """The stretches between these operators, each with the operator that ends it."""
    start = 0
    for at, token in enumerate(tokens):
        if not token.is_word and token.text in operators:
            yield tokens[start:at], token.text
            start = at + 1
    yield tokens[start:], ""


def _piece_end(text: str, at: int) -> int:
    """Where the escape, quotation, expansion or bracket that starts at `at` ends."""
    first = text[at]
    if first == "\\":
        return at + 2
    if first == "$":
        return _piece_end(text, at + 1) if text[at + 1 : at + 2] in _CLOSERS else at + 1
    closer = _CLOSERS.get(first, first)
    special = {"'": "", "`": "\\", '"': "\\`$"}.get(first, "\\'\"`$" + first)
    at += 1
    while at < len(text) and text[at] != closer:
        at = _piece_end(text, at) if text[at] in special else at + 1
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
            end = _piece_end(word, at)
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
