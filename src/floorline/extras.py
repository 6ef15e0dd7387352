"""How to get an optional extra. floorline is on no index, so the line names the packages."""

import re
import sys
from pathlib import Path


def how_to_install(extra: str) -> str:
    """A remedy that ends in a command, for the tool that made floorline's environment."""
    from importlib import metadata

    try:
        declared = metadata.requires("floorline") or []
    except metadata.PackageNotFoundError:
        declared = []
    marker = re.compile(rf"(.+?)\s*; extra == ['\"]{extra}['\"]")
    packages = " ".join(f'"{found[1]}"' for found in map(marker.fullmatch, declared) if found)
    if not packages:
        return f'Install floorline[{extra}]. In its checkout: pip install ".[{extra}]"'
    return f"Add the extra floorline[{extra}] to floorline's environment: {_installer()} {packages}"


def _installer() -> str:
    from importlib import metadata, util

    home = Path(sys.prefix)
    if (home / "pipx_metadata.json").is_file():
        return "pipx inject floorline"
    if (home / "uv-receipt.toml").is_file():
        return 'uv pip install --python "$(uv tool dir)/floorline"'
    installer = metadata.distribution("floorline").read_text("INSTALLER") or ""
    if installer.strip() == "uv" and not util.find_spec("pip"):
        return "uv pip install"
    return "pip install"
