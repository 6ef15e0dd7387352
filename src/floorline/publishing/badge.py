"""One published figure as an SVG badge, which needs no service and no font."""

from html import escape

from floorline.model.floors import TOLERANCE
from floorline.publishing.published import GENERATOR, Figure

_GREEN, _RED, _BLUE = "#2d7d46", "#b3261e", "#1f6feb"
_SVG = """\
<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="{title}">
  <!-- {generator} -->
  <title>{title}</title>
  <clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath>
  <g clip-path="url(#round)">
    <rect width="{left}" height="20" fill="#444d56"/>
    <rect x="{left}" width="{right}" height="20" fill="{colour}"/>
  </g>
  <g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
    <text x="6" y="14" textLength="{label_width}">{label}</text>
    <text x="{value_x}" y="14" textLength="{value_width}">{value}</text>
  </g>
</svg>
"""


def badge(key: str, figure: Figure, value: str) -> bytes:
    """Green within its limits, red outside them, and blue with none."""
    label = "".join(filter(str.isprintable, key.replace(":", " ")))
    label_width, value_width = _width(label), _width(value)
    return _SVG.format(
        generator=GENERATOR,
        title=escape(f"{label}: {value} (n = {figure.n})"),
        label=escape(label),
        value=value,
        colour=_colour(figure),
        label_width=label_width,
        value_width=value_width,
        left=label_width + 12,
        right=value_width + 12,
        value_x=label_width + 18,
        width=label_width + value_width + 24,
    ).encode()


def _width(text: str) -> int:
    return sum(4 if c in " .,iljtf[]" else 11 if c >= "\u2e80" or c in "mw@" else 7 for c in text)


def _colour(figure: Figure) -> str:
    if figure.value is None or (figure.floor is None and figure.ceiling is None):
        return _BLUE
    is_low = figure.floor is not None and figure.value < figure.floor - TOLERANCE
    is_high = figure.ceiling is not None and figure.value > figure.ceiling + TOLERANCE
    return _RED if is_low or is_high else _GREEN
