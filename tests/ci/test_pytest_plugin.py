import os
import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

from support.github import bash
from support.reports import HOSTILE, assert_safe_in_a_log
from support.router import break_router, calibrated_router
from support.sandbox import REPO, Result, Sandbox

HEALTH, ACCURACY, REST = "health", "accuracy in overall", "other checks"
COUNTING = 'open("runs.log", "a").write("x")\nTEAMS ='


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("calibrated"))
    calibrated_router(box)
    box.commit("Calibrate")
    return box


@pytest.fixture
def repo(calibrated, tmp_path):
    return Sandbox(shutil.copytree(calibrated.root, tmp_path / "repo"))


def run_pytest(box, *arguments):
    """Only the plugin under test is loaded, by the name of its entry point."""
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "floorline", "--junitxml=out.xml", *arguments],
        cwd=box.root,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def states(box):
    cases = ElementTree.parse(box / "out.xml").iter("testcase")
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def test_each_floor_and_health_is_a_test_and_a_regression_has_the_gates_words(repo):
    run_pytest(repo, "--floorline").expect(0)
    assert states(repo).items() >= dict.fromkeys([HEALTH, ACCURACY, REST], "passed").items()
    break_router(repo, answer=HOSTILE)
    result = run_pytest(repo, "--floorline").expect(1)
    assert (states(repo)[HEALTH], states(repo)[ACCURACY]) == ("passed", "failure")
    assert "error[below-floor] tickets: accuracy is 0.667, below the floor" in result.out
    assert '"verdict": "regression"' in repo.read(".floorline/report.json").replace('":"', '": "')
    assert_safe_in_a_log(result.out)


def test_no_floor_of_an_unhealthy_run_passes(repo):
    repo.edit("router.py", "    return", "    assert text != 'my parcel 1'\n    return")
    assert "error[unhealthy-run]" in run_pytest(repo, "--floorline").expect(1).out
    assert (states(repo)[HEALTH], states(repo)[ACCURACY]) == ("failure", "failure")


def test_a_removed_floor_fails_although_it_is_no_longer_a_test(repo):
    repo.write("evals/floors.toml", "[suites.tickets.overall]\naccuracy = 1.0\n")
    result = run_pytest(repo, "--floorline", "--floorline-base=HEAD").expect(1)
    assert states(repo) == {HEALTH: "passed", ACCURACY: "passed", REST: "failure"}
    assert "error[gate-weakened]" in result.out


def test_listing_runs_nothing_and_xdist_runs_the_system_once(repo):
    repo.edit("router.py", "TEAMS =", COUNTING)
    listed = run_pytest(repo, "--floorline", "--collect-only", "-q", "-k", "accuracy").expect(0)
    assert listed.out.startswith(f"floorline.toml::tickets::{ACCURACY}\n\n")
    assert not (repo / "runs.log").exists()
    run_pytest(repo, "--floorline", "-p", "xdist", "-n2").expect(0)
    assert repo.read("runs.log") == "x"


def test_a_gate_that_is_cut_short_fails_every_test(repo):
    repo.write(
        "conftest.py",
        """
        import sys

        def refuse(event, arguments):
            if event == "subprocess.Popen":
                raise RuntimeError("cut short")

        def pytest_runtest_setup():
            sys.addaudithook(refuse)
        """,
    )
    assert "error[no-verdict]" in run_pytest(repo, "--floorline").expect(1).out
    assert set(states(repo).values()) == {"failure"}


def test_no_config_is_a_usage_error_and_an_unknown_suite_fails(repo):
    assert "no-config" in run_pytest(repo, "--floorline", "--floorline-config=none").expect(4).err
    assert '"tickets"' in run_pytest(repo, "--floorline", "--floorline-suite=tikets").expect(1).out


def test_without_the_flag_it_loads_nothing_and_a_hand_written_test_works(repo):
    break_router(repo)
    repo.write(
        "test_own.py",
        """
        import sys

        def test_light():
            tops = ("floorline", "msgspec", "click", "numpy")
            loaded = {name for name in sys.modules if name.partition(".")[0] in tops}
            assert loaded == {"floorline", "floorline.version", "floorline.pytest_plugin"}

        def test_quality():
            import floorline

            floorline.gate().raise_for_verdict()
        """,
    )
    assert "error[below-floor]" in run_pytest(repo).expect(1).out
    assert states(repo) == {"test_light": "passed", "test_quality": "failure"}


@pytest.mark.skipif(not shutil.which("bash"), reason="the hook is run through bash")
def test_the_pre_commit_hook_catches_a_damaged_baseline_and_runs_no_target(repo):
    [hook] = YAML(typ="safe").load(REPO / ".pre-commit-hooks.yaml")
    scripts = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["scripts"]
    assert hook["entry"].split()[0] in scripts
    repo.edit("router.py", "TEAMS =", COUNTING)
    bash(hook["entry"], repo.root, {}).expect(0)
    repo.write("evals/baselines/tickets.jsonl", "")
    assert "stale-baseline" in bash(hook["entry"], repo.root, {}).expect(3).out
    assert not (repo / "runs.log").exists()
