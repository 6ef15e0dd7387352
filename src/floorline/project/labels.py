"""People's labels, in `evals/labels/SUITE.jsonl`.

Lines are only ever added, each with its time, and their order in the file means nothing. So two
branches merge by keeping the lines of both. A suite's arms share one file.
"""

import contextlib
import datetime
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from floorline.digests import digest
from floorline.errors import DataError, newer_format
from floorline.files import append_lines, is_there, reaching, read_or_none, shown, writing
from floorline.formats.text import decode
from floorline.model.cases import Case, Record
from floorline.model.extra import extra_of
from floorline.model.suites import Project, Suite
from floorline.project import git
from floorline.project.locks import in_scratch
from floorline.project.paths import LABEL_MARK, is_foreign, labels_path

FORMAT = 1
_CONFLICT = re.compile(r"([<=>|])\1{6}(?: |$)")


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field=LABEL_MARK):
    """`append` fills these in. `at` is a time in UTC."""

    format: int = 0
    id: str = ""
    at: str = ""
    author: str = ""


class Label(Entry, tag="label", kw_only=True):
    """A person's verdict on the output whose `output_key` is `key`. `output` is how that starts.

    `verdict` and `met` are what the grader with the digest `grader` said of it and of each
    criterion, kept for when the output is in no baseline any more.
    """

    case: str
    key: str
    good: bool
    criteria: dict[str, bool] = {}
    note: str = ""
    overrules: bool = False
    output: str = ""
    grader: str = ""
    verdict: bool | None = None
    met: dict[str, bool] = {}


class Gold(Entry, tag="gold", kw_only=True):
    """Gold that a person gave to a case with none. `key` is the case's `input_key`."""

    case: str
    key: str
    gold: Any


class Logged(Entry, tag="logged", kw_only=True):
    """Where `cases add` found a case, and what was answered there."""

    case: str
    key: str
    source: str
    output: Any = None
    steps: list[Any] = []


class Undo(Entry, tag="undo", kw_only=True):
    undoes: str


Keyed = TypeVar("Keyed", Label, Gold, Logged)
_decode = msgspec.json.Decoder(Label | Gold | Logged | Undo).decode


def input_key(case: Case) -> str:
    """Keys start with a letter and a dash, so that no spreadsheet takes one for a number."""
    return f"i-{digest([case.id, case.input])}"


def output_key(case: Case, record: Record) -> str:
    return f"o-{digest([case.id, case.input, shown_digest(record)])}"


def shown_digest(record: Record) -> str:
    """Covers all that a person is shown of an attempt, as it was before anything was hidden."""
    extra = extra_of(record)
    if concealed := extra.get("concealed"):
        return concealed["shown"]
    return f"s{digest([record.output, extra.get('steps'), extra.get('diff')])}"


@dataclass(frozen=True)
class Labels:
    """Of the entries with one key, the latest that was not undone is used."""

    entries: Sequence[Entry] = ()

    @cached_property
    def verdicts(self) -> dict[str, Label]:
        return self._standing(Label)

    @cached_property
    def golds(self) -> dict[str, Gold]:
        return self._standing(Gold)

    @cached_property
    def logged(self) -> dict[str, Logged]:
        return self._standing(Logged)

    @cached_property
    def overruling(self) -> dict[str, Label]:
        return {key: label for key, label in self.verdicts.items() if label.overrules}

    @cached_property
    def ever_overruled(self) -> set[str]:
        """The cases whose grade may differ from a stored one because of a label."""
        return {e.case for e in self.entries if isinstance(e, Label) and e.overrules}

    def give_gold(self, cases: Iterable[Case]) -> None:
        """Fills in the gold that was typed for these cases. Gold in the cases file comes first."""
        ids = {entry.case for entry in self.golds.values()}
        for case in cases if ids else ():
            if case.id in ids and case.expected is None:
                typed = self.golds.get(input_key(case))
                case.expected = typed.gold if typed else None

    def _standing(self, kind: type[Keyed]) -> dict[str, Keyed]:
        undone = {entry.undoes for entry in self.entries if isinstance(entry, Undo)}
        in_time = sorted(self.entries, key=lambda entry: (entry.at, entry.id))
        return {e.key: e for e in in_time if isinstance(e, kind) and e.id not in undone}


def load_labels(project: Project, suite: Suite) -> Labels:
    """Raises DataError for a line that cannot be read: it may be one that fails a case."""
    path = labels_path(project, suite)
    if not is_there(path, project.root) or path.is_dir():
        return Labels()
    with reaching(project.root):
        return parse_labels(path.read_bytes(), shown(path, project.root))


def parse_labels(content: bytes | None, file: str) -> Labels:
    """A file of the user's own that has this name contains no labels.

    Of a merge conflict that was left unresolved, both sides count.
    """
    if not content or is_foreign(content):
        return Labels()
    lines = enumerate(decode(content, file=file).text.split("\n"), 1)
    kept = ((n, line) for n, line in lines if line.strip() and not _CONFLICT.match(line))
    return Labels([_entry(line, file, number) for number, line in kept])


class _Versioned(msgspec.Struct):
    format: int


def _entry(line: str, file: str, number: int) -> Entry:
    try:
        if (found := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
            raise newer_format(file, found, FORMAT)
        entry: Entry = _decode(line)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise DataError(
            "bad-labels",
            f"is not a valid label ({error})",
            file=file,
            line=number,
            remedy="Restore the line from git, or delete it and label that output again.",
        ) from None
    return entry


def check_writable(project: Project, suite: Suite) -> None:
    path = labels_path(project, suite)
    if is_foreign(read_or_none(path) or b""):
        raise DataError(
            "bad-labels",
            "is a file of your own, and floorline keeps this suite's labels under that name",
            file=shown(path, project.root),
            remedy="Give your file another name.",
        )


def append(project: Project, suite: Suite, entries: Sequence[Entry], known: Labels) -> list[Entry]:
    """The entries as they now are on disk: all of them, or after an error none.

    They are dated after all that are `known`, so they take effect even if another person's clock
    was fast.
    """
    path, author = labels_path(project, suite), _author(project.root)
    start = _after(max((entry.at for entry in known.entries), default=""))
    stamped = [
        msgspec.structs.replace(
            entry,
            format=FORMAT,
            id=os.urandom(6).hex(),
            at=(start + datetime.timedelta(microseconds=n)).isoformat(timespec="microseconds"),
            author=author,
        )
        for n, entry in enumerate(entries)
    ]
    with (
        in_scratch(project.root, "labels.lock", None) or contextlib.nullcontext(),
        writing(path, project.root),
    ):
        check_writable(project, suite)
        append_lines(path, msgspec.json.Encoder(enc_hook=repr).encode_lines(stamped))
        _merge_by_union(path)
    return stamped


def _after(latest: str) -> datetime.datetime:
    now = datetime.datetime.now(datetime.UTC)
    try:
        then = datetime.datetime.fromisoformat(latest).astimezone(datetime.UTC)
        return max(now, then + datetime.timedelta(microseconds=1))
    except (ValueError, OverflowError):
        return now


def _author(root: Path) -> str:
    return os.environ.get("GIT_AUTHOR_NAME") or git.ask(root, "config", "user.name") or ""


def _merge_by_union(path: Path) -> None:
    attributes, rule = path.with_name(".gitattributes"), f'"/{path.name}" merge=union'.encode()
    if rule not in (read_or_none(attributes) or b"").splitlines():
        append_lines(attributes, rule + b"\n")
