"""A folder with one file for each case. A file's path, without its suffix, is the case's id."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorline.files import shown
from floorline.formats.jsons import parse_json
from floorline.formats.table import Request, Table, of_values
from floorline.formats.text import read_decoded, unreadable
from floorline.formats.yamls import parse_yaml
from floorline.model.findings import Finding

_MOST_NOTES = 3
_LITTER = ("thumbs.db", "desktop.ini", "__pycache__", "__macosx", "readme", "readme.md")


def read_folder(path: Path, root: Path, request: Request) -> Table:
    files = sorted(_files(path, root))
    names = [file.relative_to(path).as_posix().removesuffix(".gz") for file in files]
    values: list[Any] = []
    notes: list[Finding] = []
    for file, name in zip(files, names, strict=True):
        decoded = read_decoded(file, root, request.encoding)
        values.append(_value(decoded.text, name, shown(file, root)))
        notes += decoded.notes
    keys = [name.removesuffix(Path(name).suffix) for name in names]
    keys = [os.fsencode(key).decode(errors="replace") for key in keys]
    table = of_values(request.file, values, keys=keys)
    table.findings += notes[:_MOST_NOTES]
    return table


def _files(path: Path, root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        folder = shown(Path(error.filename), root)
        raise unreadable(f"cannot be listed: {error.strerror}", folder, "Make it readable.")

    seen: set[str] = set()
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            raise unreadable("is reached twice", shown(Path(folder), root), "Remove the link.")
        seen.add(real)
        folders[:] = sorted(filter(_is_data, folders))
        yield from (Path(folder, name) for name in names if _is_data(name))


def _is_data(name: str) -> bool:
    return not (name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _LITTER)


def _value(text: str, name: str, file: str) -> Any:
    if not text.strip():
        return None
    suffix = Path(name).suffix.lower()
    if suffix == ".json":
        return parse_json(text, file)
    if suffix in (".yaml", ".yml"):
        return parse_yaml(text, file).value
    return text.removesuffix("\n")
