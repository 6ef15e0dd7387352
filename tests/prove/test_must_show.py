"""`prove` from the command line, on real gold and on the examples."""

import shutil
from xml.etree import ElementTree

import pytest

import floorline
from support.proofs import snapshot, suite
from support.sandbox import REPO

EXAMPLES = sorted(path.parent.name for path in REPO.glob("examples/*/floorline.toml"))


def test_the_real_review_verdicts_are_proven(box, data):
    shutil.copytree(data / "review-verdicts/expected", box / "gold")
    config = '[suites.s]\ncases = "gold"\ngrader = "verdict"\ntarget = { command = "no-such" }\n'
    box.write("floorline.toml", config)
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\npass_rate = 0.8\n")
    assert box.json("prove").expect(0).codes == ["no-input"]
    box.edit("floorline.toml", "grader", 'fields = { input = "fixture" }\ngrader')
    proof = box.json("prove", "--strict").expect(0).json["proofs"]["s"]
    assert [(limit["cases"], limit["can_break"]) for limit in proof["limits"]] == [(53, 10)]


def test_a_floor_of_zero_is_named(box):
    result = suite(box, "abc" * 4, "accuracy = 0.9\nmacro_f1 = 0").json("prove").expect(1)
    assert result.codes == ["limit-cannot-fail"]
    assert result.finding("limit-cannot-fail")["metric"] == "macro_f1"


def test_a_grader_that_always_passes(box):
    box.write("mine.py", "def grade(output, expected):\n    return True\n")
    result = suite(box, "abc", "score = 0.9", '"mine:grade"').json("prove").expect(1)
    assert {"grader-cannot-fail", "limit-cannot-fail", "lazy-system-passes"} <= set(result.codes)


def test_a_set_that_is_nearly_one_label(box):
    suite(box, ["ok"] * 95 + ["fraud"] * 5, "accuracy = 0.9")
    assert 'always answers "ok"' in box.cli("prove").expect(1).out
    box.edit("evals/floors.toml", "0.9", '0.9\n"recall[fraud]" = 0.6')
    box.cli("prove").expect(0)


def test_the_target_is_not_run_and_nothing_is_written(box):
    suite(
        box, "abc", "accuracy = 0.9", keys='target = { command = "touch ran" }\nsetup = "touch up"'
    )
    box.commit()
    before = snapshot(box.root)
    first = box.json("prove").expect(0)
    assert snapshot(box.root) == before
    assert first.out == box.json("prove").out and str(box.root.parent) not in first.out


def test_every_format_shows_the_proof(box):
    from floorline.cli.output import render

    report = floorline.prove(config=suite(box, ["<b>"] * 19 + ["x"], "accuracy = 0.9").root)
    for format in ("markdown", "html"):
        page = render(report, format)
        assert "commonest answer" in page and "can break" in page and '"<b>"' not in page
    assert ElementTree.fromstring(render(report, "junit")).findall(".//failure")


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_is_proven(name):
    project = floorline.prove(config=REPO / "examples" / name)
    project.raise_for_verdict()
    probes = {probe.name: probe for proof in project.proofs.values() for probe in proof.probes}
    assert probes["every limit"].holds
    if name == "regulation":
        assert "category=exemption" in probes["rehearsal evals/no-exemption.patch"].outcome
    if name == "agent":
        assert probes["untouched repo"].holds and "unseen" in project.skipped
