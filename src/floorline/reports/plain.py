"""Words and numbers as every format writes them, and text made safe for a terminal or a CI log."""

import re

import msgspec

from floorline.model.report import Verdict

VERDICTS: dict[Verdict, str] = {
    "pass": "Passed",
    "regression": "Regression",
    "cannot_judge": "Cannot judge",
    "measured": "Measured",
}
_CONTROLS = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COMMAND = re.compile(r"^(\s*:)(?=:)")
_OLD_COMMAND = re.compile(r"##(?=(?:vso)?\[)")


def visible(text: str) -> str:
    """One line, with every control character spelt out as an escape."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def log_line(text: str) -> str:
    """One line that neither a terminal nor a CI runner will take for a command."""
    return _OLD_COMMAND.sub(r"##\\", _COMMAND.sub(r"\1\\", visible(text)))


def as_text(value: object, most: int | None = None) -> str:
    """A gold value or an output, as JSON unless it is text, cut to `most` characters."""
    text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
    return text if most is None or len(text) <= most else text[: most - 3] + "..."
