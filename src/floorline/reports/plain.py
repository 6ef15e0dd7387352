"""Words and numbers as every format writes them."""

import msgspec

from floorline.model.report import Verdict

VERDICTS: dict[Verdict, str] = {
    "pass": "Passed",
    "regression": "Regression",
    "cannot_judge": "Cannot judge",
    "measured": "Measured",
}


def as_text(value: object, most: int | None = None) -> str:
    """A gold value or an output, as JSON unless it is text, cut to `most` characters."""
    text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr).decode()
    return text if most is None or len(text) <= most else text[: most - 3] + "..."
