"""What the runner is asked to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from floorline.graders.base import Grader
from floorline.model.cases import GoldSet
from floorline.model.suites import Project, Suite

Progress = Callable[[str, int, int], None]
"""Told a label, the calls done and the calls in all: first with 0 done, last with all."""
Log = Callable[[str], None]


class RunFlags(TypedDict, total=False):
    """RunOptions as keyword arguments."""

    live: bool
    resume: bool
    release: str | None
    cache: bool
    scheduler: str | None
    keep: bool
    progress: Progress | None
    log: Log | None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of every command that runs a target.

    `log` is given each line that a target or `setup` prints, from any thread. `journals` gathers
    the files that `--resume` would read, until `journal.forget` removes them.
    """

    live: bool = False
    resume: bool = False
    release: str | None = None
    cache: bool = True
    scheduler: str | None = None
    keep: bool = False
    progress: Progress | None = None
    log: Log | None = None
    journals: list[Path] = field(default_factory=list, compare=False)


@dataclass(frozen=True, kw_only=True)
class Job:
    """`env` is added to the target's environment. `fingerprint` digests all that shapes an
    output, bar the case's input. A caller that gives a `journal_folder` answers for the code
    being the same when that journal is resumed."""

    project: Project
    suite: Suite
    grader: Grader
    gold: GoldSet
    env: Mapping[str, str]
    fingerprint: str
    options: RunOptions
    journal_folder: Path | None = None
