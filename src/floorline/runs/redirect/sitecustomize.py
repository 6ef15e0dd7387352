"""Makes a Python log what it reads, and import from the scratch copy if there is one.

An editable install names the checkout, by a path in a .pth file or through an import hook. This
runs in the project's interpreter, which may be as old as 3.8, so it uses the standard library only.
"""
# pathlib is slow to import.
# ruff: noqa: PTH110, PTH113, PTH118, PTH120, PTH123, PTH207

from __future__ import annotations

import importlib.machinery
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

CHECKOUT = os.environ.get("FLOORLINE_CHECKOUT", "")
COPY = os.environ.get("FLOORLINE_COPY", "")
FLOORLINE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
IS_WHOLE = bool(os.environ.get("FLOORLINE_COPY_IS_WHOLE"))
_installed: set[str] = set()
_compared: set[str] = set()


def _is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def counterpart(path: str) -> str | None:
    """The copy of a file or folder of the checkout. An environment's link leads back: no copy."""
    real = os.path.realpath(path)
    if not _is_under(real, CHECKOUT) or _is_under(real, COPY):
        return None
    copy = os.path.normpath(os.path.join(COPY, os.path.relpath(real, CHECKOUT)))
    return copy if os.path.exists(copy) and _is_under(os.path.realpath(copy), COPY) else None


def installs_of_checkout() -> tuple[list[str], set[str]]:
    """What `pip install FOLDER` took from the checkout: each folder's copy, and the files made."""
    import csv
    import glob
    import json
    from urllib.parse import urlsplit

    sources: list[str] = []
    files: set[str] = set()
    for site in sys.path:
        for record in glob.glob(os.path.join(glob.escape(site), "*.dist-info", "direct_url.json")):
            try:
                with open(record, encoding="utf-8") as file:
                    origin = json.load(file)
                if "dir_info" not in origin or origin["dir_info"].get("editable"):
                    continue
                from urllib.request import url2pathname

                source = os.path.realpath(url2pathname(urlsplit(origin["url"]).path))
                if copy := counterpart(source):
                    listing = os.path.join(os.path.dirname(record), "RECORD")
                    with open(listing, encoding="utf-8", newline="") as file:
                        names = [row[0] for row in csv.reader(file) if row]
                    files.update(os.path.realpath(os.path.join(site, name)) for name in names)
                    sources += filter(os.path.isdir, (os.path.join(copy, "src"), copy))
            except (OSError, ValueError, KeyError):  # not as an installer writes it
                continue
    return sources, files


def is_hidden(path: str) -> bool:
    """Whether it is the checkout's own, and a whole copy has neither it nor a link to it."""
    real = os.path.realpath(path)
    if real in _installed and not _is_under(real, FLOORLINE):
        return True
    if not IS_WHOLE or not _is_under(real, CHECKOUT) or _is_under(real, COPY):
        return False
    if _is_under(real, os.path.realpath(sys.prefix)) or _is_under(real, FLOORLINE):
        return False
    return not os.path.exists(os.path.join(COPY, os.path.relpath(real, CHECKOUT)))


def copies_first(folders: Iterable[str]) -> list[str]:
    """The originals stay, for what git ignores and so was not copied: a compiled module, say."""
    if IS_WHOLE:
        return [counterpart(folder) or folder for folder in folders if not is_hidden(folder)]
    return [place for folder in folders for place in (counterpart(folder), folder) if place]


class Redirect:
    """Asks the other finders, and swaps what they find in the checkout for its copy."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        if is_hidden(spec.origin):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        copy = counterpart(spec.origin)
        if copy is None:
            return spec
        from importlib.util import spec_from_file_location

        inside = spec.submodule_search_locations
        return spec_from_file_location(
            name, copy, submodule_search_locations=None if inside is None else copies_first(inside)
        )


def refuse_checkout(event: str, arguments: tuple[Any, ...]) -> None:
    """A commit that read a changed file by its absolute path would be judged as the work tree."""
    if event != "open" or not isinstance(arguments[0], (str, os.PathLike)):
        return
    path = os.fsdecode(arguments[0])
    if not _is_under(path, CHECKOUT) or path in _compared or _is_under(path, FLOORLINE):
        return
    _compared.add(path)
    copy = None if arguments[2] & (os.O_WRONLY | os.O_RDWR) else counterpart(path)
    if copy and os.path.isfile(path):
        import filecmp

        if not filecmp.cmp(path, copy, shallow=False):
            _compared.remove(path)
            name = os.path.relpath(path, CHECKOUT)
            raise RuntimeError(f"it opens the work tree's {name} by an absolute path")


def run_the_usual_one() -> None:
    """The sitecustomize that this one hides, if there is one."""
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


def log_reads() -> None:
    sys.path.insert(0, os.path.join(os.path.dirname(os.path.dirname(__file__)), "worker"))
    try:
        __import__("floorline_reads").watch()
    finally:
        del sys.path[0]


if __name__ == "sitecustomize":
    if os.environ.get("FLOORLINE_READS"):
        log_reads()
    run_the_usual_one()
    if CHECKOUT and COPY:
        _sources, _installed = installs_of_checkout() if IS_WHOLE else ([], set())
        sys.path[:] = _sources + copies_first(sys.path)
        sys.meta_path.insert(0, Redirect())
        if IS_WHOLE:
            sys.addaudithook(refuse_checkout)
