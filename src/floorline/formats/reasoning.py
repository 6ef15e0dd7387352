"""Telling a model's answer from the reasoning that it writes around it."""

import json
import re
from typing import Any

_WORD = r"think(?:ing)?|thoughts?|reasoning|reflection|scratch_?pad|monologue"
_NAME = rf"(?:\w{{1,20}}[:_-]){{0,2}}(?:{_WORD})(?:[_-]\w{{1,20}})?"
_OPENS = (
    rf"<{_NAME}(?: [^<>\n]{{0,100}})?>|\[{_NAME}\]|◁{_NAME}▷"
    r"|<\|(?:begin_of|start)_(?:thought|thinking)\|>|<\|channel>thought|<unused94>thought"
    r"|<\|inner_prefix\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
)
_CLOSES = (
    rf"</{_NAME} ?>|\[/{_NAME}\]|◁/{_NAME}▷|<\|(?:end_of|end)_(?:thought|thinking)\|>|<channel\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?<\|message\|>|\.\.\.done thinking\."
    r"|<unused95>|<\|inner_suffix\|>"
)
_MARKER = re.compile(rf"(?=[<\[◁.])(?<!`)(?:(?P<opens>{_OPENS})|{_CLOSES})", re.IGNORECASE)
_PROSE = re.compile(
    r"\s*(?:analysis.*?assistantfinal|```think(?:ing)?\n.*?\n```"
    r'|<details type="reasoning".*?</details>'
    r"|Here is my thought process:.*?Here is my response:)",
    re.DOTALL,
)
"""Other reasoning that starts a reply: gpt-oss with its tokens dropped, Open WebUI, Granite."""
_AROUND_ANSWER = re.compile(
    r"<\|(?:(?:begin_of|end_of)_solution|(?:start|end)_response|return|end)\|>", re.IGNORECASE
)
_SIGNS = re.compile(r"<|\[|◁|assistantfinal|```think|done thinking|my thought process")
_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_KEYS = ("reasoning_content", "reasoning_details", "thinking_blocks")


def has_marker(text: str) -> bool:
    return _MARKER.search(text) is not None


def without_reasoning(output: Any) -> Any:
    """The output itself if it shows no reasoning, and None if it is all reasoning.

    Objects and lists are looked into at any depth: a whole API reply, say, or several messages.
    """
    if isinstance(output, str):
        return _answer(output) if _SIGNS.search(output) else output
    if isinstance(output, dict):
        return _of_object(output)
    if isinstance(output, list) and output and isinstance(output[0], dict | str):
        is_plain = isinstance(output[0], str) and not _SIGNS.search(" ".join(map(str, output)))
        return output if is_plain else _of_blocks(output)
    return output


def _answer(text: str) -> str | None:
    if prose := _PROSE.match(text):
        return text[prose.end() :].strip() or None
    markers = list(_MARKER.finditer(text))
    if not any(marker[0].startswith("[/") for marker in markers):  # then "[Reasoning]" is a heading
        markers = [marker for marker in markers if not marker[0].startswith("[")]
    if not markers or _is_json(text):
        return text
    kept: list[str] = []
    start, opened = 0, None
    for marker in markers:
        if marker["opens"]:
            opened = opened or marker
        elif opened is None:  # the prompt's template opened it, so all before is reasoning
            kept, start = [], marker.end()
        elif _closes(opened[0], marker[0]):
            kept.append(text[start : opened.start()])
            start, opened = marker.end(), None
    # Reasoning that is never closed was cut off, unless a sentence merely mentions the marker.
    if opened and not text[start : opened.start()].rpartition("\n")[2].strip():
        text = text[: opened.start()]
    elif not start:
        return text
    return _AROUND_ANSWER.sub("", "".join([*kept, text[start:]])).strip() or None


def _closes(opening: str, closing: str) -> bool:
    """A tag that is nested in the reasoning does not end it."""
    name = re.match(r"</([\w:-]+)", closing.lower())
    return not name or "|" in opening or opening.lower()[1:].startswith(name[1][:5])


def _is_json(text: str) -> bool:
    try:
        return text.lstrip()[0] in "{[" and json.loads(text, strict=False) is not None
    except (ValueError, RecursionError):
        return False


def _of_object(output: dict[str, Any]) -> dict[str, Any]:
    """`reasoning` is the model's own only in a message: elsewhere it may be asked for."""
    dropped = (*_KEYS, "reasoning", "thinking") if "role" in output else _KEYS
    answer = {key: _or_empty(value) for key, value in output.items() if key not in dropped}
    return output if answer == output else answer


def _or_empty(value: object) -> object:
    try:
        answer = without_reasoning(value)
    except RecursionError:
        return value
    return "" if answer is None and value is not None else answer


def _of_blocks(blocks: list[Any]) -> Any:
    rest = [block for block in blocks if not _is_reasoning(block)]
    if len(rest) == len(blocks):
        rest = list(map(_or_empty, blocks))
        return blocks if rest == blocks else rest
    texts = [block.get("text") if isinstance(block, dict) else block for block in rest]
    return ("".join(map(str, texts)) or None) if all(isinstance(t, str) for t in texts) else rest


def _is_reasoning(block: object) -> bool:
    return isinstance(block, dict) and (
        block.get("type") in _BLOCKS or block.get("thought") is True or "reasoningContent" in block
    )
