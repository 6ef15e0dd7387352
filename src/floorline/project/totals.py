"""A suite with no cases. Each of its runs is one file of totals, which is graded as one case."""

from collections.abc import Sequence
from pathlib import Path

from floorline.digests import digest
from floorline.errors import DataError
from floorline.files import shown
from floorline.formats.jsons import parse_json
from floorline.formats.text import read_text
from floorline.formats.totals import SUFFIXES, numbers_in
from floorline.model.cases import Case, GoldSet, Origin, Record, Run
from floorline.project.columns import Layout

CASE = "run"


def whole_run(path: Path, layout: Layout) -> GoldSet:
    """`path` is the config, where a suite names no cases, or else a run's file."""
    inline = None if path.suffix == ".toml" else load_totals(path, layout)
    files: dict[str, Sequence[str]] = {shown(path, layout.root): [CASE]}
    return GoldSet([Case(CASE)], inline=inline, order=[CASE], files=files)


def load_totals(path: Path, layout: Layout) -> Run:
    """Two files are two runs even if they are alike: a few rounded numbers often tie."""
    file, remedy = shown(path, layout.root), 'Give a file such as {"accuracy": 0.91, "loss": 0.2}.'
    if path.is_dir():
        raise DataError("no-scores", "is a folder, not one run's file", file=file, remedy=remedy)
    text = read_text(path, layout.root, layout.encoding)
    if path.suffix.lower() in (".yaml", ".yml"):
        from floorline.formats.yamls import parse_yaml

        document = parse_yaml(text, file).value
    else:
        document = parse_json(text, file)
    try:
        numbers = numbers_in(document)
    except ValueError as error:
        raise DataError("no-scores", str(error), file=file, remedy="Rename one.") from None
    if not numbers:
        raise DataError("no-scores", "is not an object with numbers", file=file, remedy=remedy)
    origin = Origin(id=digest([shown(path.resolve(), layout.root.resolve()), text]))
    return Run({CASE: [Record(numbers)]}, "file", origin)


def run_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the JSON and YAML files in it, at any depth."""
    return [file for path in paths for file in _files_in(path) or [path]]


def _files_in(folder: Path) -> list[Path]:
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
