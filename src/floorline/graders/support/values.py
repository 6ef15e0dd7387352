"""Reading loosely shaped values: JSON inside text, lists in a cell, paths, and folded text."""

import functools
import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

from floorline.formats import paths

MOST_BROKEN = 200
"""The search for JSON inside a text ends after this many false starts."""
LONGEST_LITERAL = 100_000
"""A longer text is never read as a Python literal."""

_FENCE = re.compile(r"^[ \t]*(?:```|~~~)[^\n`]*$", re.MULTILINE)
_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[\[\]{"\d-]|true|false|null)')
_NO_COMMA = re.compile(r"(?<=[^\s,:\[{])'\s+'(?=[^\s,:\]}])")  # numpy prints ['a' 'b']
_FIGURE = r"-?\d+\.?\d*(?:e[+-]\d+)?"
_PRINTED_FIGURES = re.compile(rf"\[\s*+(?:{_FIGURE}\s++)+{_FIGURE}\s*+\]")  # and [3 7]
_PRINTED_ARRAY = re.compile(
    r"(?:np\.)?(?:array|tensor)\((\[.*\])(?:,\s*\w+=[^=\[\]]+)*\)", re.DOTALL
)
_PRINTED_ITEM = re.compile(r"\bnp\.(?:u?int|float|str_)\d*\(('[^']*'|[^()]*)\)")
_SEPARATORS = re.compile(r"[\s_-]+")
_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")
    | {"ı": "i"}
)


def fold(text: str) -> str:
    """Text as it is matched: ignoring case, Unicode form, kinds of quote and dash, and spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = text.translate(_PLAIN).replace("i\u0307", "i")  # what Turkish İ folds to
    return " ".join(text.lower().split())


@functools.lru_cache(maxsize=4096, typed=True)
def key_of(name: object) -> str:
    """One spelling for `mustMention`, `must_mention` and `Must mention`."""
    return _SEPARATORS.sub("", str(name)).casefold()


def as_text(value: object) -> str:
    """Text as it is; any other value as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


_spell = json.JSONEncoder(ensure_ascii=False, default=str).encode


def shown(value: object, most: int = 60) -> str:
    """A value for a reason: as JSON, and cut short."""
    text = _spell(value)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def is_blank(value: object) -> bool:
    """None, or text with nothing in it: an empty cell."""
    return value is None or (isinstance(value, str) and not value.strip())


def structured(value: object) -> Any:
    """The list or object that a whole text spells, as JSON or as Python prints it; else `value`."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        array = _PRINTED_ARRAY.fullmatch(text) if text.endswith(")") else None
        found = structured(array[1]) if array else value
        return value if isinstance(found, str) else found
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        literal = _python_literal(text)
    return value if literal is None else literal


def _python_literal(text: str) -> Any:
    import ast

    if len(text) > LONGEST_LITERAL:
        return None
    text = _PRINTED_ITEM.sub(r"\1", text)
    if _PRINTED_FIGURES.fullmatch(text):
        text = f"[{', '.join(text[1:-1].split())}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            return msgspec.json.decode(json.dumps(ast.literal_eval(_NO_COMMA.sub("', '", text))))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def json_values(text: str) -> list[Any]:
    """The objects and lists in a text, likeliest answer first.

    That is the whole text, else the fenced ones and then the bare ones, each from the last to
    the first: a reply tends to quote its instructions before it answers.
    """
    whole = structured(text)
    if not isinstance(whole, str):
        return [whole]
    pieces = _FENCE.split(text)
    if len(pieces) == 1:
        return list(_embedded(text))[::-1]
    fenced = [structured(piece) for piece in pieces[1::2]]
    found = [*_embedded(text), *(value for value in fenced if not isinstance(value, str))]
    return found[::-1]


def fences(text: str) -> list[str]:
    """What each code fence of a text contains."""
    return _FENCE.split(text)[1::2]


def unfenced(text: str) -> str:
    """What the last code fence of a text contains; with none, the text."""
    return (fences(text) or [text])[-1]


def _embedded(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    position = broken = 0
    while broken < MOST_BROKEN and (opening := _OPENING.search(text, position)):
        start = opening.start()
        try:
            _, position = decoder.raw_decode(text, start)
            yield msgspec.json.decode(text[start:position])
        except RecursionError:
            return
        except ValueError as error:
            # Go on from the fault: a piece of a broken document is not the answer.
            position = max(getattr(error, "pos", position), start + 1)
            broken += 1


def json_in(value: object) -> Any:
    """The JSON inside a text, an object before a list; with none, or no text, `value` itself."""
    if not isinstance(value, str):
        return value
    found = json_values(value)
    return next((item for item in found if isinstance(item, dict)), found[0] if found else value)


def object_in(value: object, keys: Collection[str] = ()) -> dict[str, Any] | None:
    """`value` if it is an object, else the one in its text, by choice one with any of `keys`."""
    if not isinstance(value, str):
        return value if isinstance(value, dict) else None
    objects = [item for item in json_values(value) if isinstance(item, dict)]
    wanted = {key_of(key) for key in keys}
    keyed = (item for item in objects if not wanted.isdisjoint(map(key_of, item)))
    return next(keyed, objects[0] if objects else None)


def as_list(value: object, separators: str = "") -> list[Any]:
    """A list, a list written in a cell, or one item. Other text is split at `separators`."""
    value = structured(value)
    if isinstance(value, list | tuple):
        return list(value)
    if is_blank(value):
        return []
    if isinstance(value, str) and separators:
        pieces = re.split(f"[{re.escape(separators)}]", value)
        return [piece.strip() for piece in pieces if piece.strip()]
    return [value]


def member(mapping: Mapping[str, Any], name: str) -> Any:
    """The value under `name`, or under another spelling of it; None when there is none."""
    try:
        return mapping[paths.key_in(mapping, name, key_of)]
    except KeyError:
        return None


def at(value: object, path: str) -> list[Any]:
    """Every value at a path such as `sources.id`, however its keys are spelt."""
    return paths.gather(value, path, key_of)


def texts_in(value: object) -> list[str]:
    """Every text, number and truth value inside `value`, in order, as text. Keys are left out."""
    texts, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += reversed(item.values())
        elif isinstance(item, list | tuple):
            pending += reversed(item)
        elif item is not None:
            texts.append(as_text(item))
    return texts
