"""Has floorline write one of each stored file. Run this file once for a release.

It fills stored/VERSION, which is never edited again: every later version must open it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import floorline

STORED = Path(__file__).with_name("stored")
FLOORS = "evals/floors.toml"
DECLARED, LOWERED = "pass_rate = 0.6\n", "pass_rate = 0.5\n"
CONFIG = """\
[suites.tickets]
cases = "evals/tickets.jsonl"
target = { python = "app:route" }
grader = "label"
metrics = ["accuracy", "macro_f1"]
slices = ["channel"]
max_unjudged = 1

[suites.paid]
cases = "evals/tickets.jsonl"
target = { python = "app:route" }
grader = "exact"
metrics = ["accuracy", "pass@2"]
lane = "live"
trials = 2
depends_on = ["app.py"]
max_unjudged = 1

[suites.unseen]
cases = "evals/unseen.jsonl"
target = { python = "app:route" }
grader = "exact"
held_out = true
"""
APP = """\
def route(text):
    if text == "crash 7":
        raise RuntimeError("no route")
    return "billing" if text.startswith("refund") and text != "refund 4" else "bug"
"""


def rows(numbers):
    for number in numbers:
        word, label = ("refund", "billing") if number % 4 < 2 else ("crash", "bug")
        row = {"id": f"t{number}", "input": f"{word} {number}", "expected": label}
        yield json.dumps(row | {"channel": "email" if number % 2 else "café"}) + "\n"


def edit(path, old, new):
    content = path.read_bytes()
    assert old.encode() in content, f"{old!r} is not in {path}"
    path.write_bytes(content.replace(old.encode(), new.encode()))


def commit(root):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*who, "commit", "-q", "-m", "Add the gate"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def check_out(stored, root):
    """A repo in which a floor has been lowered, and that waived, since HEAD."""
    shutil.copytree(stored, root)
    drop_waivers(root)
    edit(root / FLOORS, LOWERED, DECLARED)
    commit(root)
    shutil.copy(stored / FLOORS, root / FLOORS)
    return root


def drop_waivers(root):
    (root / FLOORS).write_bytes((root / FLOORS).read_bytes().partition(b"[[waivers]]")[0])


QUESTIONS = {
    "gate": lambda root: floorline.gate(config=root, base="HEAD"),
    "gate --from": lambda root: floorline.gate("tickets", config=root, from_=root / "run.json"),
    "gate unseen": lambda root: floorline.gate("unseen", config=root),
    "check": lambda root: floorline.check(config=root),
    "claims": lambda root: floorline.claims(root / "claims.md", config=root),
}


def answer(report):
    """What must stay the same. The wording of findings may change, and intervals may improve."""
    return {
        "verdict": report.verdict,
        "waived": [waiver.reason for waiver in report.waivers],
        "suites": {
            name: [suite.source, suite.runs, str(suite.health)]
            for name, suite in report.suites.items()
        },
        "metrics": {
            f"{name}:{slice}:{metric}": f"{m.value:.9f} of {m.n}, floor {m.floor}, {m.holds}"
            for name, suite in report.suites.items()
            for slice, metrics in suite.metrics.items()
            for metric, m in metrics.items()
        },
    }


def write_project(root):
    (root / "evals").mkdir(parents=True)
    for name, text in {
        "floorline.toml": CONFIG,
        "app.py": APP,
        "evals/tickets.jsonl": "".join(rows(range(16))),
        "evals/unseen.jsonl": "".join(rows(range(20, 24))),
        FLOORS: f"format = 1\n\n[suites.unseen.overall]\n{DECLARED}",
        "claims.md": "It gets <!-- floorline tickets:accuracy -->93.3%<!-- /floorline --> right.\n",
    }.items():
        (root / name).write_bytes(text.encode())


def use(root):
    floorline.calibrate("tickets", "paid", config=root, runs=3, live=True).raise_for_verdict()
    commit(root)
    edit(root / FLOORS, DECLARED, LOWERED)
    floorline.waive(reason="Harder cases are coming.", config=root, base="HEAD").raise_for_verdict()
    floorline.run("tickets", config=root, save=root / "run.json").raise_for_verdict()
    floorline.run("unseen", config=root).raise_for_verdict()
    floorline.publish(config=root).raise_for_verdict()


def store(folder, scratch):
    write_project(scratch / "written")
    use(scratch / "written")
    shutil.copytree(scratch / "written", folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    root = check_out(folder, scratch / "asked")
    answers = {question: answer(ask(root)) for question, ask in QUESTIONS.items()}
    (folder / "answers.json").write_text(json.dumps(answers, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    destination = STORED / floorline.__version__
    if destination.exists():
        sys.exit(f"{destination} is there already, and stays as it was written.")
    with tempfile.TemporaryDirectory() as temporary:
        store(destination, Path(temporary))
