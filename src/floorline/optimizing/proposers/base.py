"""What a proposer is given, and what it gives back."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from floorline.model.search import Fate
from floorline.optimizing.edits import Files
from floorline.optimizing.feedback import Example, Feedback


class Refused(Exception):
    """The round gives nothing to run."""

    def __init__(self, fate: Fate, reason: str, changes: Files | None = None) -> None:
        super().__init__(reason)
        self.fate = fate
        self.changes = changes or {}


@dataclass(frozen=True)
class Task:
    """`edits` turn the original into the best version so far, whose editable files are `files`.

    `attempt` runs changes to those on some of the feedback `cases`, and may raise Unfit.
    """

    feedback: Feedback
    edits: Files
    files: Files
    cases: list[str]
    attempt: Callable[[Files, Collection[str]], list[Example]]


Proposer = Callable[[Task], Files]
"""Gives its changes to the task's files. Raises Refused."""
