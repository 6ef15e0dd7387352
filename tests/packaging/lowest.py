"""Prints each bounded dependency pinned to its lower bound, for `make test-lowest`."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"

if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    # The clouds' extras need newer SDKs than the SDKs' own extras do.
    extras = project["optional-dependencies"]
    tested = (group for name, group in extras.items() if name not in ("bedrock", "vertex"))
    for group in (project["dependencies"], *tested):
        for requirement in group:
            if ">=" in requirement:
                print(requirement.replace(">=", "=="))
