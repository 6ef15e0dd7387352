"""A small ticket router under git, for the tests of the gate, its baselines and the ratchet."""

import shutil

import floorline
from support.sandbox import Sandbox

CONFIG = "floorline.toml"
CASES = "evals/tickets.jsonl"
FLOORS = "evals/floors.toml"
BASELINE = "evals/baselines/tickets.jsonl"
SIDECAR = "evals/baselines/tickets.provenance.json"

SUITE = """\
[suites.tickets]
cases = "evals/tickets.jsonl"
target = { python = "app:route" }
grader = "label"
metrics = ["accuracy"]
slices = ["channel"]
"""
APP = """\
import os

WRONG = {4, 5}
CRASH = set()


def route(text):
    kind, number = text.split()
    if os.environ.get("CALLS"):
        with open(os.environ["CALLS"], "a") as log:
            log.write(number + "\\n")
    if int(number) in CRASH:
        raise RuntimeError("boom")
    return "other" if int(number) in WRONG else {"refund": "billing", "crash": "bug"}[kind]
"""


def case(number, **changes):
    kind, label = ("refund", "billing") if number % 4 < 2 else ("crash", "bug")
    channel = "email" if number % 2 else "chat"
    row = {"id": f"t{number:02}", "input": f"{kind} {number}", "expected": label}
    return row | {"channel": channel} | changes


def cases(count=40):
    return [case(number) for number in range(count)]


def router(box, settings="", floors=None):
    """It gets 38 of 40 right: all but t04 (chat) and t05 (email)."""
    box.write(CONFIG, SUITE + settings)
    box.write(CASES, cases())
    box.write("app.py", APP)
    box.write(".gitignore", "__pycache__/\n")
    if floors:
        box.write(FLOORS, f"format = 1\n[suites.tickets.overall]\n{floors}\n")
    return box


def regress(box, wrong="4, 5, 1, 3, 7, 9, 11, 13, 15, 17"):
    box.edit("app.py", "WRONG = {4, 5}", f"WRONG = {{{wrong}}}")


def crash(box, numbers):
    box.edit("app.py", "CRASH = set()", f"CRASH = {{{numbers}}}")


def append(box, name, text):
    box.write(name, (box.read(name) + text + "\n").encode())


def call(box, command, *suites, **options):
    return getattr(floorline, command)(*suites, config=box.root, **options)


def codes(report, level="error"):
    return [finding.code for finding in report.findings if finding.level == level]


def said(report):
    return "\n".join(line for finding in report.findings for line in finding.lines())


def expect(report, code, *words):
    assert report.exit_code == code, f"exit {report.exit_code}, not {code}\n{said(report)}"
    for word in words:
        assert word in said(report), f"{word!r} is not in:\n{said(report)}"
    return report


def calibrated(folder, settings="", **options):
    box = router(Sandbox(folder), settings)
    expect(call(box, "calibrate", runs=2, **options), 0)
    box.commit("Add the gate")
    return box


def copy_of(template, folder):
    shutil.copytree(template.root, folder, symlinks=True)
    return Sandbox(folder)
