"""Applying a patch to the scratch copy."""

from dataclasses import dataclass
from pathlib import Path

from floorline.errors import DataError
from floorline.project.files import read_or_none, shown
from floorline.project.floors_file import floors_path
from floorline.project.readers.text import read_bytes
from floorline.proving.stage import Stage
from floorline.running import processes

_SECONDS = 120


@dataclass(frozen=True)
class Patch:
    """A unified diff. `name` is how reports speak of it."""

    name: str
    content: bytes

    @classmethod
    def read(cls, path: Path, root: Path) -> "Patch":
        """PowerShell saves a diff as UTF-16, and editors drop the last line end."""
        content = read_bytes(path, root).removeprefix(b"\xef\xbb\xbf")
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            content = content.decode("utf-16", "replace").encode()
        name = shown(path, root)
        return cls(path.name if name.startswith("..") else name, content)

    def apply(self, stage: Stage) -> None:
        """Its paths may start at the project or at the checkout's top, with or without `a/`."""
        floors = stage.at(floors_path(stage.project))
        before, refusals = read_or_none(floors), []
        whole = self.content.removesuffix(b"\n") + b"\n"
        for content in dict.fromkeys([whole, whole.replace(b"\r\n", b"\n")]):
            for folder in dict.fromkeys([stage.root, stage.at(stage.checkout)]):
                for strip in ("-p1", "-p0"):
                    done = _git_apply(stage, folder, strip, content)
                    if done.code == 0 and not done.stopped:
                        return self._refuse_moved_floors(before != read_or_none(floors))
                    refusals.append(
                        done.failure() if done.stopped else done.stderr.decode(errors="replace")
                    )
        said = next((r for r in refusals if r and "No such file" not in r), refusals[0]) or ""
        raise DataError(
            "bad-patch",
            "the patch does not apply, so it proves nothing",
            file=self.name,
            details=stage.unrooted(said).splitlines()[:3],
            remedy="Make the fault again in today's code, save it with `git diff`, and undo it.",
        )

    def _refuse_moved_floors(self, were_moved: bool) -> None:
        if were_moved:
            raise DataError(
                "bad-patch",
                "the patch changes the floors, so it proves nothing about them",
                file=self.name,
                remedy="Have it break the system, and leave floors.toml as it is.",
            )


def _git_apply(stage: Stage, folder: Path, strip: str, content: bytes) -> processes.Finished:
    """Outside any repo, since inside one git passes over the paths of other folders in silence."""
    return processes.run(
        ["git", "apply", strip, "--ignore-whitespace", "--whitespace=nowarn", "--unidiff-zero"],
        cwd=folder,
        env=stage.environment(()) | {"GIT_DIR": str(stage.holder / "no-repo"), "LC_ALL": "C"},
        stdin=content,
        timeout=_SECONDS,
    )
