"""The copies in which proposers work and candidates run. Neither contains the gold."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from floorline.digests import digest
from floorline.errors import DataError, listed
from floorline.files import read_or_none, shown
from floorline.graders.support.values import texts_in
from floorline.model.cases import Case
from floorline.runs.checkout import ScratchCopy, copying
from floorline.runs.journal import CODE_SUFFIXES
from floorline.tools.optimize.edits import File, Files, Listing, entries, listing, write_into
from floorline.tools.optimize.scope import Scope

_PROBES, _FEWEST_QUOTES, _SHORTEST = 60, 3, 8


class SearchCopies:
    """A snapshot of the checkout, so that later edits there do not affect the search.

    `hidden` are the cases that a proposer must not see.
    """

    def __init__(self, scope: Scope, snapshot: ScratchCopy, hidden: Sequence[Case]) -> None:
        self.scope = scope
        self._snapshot = snapshot
        self._base = base = snapshot.path
        self._hidden = hidden
        for name in scope.editable:  # git may ignore it, or it is an empty folder
            snapshot.add(scope.top / name)
        with copying():
            paths = (path for name in scope.editable for path in entries(base / name))
            self.original = {shown(p, base): File.at(p) for p in paths if not p.is_symlink()}
        self._watched = self._watch()

    def identity(self) -> str:
        """Changes with the editable files, any code, the gold, the floors and the config."""
        code = [path for path in entries(self._base) if path.suffix in CODE_SUFFIXES]
        states = {shown(path, self._base): listing(path) for path in code}
        watched = {name: state for name, state in self._watched.items() if "held-out." not in name}
        return digest(ascii(sorted((states | watched).items())))

    def check_untouched(self, names: Iterable[str] | None = None) -> None:
        """Raise DataError if the checkout's editable files, gold, floors or config changed."""
        now = self._watch()
        if changed := [name for name in names or now if now[name] != self._watched[name]]:
            raise DataError(
                "checkout-changed",
                f"{listed(map(self.scope.shown, changed))} changed in the checkout meanwhile",
                remedy="Restore it and add --resume. A proposer must edit the files in its "
                "working directory, and none by their path in the checkout.",
            )

    @contextlib.contextmanager
    def for_proposer(self, edits: Files) -> Iterator[ScratchCopy]:
        with self._edited(edits) as copy:
            for name in self.leaking_files:
                (copy.path / name).unlink()
            yield copy

    @contextlib.contextmanager
    def for_run(self, edits: Files, needs: Iterable[Path]) -> Iterator[ScratchCopy]:
        """With what git ignores, such as models and environments, and the gold in `needs`."""
        top = self.scope.top
        with self._edited(edits) as copy:
            copy.add_ignored(path for path in self._ignored if shown(path, top) not in edits)
            copy.link_environments()
            for path in needs:
                copy.add(path)
            with copying():
                for path in self.scope.gold:  # a harness expects the folder that it writes to
                    if path.is_relative_to(top) and path.parent.is_dir():
                        copy.at(path.parent).mkdir(parents=True, exist_ok=True)
            yield copy

    @contextlib.contextmanager
    def _edited(self, edits: Files) -> Iterator[ScratchCopy]:
        with self._snapshot.duplicate() as copy:
            with copying():
                write_into(copy.path, edits)
            yield copy

    @cached_property
    def _ignored(self) -> list[Path]:
        return self._snapshot.ignored()

    @cached_property
    def leaking_files(self) -> list[str]:
        """Files that quote several hidden cases: a copy of the gold, a saved run, a report."""
        asked = (max(texts_in(case.input), key=len, default="") for case in self._hidden)
        texts = sorted({text for text in map(_plainest, asked) if len(text) >= _SHORTEST})
        probes = texts[:: len(texts) // _PROBES + 1]
        found = []
        for path in entries(self._base):
            name = shown(path, self._base)
            if not path.is_symlink() and not self.scope.allows(name):
                content = read_or_none(path) or b""
                quoted = sum(probe in content for probe in probes)
                if quoted >= max(_FEWEST_QUOTES, len(probes) // 10):
                    found.append(name)
        return found

    def _watch(self) -> dict[str, Listing]:
        scope = self.scope
        paths = [*scope.gold, *scope.grading, *(scope.top / name for name in scope.editable)]
        return {shown(path, scope.top): listing(path) for path in paths}


def _plainest(text: str) -> bytes:
    """The longest stretch of a text that every file format spells the same way."""
    marked = "".join(c if " " <= c <= "~" and c not in "\"'\\<>&" else "\n" for c in text[:400])
    return max(marked.split("\n"), key=len).strip().encode()
