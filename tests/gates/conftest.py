import pytest

from support.changes import watched
from support.projects import calibrated, copy_of


@pytest.fixture(scope="session")
def offline_template(tmp_path_factory, plain_environment):
    return calibrated(tmp_path_factory.mktemp("offline") / "project")


@pytest.fixture(scope="session")
def live_template(tmp_path_factory, plain_environment):
    return calibrated(tmp_path_factory.mktemp("live") / "project", 'lane = "live"\n', live=True)


@pytest.fixture(scope="session")
def watched_template(tmp_path_factory, plain_environment):
    return watched(tmp_path_factory.mktemp("watched") / "project")


@pytest.fixture
def branch(watched_template, tmp_path):
    return copy_of(watched_template, tmp_path / "project")


@pytest.fixture
def repo(offline_template, tmp_path):
    """The router, calibrated and committed on main."""
    return copy_of(offline_template, tmp_path / "project")


@pytest.fixture
def live_repo(live_template, tmp_path):
    return copy_of(live_template, tmp_path / "live")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Gives how often the router was called since the last time it was asked."""
    log = tmp_path / "calls.log"
    monkeypatch.setenv("CALLS", str(log))

    def taken():
        count = len(log.read_text().split()) if log.exists() else 0
        log.unlink(missing_ok=True)
        return count

    return taken
