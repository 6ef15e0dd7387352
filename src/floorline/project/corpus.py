"""The data outside the cases that a target reads: finding it, fetching it, and checking it."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from floorline.digests import digest, digest_file
from floorline.errors import DataError, counted, listed
from floorline.files import SCRATCH, scratch, writing
from floorline.model.cases import Case
from floorline.model.suites import Corpus, Suite
from floorline.project import git

_WHY = "Without its documents, the suite's scores would not measure quality."


def locate(suite: Suite, root: Path) -> dict[str, Path]:
    """Each corpus: where its variable points, else its path, else a clone. Raises DataError."""
    return {name: _locate(name, corpus, root) for name, corpus in suite.corpus.items()}


def environment(suite: Suite, places: Mapping[str, Path]) -> dict[str, str]:
    """The variables that tell the target where each corpus is."""
    return {
        corpus.env or f"FLOORLINE_CORPUS_{re.sub('[^A-Z0-9]', '_', name.upper())}": str(
            places[name]
        )
        for name, corpus in suite.corpus.items()
    }


def _locate(name: str, corpus: Corpus, root: Path) -> Path:
    if override := os.environ.get(corpus.env or ""):
        place, said = root / override, f"where {corpus.env} points"
    elif corpus.git and not (corpus.path and (root / corpus.path).exists()):
        place, said = _clone(name, corpus.git, corpus.rev or "HEAD", root), "in its git repo"
    elif corpus.path:
        place = root / corpus.path
        said = f"at {Path(corpus.path).name if os.path.isabs(corpus.path) else corpus.path}"  # noqa: PTH117
    else:
        raise _missing(name, f"has no location: {corpus.env} is not set", corpus)
    if not any(file.stat().st_size for file in _files(place)):
        raise _missing(name, f"is {'empty' if place.exists() else 'missing'} {said}", corpus)
    return Path(os.path.normpath(place))


def _missing(name: str, problem: str, corpus: Corpus) -> DataError:
    variable = f"point {corpus.env} at a copy, " if corpus.env else ""
    return DataError(
        "missing-corpus",
        f'the corpus "{name}" {problem}',
        details=[_WHY],
        remedy=f"Restore it, {variable}or give it `git` and `rev` so that it can be fetched.",
    )


def _files(place: Path) -> Iterator[Path]:
    """Hidden files, such as .gitkeep and the .git folder, are not documents."""
    if place.is_file():
        yield place
    for parent, folders, names in os.walk(place):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)


def _clone(name: str, url: str, rev: str, root: Path) -> Path:
    """A commit is fetched once. A branch or tag can move, so it is asked for each time."""
    source = str(root / url) if (root / url).exists() else url
    with writing(root / SCRATCH, root):
        home = scratch(root) / "corpus" / digest([url, rev])
        home.mkdir(parents=True, exist_ok=True)
    place, draft = home / name, home / f".{os.urandom(4).hex()}"
    if place.exists() and _is_clean_at(place, rev):
        return place
    try:
        git.git(home, "init", "-q", draft.name)
        git.git(draft, "fetch", "-q", "--depth=1", "--", source, rev)
        git.git(draft, "checkout", "-q", "FETCH_HEAD")
        if not (place.exists() and _is_clean_at(place, git.ask(draft, "rev-parse", "HEAD") or "")):
            shutil.rmtree(place, ignore_errors=True)
            draft.replace(place)
    except (git.GitError, OSError) as error:
        said = re.sub(r"//[^/@\s]+@", "//", str(error).replace(source, "its repo"))
        raise DataError(
            "missing-corpus",
            f'the corpus "{name}" cannot be fetched at {rev}',
            details=said.splitlines()[:1],
            remedy="Check `git` and `rev`: a branch, a tag or the full id of a commit.",
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return place


def _is_clean_at(clone: Path, commit: str) -> bool:
    head = git.ask(clone, "rev-parse", "HEAD")
    return head == commit and not git.ask(clone, "status", "--porcelain", "-uno")


def digest_corpus(place: Path) -> str:
    return digest([[f.relative_to(place).as_posix(), digest_file(f)] for f in _files(place)])


def check_documents(
    places: Mapping[str, Path], cases: Sequence[Case], relevant: Callable[[Case], Sequence[str]]
) -> None:
    """Refuse gold that names a document under `NAME/` which that corpus does not hold."""
    lost = {
        case.id: gone
        for case in cases
        if (gone := [document for document in relevant(case) if _is_gone(document, places)])
    }
    if lost:
        documents = sorted({document for gone in lost.values() for document in gone})
        raise DataError(
            "missing-corpus",
            f"{len(lost)} of {counted(len(cases), 'case')} need documents that the corpus lacks",
            details=[
                f"{counted(len(documents), 'document')}: {listed(documents)}",
                f"Cases: {listed(lost)}",
                _WHY,
            ],
            remedy="Restore the documents, or correct the gold if they were renamed.",
        )


def _is_gone(document: str, places: Mapping[str, Path]) -> bool:
    name, slash, rest = document.replace("\\", "/").removeprefix("./").partition("/")
    if not slash or name not in places:
        return False
    paths = (places[name] / part for part in (rest, rest.partition("#")[0]))
    return not any(map(os.path.exists, paths))
