import json
import shutil

import pytest

import floorline
from support.router import break_router, calibrated_router
from support.sandbox import Sandbox


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("monorepo"))
    calibrated_router(box, "services/a")
    shutil.copytree(box / "services/a", box / "services/b")
    box.write(".gitignore", "vendor\n")
    box.write("vendor/floorline.toml", "[broken")
    box.commit("Calibrate")
    return box


@pytest.fixture
def repo(calibrated, tmp_path):
    return Sandbox(shutil.copytree(calibrated.root, tmp_path / "repo"))


def gated(repo, **options):
    report = floorline.gate_projects(repo.root, base="HEAD", **options)
    return report.exit_code, {f.code for f in report.findings if f.level != "note"}


def test_one_project_that_is_worse_makes_the_one_verdict_red(repo):
    assert gated(repo) == (0, set())
    break_router(repo, "services/b")
    repo.write("services/c/floorline.toml", "[broken")
    repo.cli("gate", "--all-projects", "--out", "../report.html").expect(1)
    report = json.loads(repo.json("report").expect(1).out)
    verdicts = {name: suite["verdict"] for name, suite in report["suites"].items()}
    assert verdicts == {"services/a/tickets": "pass", "services/b/tickets": "regression"}
    errors = [f for f in report["findings"] if f["level"] == "error"]
    assert {f.get("suite") for f in errors} == {"services/b/tickets", None}
    assert errors[-1]["file"] == "services/c/floorline.toml"
    assert gated(repo, skip=["services/b"])[0] == 3


def test_a_project_that_the_base_had_does_not_vanish(repo):
    shutil.rmtree(repo / "services/b")
    assert gated(repo) == (1, {"project-removed"})
    excused = floorline.gate_projects(repo.root, base="HEAD", skip=["services/b/"])
    assert (excused.exit_code, excused.findings[0].code) == (0, "project-removed")
    shutil.rmtree(repo / "services/a")
    assert gated(repo) == (1, {"project-removed"})


def test_a_project_does_not_vanish_by_being_ignored_or_renamed(repo):
    repo.git("rm", "-q", "--cached", "services/b/floorline.toml")
    repo.write(".gitignore", "vendor\nservices/b\n")
    repo.git("mv", "services/a/floorline.toml", "services/a/off.toml")
    report = floorline.gate_projects(repo.root, base="HEAD")
    assert [f.code for f in report.findings] == ["project-removed"] * 2


def test_a_moved_project_is_compared_with_what_it_was(repo):
    repo.git("mv", "services/b", "services/z")
    assert gated(repo) == (0, set())
    assert gated(repo, skip=["services/z"]) == (1, {"project-removed"})
    repo.write("services/z/evals/floors.toml", "[suites.tickets.overall]\naccuracy = 0.1\n")
    assert gated(repo) == (1, {"gate-weakened"})


def test_each_project_is_graded_by_its_own_code(box):
    grader = "def same(output, expected):\n    import lenient\n    return lenient.PASSES\n"
    for folder, passes in (("a", True), ("b", False)):
        box.write(f"{folder}/floorline.toml", '[suites.s]\ncases = "c.csv"\ngrader = "g:same"')
        box.write(f"{folder}/c.csv", "id,expected,output\n1,x,y\n")
        box.write(f"{folder}/g.py", grader)
        box.write(f"{folder}/lenient.py", f"PASSES = {passes}")
        box.write(f"{folder}/evals/floors.toml", "[suites.s.overall]\npass_rate = 1.0\n")
    report = floorline.gate_projects(box.root)
    assert [suite.verdict for suite in report.suites.values()] == ["pass", "regression"]


def test_nothing_judged_is_never_green(repo):
    assert gated(repo, tiers=["acceptance"]) == (3, {"nothing-to-check"})
    assert gated(repo, dry_run=True)[0] == 3
    with pytest.raises(floorline.UsageError, match="left to gate"):
        gated(repo, skip=["*"])
    repo.cli("gate", "tickets", "--all-projects").expect(2)
    repo.cli("gate", "--skip-project", "a").expect(2)
