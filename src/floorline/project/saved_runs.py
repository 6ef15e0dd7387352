"""Runs saved by `run --save`, to be gated, calibrated from or compared later or elsewhere."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from floorline.errors import DataError, newer_format
from floorline.files import shown, write_whole
from floorline.model.cases import Run

FORMAT = 1
_MARK = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"floorline"\s*:\s*"saved-runs"')
_AGAIN = "Save it again with `floorline run --save`."

Shard = tuple[int, int]
"""Which shard, counted from 1, and of how many."""


class SavedRun(Struct, omit_defaults=True):
    """`fingerprint` says what made the outputs; `inputs` has the digest of each case's input."""

    suite: str
    fingerprint: dict[str, str]
    inputs: dict[str, str]
    run: Run
    shard: Shard | None = None


class _Head(Struct):
    floorline: str
    format: int


class _Document(_Head):
    runs: list[SavedRun]


def is_saved_run(path: Path) -> bool:
    """Whether this is a file of saved runs, or a folder that contains any."""
    return any(map(_is_marked, _files(path)))


def check_destination(path: Path, root: Path) -> None:
    """Refuse a path that contains anything but saved runs. Call it before a long run."""
    if path.exists() and not (path.is_file() and (_is_marked(path) or not path.stat().st_size)):
        raise DataError(
            "would-overwrite",
            "is already there, and is not a run that floorline saved",
            file=shown(path, root),
            remedy="Give --save the name of a new file.",
        )


def save_runs(path: Path, saved: Sequence[SavedRun], root: Path) -> None:
    check_destination(path, root)
    document = _Document("saved-runs", FORMAT, list(saved))
    write_whole({path: msgspec.json.encode(document) + b"\n"}, root)


def load_saved(path: Path, root: Path) -> list[SavedRun]:
    """The runs in a file, or in all the saved files at any depth of a folder."""
    files = [file for file in _files(path) if file == path or _is_marked(file)]
    saved = [run for file in files for run in _load(file, shown(file, root))]
    if not saved:
        raise DataError("bad-saved-run", "contains no run", file=shown(path, root), remedy=_AGAIN)
    return saved


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    drafts = set(path.rglob(".*.tmp"))
    return sorted(file for file in path.rglob("*") if file.is_file() and file not in drafts)


def _is_marked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _MARK.match(file.read(256)) is not None
    except OSError:
        return False


def _load(path: Path, name: str) -> list[SavedRun]:
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        found = msgspec.json.decode(content, type=_Head).format
        if found > FORMAT:
            raise newer_format(name, found, FORMAT, "is a saved run of format")
        return msgspec.json.decode(content, type=_Document).runs
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        problem = f"is not a complete saved run: {error}"
    raise DataError("bad-saved-run", problem, file=name, remedy=_AGAIN)
