"""The copy that one attempt works in: what was changed there, and putting the tests back."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from floorline.project import git
from floorline.running.agents.golden import plain_git
from floorline.running.copies import remove_tree

LARGEST_FILE = "1m"
"""The diff shows a larger file as binary."""
_LITTER = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".venv")


class Copy:
    """`holder` is a temporary folder of its own."""

    def __init__(self, golden: Path, holder: Path) -> None:
        self.golden = golden
        self.holder = holder
        self.path = holder / "repo"
        shutil.copytree(golden, self.path, symlinks=True)

    def diff(self) -> str:
        """All changes since the start, whatever the agent did to its own `.git` or ignore rules."""
        if self.path.is_symlink() or not self.path.is_dir():
            raise OSError(0, "the agent removed it")
        books = self.holder / f"git-{os.urandom(4).hex()}"
        shutil.copytree(self.golden / ".git", books)
        (books / "info").mkdir(exist_ok=True)
        (books / "info" / "attributes").write_text("* !diff !filter\n", encoding="utf-8")
        try:
            return self._patch(partial(plain_git, self.path, f"--git-dir={books}", "--work-tree=."))
        except git.GitError as error:
            raise OSError(0, str(error).rpartition("\n")[2]) from error
        finally:
            remove_tree(books)

    def _patch(self, ask: Callable[..., bytes]) -> str:
        ignored = [f"--exclude={name}/" for name in _LITTER]
        if (self.golden / ".gitignore").is_file():
            ignored.append(f"--exclude-from={self.golden / '.gitignore'}")
        ask("add", "--update")
        new = git.paths(ask("ls-files", "-z", "--others", *ignored))
        # git lists a repo inside the copy as one folder.
        inner = [
            top + name for top in new if top.endswith("/") for name in _entries(self.path / top)
        ]
        if new:
            names = b"".join(os.fsencode(name) + b"\0" for name in (*new, *inner))
            ask("update-index", "--add", "--replace", "-z", "--stdin", stdin=names)
        large = f"core.bigFileThreshold={LARGEST_FILE}"
        return ask("-c", large, "diff-index", "--cached", "--patch", "HEAD").decode(
            errors="replace"
        )

    def restore(self, globs: Sequence[str]) -> list[str]:
        """Make all that `globs` match as it was at the start. Returns the files that were not.

        New files go too (a `conftest.py` can pass every test), and so does cached bytecode.
        """
        for cache in [f for f in _entries(self.path, folders=True) if f.endswith("__pycache__")]:
            _remove(self.path / cache)
        wanted = protected(self.golden, globs)
        present = protected(self.path, globs)
        intact = {name for name in wanted & present if _same(self.golden / name, self.path / name)}
        for name in present - intact:
            _remove(self.path / name)
        for name in wanted - intact:
            self._clear_way(name)
            shutil.copy2(self.golden / name, self.path / name, follow_symlinks=False)
        return sorted((wanted | present) - intact)

    def _clear_way(self, name: str) -> None:
        """Nothing is written through a link that the agent left in place of a folder."""
        for folder in (self.path / parent for parent in reversed(Path(name).parents)):
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir()
            folder.chmod(folder.stat().st_mode | 0o700)
        _remove(self.path / name)


def protected(repo: Path, globs: Sequence[str]) -> set[str]:
    """The files that the globs match, read as in .gitignore: a folder stands for all in it."""
    split = [_segments(glob) for glob in globs]
    return {name for name in _entries(repo) if any(_under(g, name.split("/")) for g in split)}


def _segments(glob: str) -> list[str]:
    anchored = "/" in glob.rstrip("/")
    return ["**"] * (not anchored) + [s for s in re.split(r"[/\\]", glob) if s not in ("", ".")]


def _under(glob: list[str], path: list[str]) -> bool:
    if not glob:
        return True
    if glob[0] == "**":
        return any(_under(glob[1:], path[skip:]) for skip in range(len(path)))
    return bool(path) and fnmatchcase(path[0], glob[0]) and _under(glob[1:], path[1:])


def _entries(repo: Path, *, folders: bool = False) -> Iterator[str]:
    """Files and links. Installed packages are left alone: they have `tests` folders too."""
    for parent, inner, files in os.walk(repo):
        listed = [name for name in inner if folders or Path(parent, name).is_symlink()]
        yield from (Path(parent, name).relative_to(repo).as_posix() for name in (*listed, *files))
        inner[:] = [name for name in inner if name not in (".git", *_LITTER)]


def _same(original: Path, copy: Path) -> bool:
    if original.is_symlink() or copy.is_symlink():
        return (
            original.is_symlink() and copy.is_symlink() and original.readlink() == copy.readlink()
        )
    same_kind = original.stat().st_mode == copy.stat().st_mode
    return same_kind and filecmp.cmp(original, copy, shallow=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.parent.chmod(path.parent.stat().st_mode | 0o700)
        path.unlink(missing_ok=True)
