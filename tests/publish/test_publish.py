import json
import shutil
from xml.etree import ElementTree

import pytest

import floorline
from support.sandbox import Sandbox

METRICS = "evals/metrics.json"
CONFIG = """
    [suites.tickets]
    cases = "cases.jsonl"
    target = { python = "router:route" }
    grader = "label"
    metrics = ["accuracy"]
    slices = ["channel"]
"""
ROUTER = """
    import os

    def route(text):
        return "no" if int(text) < int(os.environ["WRONG"]) else "yes"
"""


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Three runs of 40 cases, with 2, 4 and 9 wrong."""
    box = Sandbox(tmp_path_factory.mktemp("published"))
    box.write("floorline.toml", CONFIG)
    box.write("router.py", ROUTER)
    rows = [{"id": n, "input": str(n), "expected": "yes", "channel": "<a&b>"} for n in range(40)]
    box.write("cases.jsonl", rows)
    for wrong in (2, 4, 9):
        box.cli("run", "--save", f"runs/{wrong}.jsonl", env={"WRONG": str(wrong)}).expect(0)
    box.cli("calibrate", *(f"--from=runs/{wrong}.jsonl" for wrong in (2, 4, 9))).expect(0)
    return box.root  # with no WRONG the target would crash: publish must not run it


@pytest.fixture
def project(box, calibrated, monkeypatch):
    shutil.copytree(calibrated, box.root, dirs_exist_ok=True)
    monkeypatch.chdir(box.root)
    return box


def test_the_mean_is_published_and_can_be_quoted(project):
    project.cli("publish", "--check").expect(3)
    project.cli("publish").expect(0)
    suite = json.loads(project.read(METRICS))["suites"]["tickets"]
    figure = suite["metrics"]["overall"]["accuracy"]
    assert (figure["value"], figure["n"], suite["runs"]) == (pytest.approx(0.875), 40, 3)
    assert figure["low"] < 0.875 < figure["high"]
    assert f"floor = {figure['floor']}" in project.read("evals/floors.toml")
    assert suite["fingerprint"].keys() == {"target", "grader"}
    project.write("docs/a.md", "Is <!-- floorline tickets:accuracy -->87.5%<!-- /floorline -->.")
    project.cli("claims", "a.md", cwd="docs").expect(0)


def test_the_same_baseline_gives_the_same_bytes(project, calibrated, tmp_path):
    floorline.publish()
    other = shutil.copytree(calibrated, tmp_path / "else where")
    assert floorline.publish(config=other).wrote == [METRICS]
    assert (other / METRICS).read_text() == project.read(METRICS)


def test_check(project):
    floorline.publish()
    document = json.loads(project.read(METRICS))
    project.write(METRICS, json.dumps(document, indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    assert floorline.publish(check=True).verdict == "pass"
    document["suites"]["tickets"]["metrics"]["overall"]["accuracy"]["value"] = 0.95
    for text, said in [
        (json.dumps(document), "accuracy.value is 0.95"),
        (json.dumps(document | {"suites": {}}), "suites.tickets is missing"),
        ("<<<<<<< HEAD\n" + json.dumps(document), "not JSON"),
    ]:
        project.write(METRICS, text)
        report = floorline.publish(check=True)
        assert (report.exit_code, project.read(METRICS)) == (1, text)
        assert said in report.findings[0].details[0]
    assert floorline.publish().exit_code == floorline.publish(check=True).exit_code == 0


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("router.py", '"no"', '"nope"'),
        ("cases.jsonl", '"input": "7"', '"input": "77"'),
        ("cases.jsonl", '"0", "expected": "yes"', '"0", "expected": "no"'),
        ("evals/baselines/tickets.jsonl", '"no"', '"yes"'),
        ("evals/baselines/tickets.provenance.json", '"suite"', '"suit"'),
    ],
)
def test_a_stale_baseline_is_refused(project, file, old, new):
    floorline.publish()
    before = project.read(METRICS)
    project.edit(file, old, new)
    for check in (False, True):
        report = floorline.publish(check=check)
        assert (report.exit_code, report.wrote) == (3, [])
    assert project.read(METRICS) == before


def test_a_waiver_gets_a_baseline_past_the_gate_but_not_published(project):
    project.edit("floorline.toml", "metrics =", 'lane = "live"\nmetrics =')
    base = project.commit()
    project.edit("router.py", '"no"', '"nope"')
    floorline.waive(reason="a typo", base=base).raise_for_verdict()
    assert floorline.gate().verdict == "pass"
    report = floorline.publish()
    assert (report.exit_code, report.findings[0].code) == (3, "stale-baseline")
    assert not (project / METRICS).exists()


def test_an_unhealthy_baseline_is_refused(project, monkeypatch):
    project.edit("floorline.toml", "metrics =", "max_unjudged = 1\nmetrics =")
    monkeypatch.setenv("WRONG", "2")
    project.edit("router.py", "int(text) <", "0 / int(text) + int(text) <")
    floorline.record().raise_for_verdict()
    project.edit("floorline.toml", "max_unjudged = 1", "")
    report = floorline.publish()
    assert (report.exit_code, report.findings[0].code) == (3, "unhealthy-run")


def test_a_figure_below_its_floor_is_published_with_a_warning(project):
    project.write("evals/floors.toml", "[suites.tickets.overall]\naccuracy = 0.99\n")
    assert floorline.publish(strict=True).wrote == []
    report = floorline.publish(badges=["b.svg"])
    assert (report.exit_code, report.findings[0].level) == (0, "warning")
    assert "#b3261e" in project.read("b.svg")


def test_a_suite_with_no_baseline(project):
    project.write("floorline.toml", CONFIG + CONFIG.replace("suites.tickets", "suites.later"))
    assert list(floorline.publish().skipped) == ["later"]
    shutil.rmtree(project / "evals/baselines")
    assert floorline.publish().findings[0].code == "stale-baseline"
    shutil.rmtree(project / "evals")
    assert floorline.publish().findings[0].code == "nothing-to-publish"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('{"accuracy": 0.9}', "would-overwrite"),
        ('{"format": 2, "generator": "floorline publish"}', "newer-format"),
    ],
)
def test_a_file_that_is_not_ours_to_replace(project, text, code):
    project.write(METRICS, text)
    assert floorline.publish().findings[0].code == code
    assert project.read(METRICS) == text


def test_badges(project):
    asked = ["tickets:channel=<a&b>:accuracy=docs/slice.svg"]
    assert floorline.publish(badges=asked).wrote == [METRICS, "docs/slice.svg"]
    texts = ElementTree.parse(project / "docs/slice.svg").findall(".//{*}text")
    assert [text.text for text in texts] == ["tickets channel=<a&b> accuracy", "0.875"]
    assert floorline.publish(check=True, badges=asked).exit_code == 0
    project.edit("docs/slice.svg", "0.875", "0.975")
    assert floorline.publish(check=True, badges=asked).exit_code == 1
    project.write("logo.svg", "<svg/>")
    assert floorline.publish(badges=["logo.svg"]).findings[0].code == "would-overwrite"
    for bad in ("tickets:acuracy=a.svg", "a.png"):
        with pytest.raises(floorline.UsageError):
            floorline.publish(badges=[bad])
