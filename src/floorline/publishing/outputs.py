"""The files that `publish` writes, and how each stands to the committed one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from floorline.errors import DataError, UsageError, suggest
from floorline.model.figures import figure
from floorline.model.findings import Finding
from floorline.model.floors import TOLERANCE
from floorline.project.files import is_there, shown
from floorline.publishing.badge import badge
from floorline.publishing.published import GENERATOR, Published, not_published, parse, refuse_newer
from floorline.publishing.reading import read_bytes

_SHOWN = 10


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
    more = [f"and {len(changes) - _SHOWN} more"] * (len(changes) > _SHOWN)
    return [
        Finding.worse(
            "published-differs",
            f"{file} is not what the committed baselines give",
            "Run `floorline publish` and `floorline claims --write`, and commit the result.",
            file=file,
            details=changes[:_SHOWN] + more,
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
