"""A folder with one file for each case. A file's path, less its suffix, is the case's id."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorline.files import shown
from floorline.formats.jsons import parse_json
from floorline.formats.table import Request, Table, of_values
from floorline.formats.text import read_text, unreadable
from floorline.formats.yamls import parse_yaml

_LITTER = ("thumbs.db", "desktop.ini", "__pycache__", "__macosx", "readme", "readme.md")


def read_folder(path: Path, root: Path, request: Request) -> Table:
    files = sorted(_files(path, root))
    names = [file.relative_to(path).as_posix().removesuffix(".gz") for file in files]
    values = [_value(file, name, root) for file, name in zip(files, names, strict=True)]
    keys = [name.removesuffix(Path(name).suffix) for name in names]
    keys = [os.fsencode(key).decode(errors="replace") for key in keys]
    return of_values(request.file, values, keys=keys)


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


def _value(path: Path, name: str, root: Path) -> Any:
    text = read_text(path, root)
    if not text.strip():
        return None
    suffix = Path(name).suffix.lower()
    if suffix == ".json":
        return parse_json(text, shown(path, root))
    if suffix in (".yaml", ".yml"):
        return parse_yaml(text, shown(path, root)).value
    return text.removesuffix("\n")
