"""How a suite's committed figures moved, commit by commit."""

from msgspec import Struct


class Point(Struct, frozen=True):
    """An overall metric's baseline value and floor, as a commit left them."""

    commit: str
    subject: str
    value: float | None
    floor: float | None


Trend = dict[str, dict[str, list[Point]]]
"""From suite to metric to its points, oldest first."""
