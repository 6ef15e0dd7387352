"""Python source without its comments and blank lines.

`tokenize` and `ast` give other results from one Python to the next, and refuse newer syntax, while
a digest must agree between machines. So this scanner knows only where strings begin and end.
"""

import re

_QUOTE = rb"""(?P<quote>'''|\"\"\"|'|")"""
_TEMPLATE = rb"(?P<template>(?<!\w)(?:[ft]r?|r[ft]))?"
_IN_CODE = re.compile(rb"#[^\n]*|\n|" + _TEMPLATE + _QUOTE, re.IGNORECASE)
_IN_FIELD = re.compile(rb"[][(){}:]|" + _TEMPLATE + _QUOTE, re.IGNORECASE)
_IN_STRING = re.compile(rb"""\\[^{]|\{\{?|['"\n]""")
_DEEPEST = 50


def code_lines(source: bytes) -> list[tuple[int, bytes]]:
    """Each line that contains code, with its number. A string of several lines stays in one."""
    source = source.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    source += b"\n"
    lines, number, start, at, end = [], 1, 0, 0, None
    while found := _IN_CODE.search(source, at):
        at = found.end()
        if found["quote"]:
            at = _end_of_string(source, found, 0)
        elif found[0] != b"\n":
            end = found.start()
        else:
            if line := source[start : at if end is None else end].rstrip():
                lines.append((number, line))
            number += source.count(b"\n", start, at)
            start, end = at, None
    return [*lines, (number, source[start:])] if source[start:] else lines


def without_comments(source: bytes) -> bytes:
    return b"\n".join(line for _, line in code_lines(source))


def _end_of_string(source: bytes, opening: re.Match[bytes], depth: int) -> int:
    quote, at = opening["quote"], opening.end()
    while found := _IN_STRING.search(source, at):
        at = found.end()
        if source.startswith(quote, found.start()):
            return found.start() + len(quote)
        if found[0] == b"\n" and len(quote) == 1:
            return found.start()
        if found[0] == b"{" and opening["template"] and depth < _DEEPEST:
            at = _end_of_field(source, at, depth + 1)
    return len(source)


def _end_of_field(source: bytes, at: int, depth: int) -> int:
    """Where the expression in an f-string's braces ends. It may hold strings of its own."""
    brackets = 0
    while found := _IN_FIELD.search(source, at):
        at = found.end()
        if found["quote"]:
            at = _end_of_string(source, found, depth)
        elif found[0] in b"([{":
            brackets += 1
        elif not brackets:
            return at
        elif found[0] != b":":
            brackets -= 1
    return len(source)
