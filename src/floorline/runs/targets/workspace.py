"""An agent's golden repo, and the copy of it that one attempt works in."""

import filecmp
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from floorline.errors import DataError
from floorline.model.suites import Project
from floorline.model.targets import Revision, Workspace
from floorline.project import git
from floorline.project.gold_files import gold_files
from floorline.project.paths import own_paths
from floorline.runs.checkout import (
    check_out,
    checkout_of,
    clone,
    copy_files,
    make_temporary_folder,
    plain_git,
    remove_tree,
)

_QUOTED_PLACE = re.compile(r"'(?:/|\w+://)[^']*'")
LARGEST_FILE = "1m"
"""The diff shows a larger file as binary."""
_LITTER = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".venv")


def gold_paths(project: Project) -> list[Path]:
    """All that could tell an agent the answers, or how it is judged."""
    names = [name for suite in project.suites.values() for name in gold_files(project, suite)]
    names += filter(None, (suite.target.outputs_file for suite in project.suites.values()))
    own = [project.config, project.evals, *own_paths(project)]
    return [path.resolve() for path in (*own, *(project.root / name for name in names))]


class Goldens:
    """Prepares each golden repo once, as a git repo with a single commit and no gold in it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._gold = gold_paths(project)
        self._lock = threading.Lock()
        self._ready: dict[Workspace | None, Path] = {}
        self._holders: list[Path] = []

    def get(self, workspace: Workspace | None) -> Path:
        """With no workspace, an empty repo. Raises DataError."""
        with self._lock:
            if workspace not in self._ready:
                try:
                    self._ready[workspace] = self._prepare(workspace)
                except (git.GitError, OSError) as error:
                    said = getattr(error, "strerror", None) or str(error).rpartition("\n")[2]
                    raise _unusable(workspace, _QUOTED_PLACE.sub("it", said)) from error
            return self._ready[workspace]

    def close(self) -> None:
        for holder in self._holders:
            remove_tree(holder)

    def _prepare(self, workspace: Workspace | None) -> Path:
        holder = make_temporary_folder(self._project)
        self._holders.append(holder)
        golden = holder / "golden"
        golden.mkdir()
        if isinstance(workspace, Revision):
            self._copy(*self._checked_out(workspace, holder / "clone"), golden, workspace)
            remove_tree(holder / "clone")
        elif workspace is not None:
            self._copy((self._project.root / workspace).resolve(), self._gold, golden, workspace)
        plain_git(golden, "init", "--quiet", "--template=", "--initial-branch=main")
        plain_git(golden, "add", "--all", "--force")
        plain_git(golden, "commit", "--quiet", "--allow-empty", "--message=Initial commit")
        return golden

    def _copy(self, source: Path, gold: list[Path], golden: Path, workspace: Workspace) -> None:
        if not source.is_dir():
            raise _unusable(workspace, "there is no such folder")
        # A golden repo may itself stand inside the evals folder.
        copy_files(source, golden, without=[p for p in gold if not source.is_relative_to(p)])
        for twin in list(self._twins_of_gold(golden)):
            twin.unlink()

    def _twins_of_gold(self, golden: Path) -> Iterator[Path]:
        """Copies of a gold file under another name, and links that now lead nowhere."""
        files = [path for path in self._gold if path.is_file() and path.stat().st_size]
        sizes = {path.stat().st_size for path in files}
        for path in golden.rglob("*"):
            alike = files if path.is_file() and path.stat().st_size in sizes else ()
            if not path.exists() or any(filecmp.cmp(path, gold, shallow=False) for gold in alike):
                yield path

    def _checked_out(self, revision: Revision, cloned: Path) -> tuple[Path, list[Path]]:
        """The folder at that revision, and where this project's gold would stand in it."""
        root = self._project.root
        local = (root / revision.git).resolve()
        top = git.top_level(local) if local.is_dir() else None
        inner = local.relative_to(top.resolve()) if top else Path()
        source = str(top or local) if local.exists() else revision.git
        clone(source, cloned, cwd=root)
        commit = git.ask(
            top or cloned, "rev-parse", "--verify", "--end-of-options", f"{revision.rev}^{{commit}}"
        )
        if not local.exists() and not _is_pinned(revision.rev, commit, cloned):
            raise _unusable(revision, "with a URL, rev must be a commit or a tag that it has")
        if commit is None:
            raise _unusable(revision, "it has no such revision (is the clone shallow?)")
        check_out(cloned, commit)
        checkout = checkout_of(self._project)
        gold = [cloned / p.relative_to(checkout) for p in self._gold if p.is_relative_to(checkout)]
        is_ours = top == checkout or any(
            p.name == self._project.config.name and p.exists() for p in gold
        )
        folder = (cloned / inner / (revision.path or "")).resolve()
        return folder, self._gold + gold if is_ours else self._gold


def _is_pinned(rev: str, commit: str | None, cloned: Path) -> bool:
    """An offline gate cannot see a remote branch move, and would trust a stale recording."""
    is_tag = git.ask(cloned, "rev-parse", "--verify", f"refs/tags/{rev}")
    return bool(is_tag or (commit or "").startswith(rev.lower()))


def _unusable(workspace: Workspace | None, why: str) -> DataError:
    name = f"{workspace.git}@{workspace.rev}" if isinstance(workspace, Revision) else workspace
    name = re.sub(r"//[^/]*@", "//", name or "(empty)")  # a URL may hold a token
    return DataError(
        "bad-workspace",
        f'the golden repo "{name}" cannot be used: {why}',
        remedy='Set workspace to a folder, relative to floorline.toml, or to { git = "...", '
        'rev = "..." }. git must be installed.',
    )


class Copy:
    """The repo that one attempt works in. `holder` is a temporary folder of its own."""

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
