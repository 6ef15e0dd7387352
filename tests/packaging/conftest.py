"""The package as a user gets it: one wheel, built from the sdist and installed with no extra."""

import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support.sandbox import REPO, Result


@dataclass
class Environment:
    home: Path

    def path(self, kind):
        places = {"base": self.home, "platbase": self.home}
        return Path(sysconfig.get_path(kind, "venv", places))

    @property
    def python(self):
        return self.path("scripts") / "python"

    def run(self, program, *args, cwd, env=None):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            [self.path("scripts") / program, *map(str, args)],
            cwd=cwd,
            env=clean | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        return Result(done.returncode, done.stdout, done.stderr)


def empty_environment(home):
    venv.create(home, symlinks=os.name != "nt")
    return Environment(home)


def build(target, source, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (built,) = folder.iterdir()
    return built


def needed(requirements, found):
    """The dev environment's copies of these requirements and of theirs, extras left out."""
    for wanted in map(Requirement, requirements or ()):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            package = metadata.distribution(wanted.name)
            if package.name not in found:
                found[package.name] = package
                needed(package.requires, found)
    return found


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    return build("sdist", REPO, tmp_path_factory.mktemp("sdist"))


@pytest.fixture(scope="session")
def wheel(sdist, tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("unpacked")
    with tarfile.open(sdist) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(unpacked)
    return build("wheel", next(unpacked.iterdir()), tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """To need no network, what the wheel requires is linked in, and nothing else."""
    fresh = empty_environment(tmp_path_factory.mktemp("installed"))
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", fresh.python]
    subprocess.run([*pip, "install", "-q", "--no-index", "--no-deps", wheel], check=True)
    site = fresh.path("purelib")
    (own,) = metadata.distributions(path=[str(site)])
    for package in needed(own.requires, {}).values():
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    return fresh


@pytest.fixture
def other_environment(tmp_path):
    return empty_environment(tmp_path / "environment")
