"""Text made safe for a terminal or a CI log."""

import re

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
