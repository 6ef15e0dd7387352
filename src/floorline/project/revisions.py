"""What a golden repo that is given as a git revision holds just now."""

from pathlib import Path

from floorline.model.agents import Revision
from floorline.project import git


def tree_of(revision: Revision, root: Path) -> str | None:
    """The id of its files, which changes when a local branch moves. None for a URL."""
    local = root / revision.git
    if not local.is_dir():
        return None
    path = f"./{revision.path or ''}" if git.top_level(local) else revision.path or ""
    return git.ask(local, "rev-parse", "--verify", "--end-of-options", f"{revision.rev}:{path}")
