"""Floors against real repeated runs of unchanged models."""

import csv
import json
import re

import pytest

import floorline
from support.sandbox import Sandbox

CONFIG = """
[suites.task]
cases = "gold.jsonl"
target = { outputs = "now.jsonl" }
grader = "exact"
"""


def answer(text):
    """The one distinct option that a response names, which is the source's own rule."""
    options = {"".join(found) for found in re.findall(r"\(([A-G])\)|\"([A-G])\"|^([A-G])$", text)}
    options = options or set(re.findall(r"\b(Yes|No)\b", text))
    return options.pop() if len(options) == 1 else "none"


def lay_out(box, folder):
    """Write the gold and one outputs file a run, and give the files."""
    files = []
    for source in sorted(folder.glob("*.csv")):
        with source.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        outputs = [
            {"id": row["rubric_id"], "output": answer(row["response"]), "run": row["run"]}
            for row in rows
        ]
        files.append(box.write(f"{folder.name}/{source.stem}.jsonl", outputs))
    box.write("gold.jsonl", [{"id": r["rubric_id"], "expected": answer(r["gt"])} for r in rows])
    box.write("floorline.toml", CONFIG)
    return files


def test_at_most_one_of_46_real_runs_is_red_against_the_others(data, tmp_path):
    published = json.loads((data / "repeated-runs/expected.json").read_text())
    verdicts, on_balance = [], []
    for folder in sorted((data / "repeated-runs").glob("*/*/")):
        name = f"{folder.parent.name}/{folder.name}"
        box, right = Sandbox(tmp_path / name), []
        files, config = lay_out(box, folder), box / "floorline.toml"
        lenient = box.write("worse.toml", CONFIG + 'fail_on = "worse"\n')
        for left_out in files:
            (box / "evals/floors.toml").unlink(missing_ok=True)
            others = [file for file in files if file != left_out]
            floorline.calibrate(config=config, from_=others).raise_for_verdict()
            report = floorline.gate(config=config, from_=[left_out])
            accuracy = report.suites["task"].metrics["overall"]["accuracy"]
            right.append(round(accuracy.value * accuracy.n))
            verdicts.append(report.verdict)
            on_balance.append(floorline.gate(config=lenient, from_=[left_out]).verdict)
        assert right == published[name]["computed"]["correct_count_by_run_number"], name
    assert len(verdicts) == 46
    assert verdicts.count("pass") >= 45 and "cannot_judge" not in verdicts
    assert on_balance.count("pass") >= verdicts.count("pass")


def test_a_weaker_model_is_red_on_navigate(data, box):
    strong = lay_out(box, data / "repeated-runs/navigate/gpt-4o-json")
    weak = lay_out(box, data / "repeated-runs/navigate/gpt-35-finetuned")
    box.cli("calibrate", *(f"--from={file}" for file in strong)).expect(0)
    assert "below-floor" in box.json("gate", "--from", weak[0]).expect(1).codes
    for file in weak[1:]:
        assert floorline.gate(config=box / "floorline.toml", from_=[file]).verdict == "regression"


@pytest.mark.parametrize(("gold", "said"), [("category",) * 2, ("domain", "operational_domain")])
def test_three_runs_of_one_prompt_pass_and_tf_idf_fails(data, box, gold, said):
    news = data / "defense-news"
    names = "gold_predictions_v3", "region_clause_gold_candidate", "region_clause_gold_rerun"
    runs = [news / f"{name}.csv" for name in names]
    config = box.write(
        "floorline.toml",
        f"""
        [suites.news]
        cases = "{(news / "gold.csv").as_posix()}"
        target = {{ outputs = "{runs[0].as_posix()}" }}
        grader = "label"
        fields = {{ expected = "{gold}", output = "pred_{said}" }}
        metrics = ["accuracy", "macro_f1", "kappa"]
        slices = ["region"]
        """,
    )
    box.cli("calibrate", *(f"--from={run}" for run in runs)).expect(0)
    for run in runs:
        floorline.gate(config=config, from_=[run]).raise_for_verdict()
    red = box.json("gate", "--from", news / "baseline_predictions.csv").expect(1)
    assert red.metric("news", "accuracy")["holds"] is False
