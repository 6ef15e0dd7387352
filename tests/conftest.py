import os

import pytest
from hypothesis import HealthCheck, settings

from support.sandbox import SHARED, Sandbox

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

OUTSIDE = ("CI_", "GITHUB_", "GITLAB_", "GIT_", "GH_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_")
OUTSIDE += ("AWS_", "AZURE_", "BEDROCK_", "GEMINI_", "GOOGLE_", "VERTEX_")
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "FLOORLINE_DEBUG": "1"}
QUIET |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@pytest.fixture(autouse=True, scope="session")
def plain_environment():
    """Tests see the same environment on a laptop and in CI, with no key in it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name in ("CI", "VIRTUAL_ENV", "CONDA_PREFIX") or name.startswith(OUTSIDE):
                patch.delenv(name)
        for name, value in (GIT | QUIET).items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path / "project")


@pytest.fixture(scope="session")
def data():
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared/data is not beside this checkout")
    return SHARED / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """`.ci/run` provides all that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("FLOORLINE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped where nothing may be: {report.longrepr}"
    return report
