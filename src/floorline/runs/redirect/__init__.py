"""Put on PYTHONPATH beside a scratch copy, so that every Python there loads sitecustomize."""

import os
from pathlib import Path


def variables(checkout: Path, copy: Path, python_path: str | None) -> dict[str, str]:
    """The environment that leads imports from the checkout into its copy."""
    hook = str(Path(__file__).resolve().parent)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [hook, python_path])),
        "FLOORLINE_CHECKOUT": str(checkout),
        "FLOORLINE_COPY": str(copy),
        "UV_NO_SYNC": "1",  # or `uv run` would install the copy into the shared environment
    }
