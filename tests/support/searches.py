"""A small project to optimize: a target that knows only the words in its prompt."""

import json
import sys

import floorline

WORDS = ("alpha", "bravo", "charlie", "delta", "echo", "foxtrot")
ROWS = [
    {
        "id": f"q{n:03}",
        "input": f"question {n:03} is about {WORDS[n % 6]}",
        "expected": WORDS[n % 6].upper(),
        "kind": "first" if n % 6 == 0 else "other",
    }
    for n in range(120)
]
CONFIG = """
    [suites.words]
    cases = "evals/words.jsonl"
    target = { python = "app:answer" }
    grader = "exact"
    metrics = ["accuracy"]
    slices = ["kind"]
"""
APP = '''
    """A line of the prompt is `WORD`, `crash WORD`, or `INPUT => OUTPUT`."""
    import os
    from pathlib import Path

    LINES = Path("prompt.txt").read_text().splitlines()
    PASTED = dict(line.split(" => ") for line in LINES if " => " in line)

    def answer(question):
        if log := os.environ.get("CALL_LOG"):
            with open(log, "a") as out:
                out.write(question + "\\n")
        word = question.split()[-1]
        if f"crash {word}" in LINES:
            raise ValueError("too hard")
        return PASTED.get(question) or (word.upper() if word in LINES else "?")
'''
PREAMBLE = """
import json, os, sys
from pathlib import Path
feedback = json.loads(Path(os.environ["FLOORLINE_FEEDBACK"]).read_text())
round, prompt = feedback["round"], Path("prompt.txt")
def add(*lines):
    prompt.write_text(prompt.read_text() + "".join(line + "\\n" for line in lines))
def learn():
    add(*sorted({failure["expected"].lower() for failure in feedback["failures"]}))
"""


def write_project(box, config=CONFIG):
    box.write("floorline.toml", config)
    box.write("app.py", APP)
    box.write("prompt.txt", "alpha\nfoxtrot\n")
    box.write("evals/words.jsonl", ROWS)
    return box


def calibrate(box, *suites, **flags):
    floorline.calibrate(*suites, config=box.root, runs=2, **flags).raise_for_verdict()
    box.commit()
    return box


def script(code):
    """A proposer command. `code` has `feedback`, `round`, `prompt`, `add` and `learn` at hand."""
    return [sys.executable, "-S", "-c", PREAMBLE + code]


def search(box, code=None, suite="words", **flags):
    given = {"edit": box / "prompt.txt", "rounds": 1, "proposer": code and script(code)}
    return floorline.optimize(suite, config=box.root, **given | flags)


def fates(report):
    return [candidate.fate for candidate in report.search.candidates]


def codes(report):
    return [finding.code for finding in report.findings]


def journal(box):
    return json.loads(box.read(".floorline/optimize/words/journal.json"))
