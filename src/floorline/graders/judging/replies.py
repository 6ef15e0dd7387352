"""The strict reading of what a judge replies. Each reader raises ValueError for a doubtful reply.

JSON is not looked for inside prose, where it may be a quotation of the text being judged.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from floorline.errors import counted
from floorline.formats.reasoning import without_reasoning
from floorline.graders.support.values import shown

_WORDS = dict.fromkeys(("true", "yes", "pass", "passed"), True) | dict.fromkeys(
    ("false", "no", "fail", "failed"), False
)
_VERDICT_KEYS = ("verdict", "pass", "passed", "met")
_APPRAISALS = {"pass", "passed", "fail", "failed", "met"}
"""Of a forbidden statement, `fail` may mean that it is false or that the answer fails on it."""


class Verdict(NamedTuple):
    is_true: bool
    reason: str


def read_claims(reply: object) -> list[tuple[str, Verdict]]:
    """Each claim that the judge found, and whether it is supported."""
    document = _parsed(reply)
    entries = document.get("claims") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise ValueError("has no list of claims")
    if not all(isinstance(entry, dict) and _text(entry.get("claim")) for entry in entries):
        raise ValueError("has an entry that names no claim")
    if any(_text(entry["claim"]) == "the claim" for entry in entries):  # as small models do
        raise ValueError("repeats the example that it was shown")
    claims = [(_text(entry["claim"]), _verdict(entry, True)) for entry in entries]
    _check_overall(document, is_good=all(verdict.is_true for _, verdict in claims))
    return claims


def read_preference(reply: object) -> tuple[str, str]:
    """`first`, `second` or `tie`, and the reason."""
    document = _parsed(reply)
    better = _text(document.get("better")).lower() if isinstance(document, dict) else ""
    if better not in ("first", "second", "tie"):
        raise ValueError("does not say whether the first or the second is better")
    return better, _text(document.get("reason"))


def read_verdicts(reply: object, wanted: Sequence[bool]) -> list[Verdict]:
    """One verdict a statement. `wanted` are the verdicts that a good answer gets."""
    document = _parsed(reply)
    is_wrapped = isinstance(document, dict) and "verdicts" in document
    entries = document["verdicts"] if is_wrapped else document
    if not isinstance(entries, list):
        entries = [entries]
    if len(entries) != len(wanted):
        raise ValueError(f"has {counted(len(entries), 'verdict')}, not {len(wanted)}")
    verdicts = list(map(_verdict, _in_order(entries), wanted))
    if is_wrapped:
        _check_overall(document, is_good=[each.is_true for each in verdicts] == list(wanted))
    return verdicts


def _check_overall(document: dict[str, Any], *, is_good: bool) -> None:
    if document.keys() & set(_VERDICT_KEYS) and _verdict(document, True).is_true != is_good:
        raise ValueError("has an overall verdict that its list of verdicts does not bear out")


def _parsed(reply: object) -> Any:
    if not isinstance(reply, str):
        raise ValueError("is not text")
    return _document(_unwrapped(reply))


def _unwrapped(reply: str) -> str:
    """Strips a reasoning model's leading thoughts, and a code fence around the rest."""
    text = reply.strip()
    answer = without_reasoning(text) or ""
    # Markers that do not merely lead up to the rest may be quoted from the text being judged.
    is_paired = text.count("</think>") <= max(text.count("<think>"), 1)
    if text.endswith(answer) and is_paired and not text.startswith("```json"):
        text = answer
    fenced = re.fullmatch(r"```(?:json)?(.*)```", text, re.DOTALL | re.IGNORECASE)
    return fenced[1].strip() if fenced else text


def _document(text: str) -> Any:
    if (word := text.lower().removesuffix(".")) in _WORDS:
        return word
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("is not the JSON that was asked for") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = {key.lower(): value for key, value in pairs}
    if len(table) < len(pairs):
        raise ValueError("repeats a key")
    return table


def _in_order(entries: list[Any]) -> list[Any]:
    numbers = [entry.get("statement") if isinstance(entry, dict) else None for entry in entries]
    if all(number is None for number in numbers):
        return entries
    numbered = dict(zip(map(str, numbers), entries, strict=True))
    wanted = [str(n) for n in range(1, len(entries) + 1)]
    if numbered.keys() != set(wanted):
        raise ValueError(f"numbers its verdicts {shown(numbers)}")
    return [numbered[number] for number in wanted]


def _verdict(entry: Any, wanted: bool) -> Verdict:
    table = entry if isinstance(entry, dict) else {"verdict": entry}
    words = {key: str(table[key]).strip().lower() for key in _VERDICT_KEYS if key in table}
    if not words:
        raise ValueError("has an entry with no verdict")
    if not wanted and _APPRAISALS & {*words, *words.values()}:
        raise ValueError(
            "has a pass or fail for a forbidden statement, which can be read both ways"
        )
    said = set(map(_WORDS.get, words.values()))
    is_true = said.pop()
    if said or is_true is None:
        raise ValueError("has a verdict that is neither plainly true nor false")
    return Verdict(is_true, _text(table.get("reason")))


def _text(value: object) -> str:
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""
