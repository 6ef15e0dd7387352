"""examples/rag does what its README says, and `init` proposes such graders."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

import floorline
from support.manual import blocks
from support.projects import append, call, expect
from support.sandbox import REPO

EXAMPLE = REPO / "examples/rag"


@pytest.fixture
def example(box):
    leftovers = shutil.ignore_patterns(".floorline", "__pycache__")
    shutil.copytree(EXAMPLE, box.root, ignore=leftovers, dirs_exist_ok=True)
    return box


def test_it_passes_and_is_proven(example):
    expect(call(example, "gate", strict=True), 0)
    expect(call(example, "prove"), 0)


@pytest.mark.parametrize(
    ("file", "old", "new", "grader"),
    [
        ("rag.py", "sentence = max(", "sentence = min(", "right"),
        ("rag.py", '"contexts": contexts', '"contexts": contexts[1:]', "retrieval"),
        ("chat.py", '"day": day[0]', '"day": "monday"', "tools"),
    ],
)
def test_damage_turns_one_grader_red_and_names_only_its_cases(example, file, old, new, grader):
    assert old in (EXAMPLE / "README.md").read_text(encoding="utf-8")
    example.edit(file, old, new)
    report = expect(call(example, "gate", "chat" if grader == "tools" else "rag"), 1)
    red = [finding for finding in report.findings if finding.level == "error"]
    assert {finding.metric.partition(".")[0] for finding in red} == {grader}
    verdicts = {case.id: case.graders[grader] for case in report.suites[red[0].suite].cases}
    assert red[0].cases and all(verdicts[case].score < 1 for case in red[0].cases)
    if grader == "retrieval":  # also those whose answer was wrong all along
        assert len(red[0].cases) == 17


def test_the_readmes_judge_can_be_added(example, server):
    server.reply = lambda _: json.dumps({"claims": [{"claim": "c", "verdict": True}]})
    [table] = (content for _, info, content in blocks(EXAMPLE / "README.md") if info == "toml")
    append(example, "floorline.toml", table)
    example.edit(
        "floorline.toml", '"retrieval.recall@3"', '"faithful.pass_rate", "retrieval.recall@3"'
    )
    expect(call(example, "calibrate", "rag", live=True, runs=2), 0)
    assert expect(call(example, "gate"), 0).suites["rag"].source == "baseline"
    assert len(server.calls) == 2 * 22


def test_the_typescript_service(example):
    if not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    if tsx := shutil.which("tsx"):
        (example / "node_modules").mkdir()
        (example / "node_modules/tsx").symlink_to(Path(tsx).resolve().parents[1])
    elif subprocess.run(["node", "service.ts"], cwd=example.root, capture_output=True).returncode:
        pytest.skip("neither tsx nor a Node.js that strips types is installed")
    overall = expect(call(example, "run", "service"), 0).suites["service"].metrics["overall"]
    assert overall["retrieval.mrr"].value > 0.7 and overall["right.pass_rate"].value > 0.5


GOLD = {
    "id": 1,
    "question": "When?",
    "ground_truth": "It takes five whole days.",
    "documents": ["d"],
}
MADE = {"answer": "It takes five whole days.", "contexts": [{"id": "d", "text": "Five days."}]}


@pytest.mark.parametrize(
    ("row", "target"),
    [
        (GOLD | MADE, None),
        (GOLD | {"output": MADE}, None),
        (GOLD, "app:ask"),
        (
            {key.replace("documents", "gold_doc_ids"): value for key, value in GOLD.items()},
            "app:ask",
        ),
    ],
)
def test_init_proposes_a_grader_for_each_part(box, monkeypatch, row, target):
    monkeypatch.chdir(box.root)
    box.write("rag.jsonl", [row])
    box.write("app.py", f"ask = lambda question: {MADE!r}")
    expect(floorline.init(cases="rag.jsonl", target=target), 0)
    assert '# rubric = "faithfulness"' in box.read("floorline.toml")
    [case] = expect(call(box, "run"), 0).suites["rag"].cases
    assert {name: v.passed for name, v in case.graders.items()} == {
        "retrieval": True,
        "right": True,
    }


def test_init_turns_the_judge_on_where_there_is_no_gold(box, monkeypatch):
    monkeypatch.chdir(box.root)
    box.write(
        "rag.jsonl", [{"user_input": "When?", "response": "Now.", "retrieved_contexts": ["x"]}]
    )
    expect(floorline.init(cases="rag.jsonl"), 0)
    [judge] = tomllib.loads(box.read("floorline.toml"))["suites"]["rag"]["graders"].values()
    assert judge["fields"] == {"output": "response", "context": "retrieved_contexts"}
    assert call(box, "run", dry_run=True).calls == {"rag": 1}
