"""What a batch, ROC-AUC, many labels and many slices cost, in CPU seconds: part of `make bench`.

Each figure is the least of three whole processes. Exits 1 if a bound is missed.
"""

import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import ENVIRONMENT

RUNS = 5
MODEL = """
import pickle
with open("forest.pkl", "rb") as file:
    predict = pickle.load(file).predict
"""
ALONE = "import model, numpy; model.predict(numpy.load('rows.npy'))"


def cpu_seconds(folder, *arguments, before=lambda: None, program=("-m", "floorline")):
    def once():
        before()
        began = os.times()
        command = [sys.executable, *program, *arguments]
        done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode > (arguments[0] == "compare"):
            raise SystemExit(done.stdout + done.stderr)
        return sum(os.times()[2:4]) - sum(began[2:4])

    return min(once() for _ in range(3))


def project(folder, golds, answer, settings, slices=1):
    """A suite with five recorded runs, which differ."""
    (folder / "evals").mkdir(parents=True)
    (folder / "floorline.toml").write_text(f'[suites.s]\ncases = "cases.jsonl"\n{settings}\n')
    cases = ({"id": n, "expected": gold, "part": n % slices} for n, gold in enumerate(golds))
    files = {"cases": cases} | {
        f"run{run}": [{"id": n, "output": answer(gold)} for n, gold in enumerate(golds)]
        for run in range(RUNS)
    }
    for name, rows in files.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def calibrating(folder):
    def forget():
        for file in (folder / "evals").rglob("*.*"):
            file.unlink()

    runs = [word for run in range(RUNS) for word in ("--from", f"run{run}.jsonl")]
    return cpu_seconds(folder, "calibrate", *runs, before=forget)


def labelled(folder, cases, labels, settings="", slices=1):
    rng = random.Random(0)
    golds = [f"l{rng.randrange(labels)}" for _ in range(cases)]

    def answer(gold):
        return gold if rng.random() < 0.85 else f"l{rng.randrange(labels)}"

    return project(folder, golds, answer, f'grader = "label"\n{settings}', slices)


def scored(folder, cases, metric):
    rng = random.Random(0)

    def answer(gold):
        return rng.betavariate(2 + 3 * gold, 5 - 3 * gold)

    golds = [n % 2 for n in range(cases)]
    return project(folder, golds, answer, f'grader = "probability"\nmetrics = ["{metric}"]')


def forest(folder, cases):
    """A forest on the 64 pixels of digits, and `cases` rows for it, as cases and as an array."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    features, labels = load_digits(return_X_y=True)
    fitted = RandomForestClassifier(random_state=0).fit(features[:800], labels[:800])
    chosen = np.random.default_rng(0).integers(800, len(labels), cases)
    folder.mkdir()
    np.save(folder / "rows.npy", features[chosen])
    (folder / "forest.pkl").write_bytes(pickle.dumps(fitted))
    (folder / "model.py").write_text(MODEL)
    pairs = enumerate(zip(features[chosen].tolist(), labels[chosen].tolist(), strict=True))
    lines = (json.dumps({"id": n, "input": row, "expected": gold}) for n, (row, gold) in pairs)
    (folder / "cases.jsonl").write_text("\n".join(lines))
    (folder / "floorline.toml").write_text(
        '[suites.s]\ncases = "cases.jsonl"\ngrader = "label"\nbatch = 10000\n'
        'target = { python = "model:predict" }\n'
    )
    return folder


def rows(scratch):
    """What was run, its cost, what it is set against, that cost, and the most for their ratio."""
    trees = forest(scratch / "forest", 100_000)
    alone = cpu_seconds(trees, ALONE, program=["-c"])
    batched = cpu_seconds(trees, "run")
    yield (
        "`run`, a forest with `batch`, 100,000 rows",
        batched,
        "a script that predicts them",
        alone,
        1 + 3 / alone,
    )
    auc = calibrating(scored(scratch / "auc", 10_000, "roc_auc"))
    same = calibrating(scored(scratch / "accuracy", 10_000, "accuracy"))
    plain = calibrating(labelled(scratch / "plain", 10_000, 2, 'metrics = ["accuracy"]'))
    yield "`calibrate`, `roc_auc`, 10,000 cases", auc, "`accuracy` of the same outputs", same, 3
    yield "the same", auc, "`accuracy` of labels", plain, None
    few, many = (labelled(scratch / str(labels), 5000, labels) for labels in (4, 500))
    yield "`calibrate`, 5,000 cases, 500 labels", calibrating(many), "4 labels", calibrating(few), 3
    proofs = [cpu_seconds(folder, "prove") for folder in (many, few)]
    yield "`prove`, the same", proofs[0], "4 labels", proofs[1], 3
    sliced = labelled(scratch / "sliced", 5000, 4, 'slices = ["part"]', 500)
    compared = cpu_seconds(sliced, "compare", "run0.jsonl", "run1.jsonl")
    yield "`compare`, 5,000 cases, 500 slices", compared, "its bound", 5.0, 1


def main():
    print("| command | CPU seconds | against | CPU seconds | ratio |\n|---|---|---|---|---|")
    holds = True
    with tempfile.TemporaryDirectory() as scratch:
        for what, cost, other, theirs, most in rows(Path(scratch)):
            is_met = most is None or cost <= most * theirs
            ratio = f"{cost / theirs:.1f}{'' if is_met else ' MISSED'}"
            print(f"| {what} | {cost:.2f} | {other} | {theirs:.2f} | {ratio} |", flush=True)
            holds &= is_met
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
