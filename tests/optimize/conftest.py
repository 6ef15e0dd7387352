import shutil

import pytest

from support.sandbox import Sandbox
from support.searches import calibrate, write_project


@pytest.fixture(scope="session")
def _calibrated(tmp_path_factory):
    return calibrate(write_project(Sandbox(tmp_path_factory.mktemp("words")))).root


@pytest.fixture
def words(box, _calibrated):
    """A committed, calibrated project whose prompt knows two words of six."""
    shutil.copytree(_calibrated, box.root, dirs_exist_ok=True)
    return box


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Gives every input that the target has been asked since."""
    log = tmp_path / "calls.log"
    log.touch()
    monkeypatch.setenv("CALL_LOG", str(log))
    return lambda: log.read_text().splitlines()
