"""The files that `publish` writes, and how each differs from the committed one."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

from floorline.errors import DataError, UsageError, suggest
from floorline.files import is_there, shown
from floorline.model.findings import Finding
from floorline.model.floors import TOLERANCE
from floorline.model.text import figure
from floorline.tools.publish.figures import (
    GENERATOR,
    Figure,
    Published,
    not_published,
    parse,
    read_bytes,
    refuse_newer,
)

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

_CHANGES_SHOWN = 10


def refuse_to_overwrite(path: Path, root: Path) -> None:
    content, file = read_bytes(path, root) if is_there(path, root) else b"", shown(path, root)
    refuse_newer(parse(content), file)
    if content.strip() and GENERATOR.encode() not in content.replace(b"\0", b""):
        raise DataError(
            "would-overwrite",
            "is already there, and floorline did not write it",
            file=file,
            remedy="Move it, or set `dir` in floorline.toml to a folder of floorline's own.",
        )


def compare(path: Path, fresh: bytes, root: Path) -> list[Finding]:
    """Line ends, JSON layout and the last bits of a float may differ between machines."""
    file = shown(path, root)
    if not path.exists():
        return [Finding.from_error(not_published(file))]
    committed = read_bytes(path, root)
    if path.suffix == ".json":
        refuse_newer(old := parse(committed), file)
        changes = ["it is not JSON"] if old is None else list(_changes(old, parse(fresh), []))
    else:
        changes = ["the badge shows something else"] * (committed.split() != fresh.split())
    if not changes:
        return []
    more = [f"and {len(changes) - _CHANGES_SHOWN} more"] * (len(changes) > _CHANGES_SHOWN)
    return [
        Finding.worse(
            "published-differs",
            f"{file} is not what the committed baselines give",
            "Run `floorline publish` and `floorline claims --write`, and commit the result.",
            file=file,
            details=changes[:_CHANGES_SHOWN] + more,
        )
    ]


def _changes(old: Any, new: Any, keys: list[str]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            if key in old and key in new:
                yield from _changes(old[key], new[key], [*keys, key])
            else:
                where = ascii(".".join([*keys, key]))[1:200].removesuffix("'")
                yield f"{where} is {'no longer published' if key in old else 'missing'}"
    elif old != new and not _is_close(old, new):
        yield f"{'.'.join(keys) or 'the file'} is {old!r:.60}, and should be {new!r:.60}"


def _is_close(old: object, new: object) -> bool:
    return isinstance(old, float) and isinstance(new, float) and abs(old - new) <= TOLERANCE


def badges(published: Published, asked: Sequence[str | Path]) -> dict[Path, bytes]:
    """Each is asked for as `KEY=FILE`, or as `FILE` for the first figure."""
    figures, files = published.figures(), {}
    for request in asked:
        key, _, file = str(request).rpartition("=")
        key = key or next(iter(figures))
        if key not in figures or not file.lower().endswith(".svg"):
            is_key = key not in figures
            raise UsageError(
                "bad-badge",
                f'"{key}" is not a published figure' if is_key else f"{file} is not an .svg file",
                remedy=suggest(key, figures) if is_key else "Write it as [KEY=]FILE.svg.",
            )
        files[Path(file).absolute()] = badge(key, figures[key], figure(figures[key].value))
    return files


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
