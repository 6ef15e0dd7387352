"""Put on PYTHONPATH, so that every Python of a run or a scratch copy loads sitecustomize."""

import os
from pathlib import Path


def hooked(python_path: str | None) -> dict[str, str]:
    hook = str(Path(__file__).resolve().parent)
    others = python_path.split(os.pathsep) if python_path else []
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys([hook, *others]))}


def variables(checkout: Path, copy: Path, python_path: str | None) -> dict[str, str]:
    """The environment that leads imports from the checkout into its copy."""
    return hooked(python_path) | {
        "FLOORLINE_CHECKOUT": str(checkout),
        "FLOORLINE_COPY": str(copy),
        "UV_NO_SYNC": "1",  # or `uv run` would install the copy into the shared environment
    }
