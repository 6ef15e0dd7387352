import json

import pytest

import floorline
from floorline.errors import UsageError
from support.provider import verdicts

CONFIG = """
[suites.answers]
cases = "answers.jsonl"
validated_by = "judge-check"
grader = { name = "judge", model = "openai:j", criteria = "It is polite." }

[suites.judge-check]
cases = "labelled.jsonl"
grader = { name = "judge", agreement = true, criteria = "It is polite.", model = "openai:j" }
"""
FLOORS = """
format = 1
[suites.answers.overall]
pass_rate = 0.9
[suites.judge-check.overall]
kappa = 0.6
"""


def labelled(passing, failing):
    rows = [("Thanks.", "yes")] * passing + [("Go away.", "no")] * failing
    return [{"id": n, "input": n, "output": o, "expected": e} for n, (o, e) in enumerate(rows)]


@pytest.fixture
def project(box, server, monkeypatch):
    monkeypatch.chdir(box.root)
    server.reply = lambda call: verdicts("Thanks" in call.fenced("answer"))
    box.write("floorline.toml", CONFIG)
    box.write("evals/floors.toml", FLOORS)
    box.write("answers.jsonl", [{"id": 1, "input": "hi", "output": "Thanks!"}])
    box.write("labelled.jsonl", labelled(3, 3))
    return box


def objection():
    """Why `answers`, gated alone and offline, cannot be judged."""
    report = floorline.gate("answers")
    found = [finding for finding in report.findings if finding.code == "judge-not-validated"]
    assert (report.exit_code, len(found)) == (3, 1), report.findings
    assert report.suites["answers"].verdict == "cannot_judge"
    return found[0].message


def test_a_judge_that_agrees_with_the_labels_is_trusted(project, monkeypatch):
    project.edit("floorline.toml", "agreement = true, ", "")  # `validated_by` implies it
    floorline.record(live=True)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert floorline.gate("answers").exit_code == floorline.gate().exit_code == 0


@pytest.mark.parametrize("verdict", [True, False])
def test_a_judge_that_always_says_the_same_gives_no_verdict(project, server, verdict):
    server.reply = lambda _: verdicts(verdict)
    floorline.record(live=True)
    assert "kappa of 0.000, below its floor of 0.6" in objection()


def test_agreement_with_no_failing_example_validates_nothing(project):
    project.write("labelled.jsonl", labelled(6, 0))
    floorline.record(live=True)
    assert "has no kappa" in objection()


def test_a_stale_validation_is_none(project):
    floorline.record(live=True)
    project.edit("floorline.toml", "polite", "courteous")
    floorline.record("answers", live=True)
    assert "stale-baseline" in objection()


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("floorline.toml", '"openai:j" }', '"openai:big" }', "differs in model"),
        ("floorline.toml", 'polite.", model', 'kind.", model', "differs in criteria"),
        ("floorline.toml", "agreement", "params = { seed = 1 }, agreement", "differs in params"),
        ("floorline.toml", "agreement = true", "agreement = false", "does not measure a judge"),
        ("floorline.toml", '"labelled.jsonl"', '"labelled.jsonl"\ngate = false', "gate = false"),
        ("labelled.jsonl", '"input"', '"reference": "r", "input"', "differs in reference"),
        ("evals/floors.toml", "kappa", "accuracy", "no floor above 0 on kappa"),
        ("evals/floors.toml", "0.6", "0.0", "no floor above 0 on kappa"),
    ],
)
def test_the_suite_must_measure_this_judge_by_kappa(project, file, old, new, said):
    project.edit(file, old, new)
    floorline.record(live=True)
    assert said in objection()


def test_an_unknown_suite_is_a_usage_error(project):
    floorline.record(live=True)
    project.edit("floorline.toml", '= "judge-check"', '= "judge-chek"')
    with pytest.raises(UsageError, match="judge-chek"):
        floorline.gate("answers")


def test_two_real_annotators(box, data):
    source = data / "qa-judge-vs-human"
    wanted = json.loads((source / "expected.json").read_text())
    wanted = wanted["annotator1 vs annotator2, blank annotator2 left out"]
    lines = (source / "NQ301_human.tsv").read_text(encoding="utf-8").split("\n")
    keys = [tuple(line.split("\t")[:3]) for line in lines]
    repeat = next(n for n, key in enumerate(keys) if key in keys[:n])
    box.write("human.tsv", "\n".join(lines).encode())
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\nkappa = 0.7")
    box.write(
        "floorline.toml",
        """
        [suites.s]
        cases = "human.tsv"
        grader = "label"
        metrics = ["kappa"]
        max_unjudged = 7
        fields = { id = ["id", "Model answer"], expected = "annotator1", output = "annotator2" }
        """,
    )
    refusal = box.json("gate").expect(3).finding("duplicate-id")
    assert refusal["line"] == repeat + 1
    assert f"line {keys.index(keys[repeat]) + 1}" in refusal["message"]

    box.write("human.tsv", "\n".join(lines[:repeat] + lines[repeat + 1 :]).encode())
    kappa = box.json("gate").expect(0).metric("s", "kappa")
    assert (round(kappa["value"], 3), kappa["n"]) == (round(wanted["kappa"], 3), wanted["n"] - 1)
