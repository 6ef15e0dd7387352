"""Any coding agent or script, at work in a scratch copy."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from floorline.errors import listed
from floorline.project import git
from floorline.runs import process
from floorline.runs.checkout import ScratchCopy
from floorline.runs.job import Job
from floorline.runs.process import fill
from floorline.runs.secrets import Redactor
from floorline.tools.optimize.copies import SearchCopies
from floorline.tools.optimize.edits import File, Files, Listing, listing
from floorline.tools.optimize.proposers.base import Feedback, Refused, Task

LARGEST = 16 << 20


@dataclass(frozen=True)
class CommandProposer:
    command: str | list[str]
    timeout: float
    copies: SearchCopies
    job: Job

    def __call__(self, task: Task) -> Files:
        with self.copies.for_proposer(task.edits) as copy:
            before = listing(copy.path)
            failure = self._run(copy, task.feedback)
            self.copies.check_untouched()
            if failure:
                raise Refused("proposer-failed", f"the proposer {failure}")
            return self._changes(copy.path, before, listing(copy.path))

    def _run(self, copy: ScratchCopy, feedback: Feedback) -> str | None:
        redactor, log = Redactor(self.job), self.job.options.log
        file, folder = copy.path.with_name(f"{copy.path.name}.feedback.json"), copy.root
        file.write_bytes(msgspec.json.format(msgspec.json.encode(feedback)))
        env = git.clean_environment() | copy.search_paths()
        env.pop("OLDPWD", None)
        env |= {
            "FLOORLINE_FEEDBACK": str(file),
            "FLOORLINE_EDIT": "\n".join(feedback.edit),
            "FLOORLINE_ROUND": str(feedback.round),
            "GIT_CEILING_DIRECTORIES": str(copy.path.parent),
            "PWD": str(folder),
            "PYTHONDONTWRITEBYTECODE": "1",
            "UV_NO_SYNC": "1",
        }
        done = process.run(
            fill(self.command, {"feedback": str(file)}),
            cwd=folder,
            env=env,
            stdin=_brief(feedback, file).encode(errors="replace"),
            timeout=self.timeout,
            log=log and (lambda line: log(redactor.text(line))),
            capture=False,
        )
        failure = done.failure()
        return failure and redactor.text(failure).replace(f"{copy.path.parent}{os.sep}", "")

    def _changes(self, copy: Path, before: Listing, after: Listing) -> Files:
        scope = self.copies.scope
        names = sorted(name for name in before | after if before.get(name) != after.get(name))
        litter = self._tool_files([name for name in names if name not in before])
        names = [name for name in names if name not in litter]
        odd = [name for name in names if not _is_plain(copy, name, before, after)]
        changes = {
            name: File.at(copy / name) if name in after else None
            for name in names
            if name not in odd and scope.allows(name)
        }
        for found, problem in (
            ([name for name in names if not scope.allows(name)], "which --edit does not name"),
            (odd, f"which is not a plain file of at most {LARGEST >> 20} MiB"),
        ):
            if found:
                paths = listed(ascii(scope.shown(name))[1:-1] for name in found)
                raise Refused("out-of-bounds", f"it changed {paths}, {problem}", changes)
        return changes

    def _tool_files(self, new: Sequence[str]) -> set[str]:
        """The caches and logs of the proposer's tools. They are not taken out of its copy."""
        scope = self.copies.scope
        caches = tuple(name.removesuffix("CACHEDIR.TAG") for name in new if "/CACHEDIR.TAG" in name)
        litter = git.ignored(scope.top, list(new)) | {n for n in new if n.startswith(caches)}
        return {name for name in litter if not scope.is_gold(scope.top / name)}


def _is_plain(copy: Path, name: str, before: Listing, after: Listing) -> bool:
    modes = [side[name][0] for side in (before, after) if name in side]
    if not name.isprintable() or not all(map(stat.S_ISREG, modes)):
        return False
    return name not in after or (copy / name).stat().st_size <= LARGEST


def _brief(feedback: Feedback, file: Path) -> str:
    return (
        f"# Round {feedback.round} of {feedback.rounds}\n\n{feedback.goal()}\n\n"
        f"Edit only {', '.join(feedback.edit)}, in the current folder. A change to any other file "
        "discards your work. Do not run the suite: its cases are not in this copy.\n\n"
        f"Every failing case and earlier attempt is in this JSON file: {file}\n\n"
        f"{feedback.evidence()}\n"
    )
