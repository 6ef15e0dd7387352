"""A judged suite with recorded verdicts, and the means to label its outputs."""

import contextlib
import json

import pytest

import floorline
from floorline.project.config import load_project
from floorline.project.suites import LoadedProject
from floorline.tools.review.desk import Desk
from support.provider import KEY, Provider, verdicts

LABELS = "evals/labels/answers.jsonl"
ANSWERS = "evals/answers.jsonl"
CONFIG = """\
[suites.answers]
cases = "evals/answers.jsonl"

[suites.answers.grader]
name = "judge"
model = "openai:j"
base_url = "URL"
criteria = { polite = "It is polite.", right = "It answers the question." }
"""


def answer(number):
    """One in four is rude, which the judge sees. One in eight is evasive, which it does not."""
    tone = "Go away" if number % 4 == 0 else "No idea" if number % 8 == 1 else "Gladly"
    return f"{tone}, number {number}."


def is_good(output):
    return output.startswith("Gladly")


def judge(call):
    return verdicts("Go away" not in call.fenced("answer"), True)


def judged(box, outputs=None):
    """The judge passes 30 of 40, and 25 are good. It is recorded, so no test needs it again."""
    outputs = outputs or list(map(answer, range(40)))
    rows = [
        {"id": f"q{n:02}", "input": f"Question {n}?", "output": o} for n, o in enumerate(outputs)
    ]
    box.write(ANSWERS, rows)
    box.write("evals/floors.toml", "format = 1\n[suites.answers.overall]\npass_rate = 0.75\n")
    with Provider(judge) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", KEY)
        box.write("floorline.toml", CONFIG.replace("URL", server.url))
        assert floorline.record(config=box.root, live=True).exit_code == 0
    box.commit("Record")
    return box


def desk_of(box, suite="answers"):
    project = load_project(box.root)
    report = (
        floorline.report(config=box.root) if (box / ".floorline/report.json").exists() else None
    )
    return Desk(LoadedProject(project).load(project.suites[suite]), report)


def label_truly(desk, keys):
    said = [desk.label(key, is_good(desk.outputs[key].record.output), {}) for key in keys]
    return desk.save(said)


def lines(box, name=LABELS):
    return [json.loads(line) for line in box.read(name).splitlines()]


@contextlib.contextmanager
def serving(box, *arguments):
    """The address of a real `floorline review`, which is killed at the end."""
    with box.start("review", "--no-open", *arguments) as process:
        try:
            address = process.stdout.readline().decode().strip()
            assert address.startswith("http://127.0.0.1:"), process.stderr.read().decode()
            yield address
        finally:
            process.kill()
