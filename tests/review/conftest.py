import pytest

from support.labelling import judged
from support.projects import copy_of
from support.sandbox import Sandbox


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    return judged(Sandbox(tmp_path_factory.mktemp("judged")))


@pytest.fixture
def project(recorded, tmp_path):
    return copy_of(recorded, tmp_path / "project")
