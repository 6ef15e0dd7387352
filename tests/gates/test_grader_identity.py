"""A custom grader is the code that it can reach and the files that it reads, and nothing else."""

import pytest

from floorline.project.sources import digest_source
from support.projects import CONFIG, FLOORS, append, call, codes, expect, router

COLLECTED = "CHECKS = []\ndef check(f):\n    CHECKS.append(f)\n    return f\n"
GRADE = "def grade(output, expected): return all(f(output, expected) for f in CHECKS)\n"
CHECK = "@check\ndef same(a, b): return EDIT\n"
WAIVER = """\
[[waivers]]
suite = "tickets"
what = "grader source mine.py changed"
old = "ce5e4fbb20e2c485"
new = "a55a21626826516c"
reason = "meant"
"""


def changes_with_the_edit(files):
    def digests(edit):
        texts = {name: text.replace("EDIT", edit).encode() for name, text in files.items()}
        return digest_source("mine:grade", texts.get)

    return digests("a == b") != digests("True")


@pytest.mark.parametrize(
    "files",
    [
        {"mine.py": COLLECTED + CHECK + GRADE},
        {
            "mine.py": "from registry import CHECKS\nimport plugins\n" + GRADE,
            "registry.py": COLLECTED,
            "plugins.py": "from registry import check\n" + CHECK,
        },
        {"mine.py": "CHECKS = []\n@CHECKS.append\ndef same(a, b): return EDIT\n" + GRADE},
        {
            "mine.py": "class Base: ...\nclass Same(Base):\n  def f(a, b): return EDIT\n"
            "def grade(a, b): return all(c.f(a, b) for c in Base.__subclasses__())"
        },
        {
            "mine.py": "@singledispatch\ndef grade(a, b): ...\n"
            "@grade.register\ndef _(a: str, b): return EDIT"
        },
        {"mine.py": 'def grade(a, b):\n  """EDIT"""'},
    ],
)
def test_code_that_is_collected_counts(files):
    assert changes_with_the_edit(files)


@pytest.mark.parametrize(
    "beside",
    [
        "# EDIT\n",
        "from functools import cache\n@cache\ndef answer(a, b): return EDIT\n",
        "ROUTES = []\n@ROUTES.append\ndef answer(a, b): return EDIT\n",
        "with open('prompt.txt') as file:\n    PROMPT = EDIT\n",
    ],
)
def test_a_target_beside_it_does_not(beside):
    assert not changes_with_the_edit({"mine.py": COLLECTED + beside + GRADE})


def test_its_data_counts_and_that_of_a_target_in_its_module_does_not(box):
    router(box)
    box.edit(CONFIG, 'grader = "label"\nmetrics = ["accuracy"]', 'grader = "app:grade"')
    grader = """
import json
PROMPT = open("prompt.txt").read()
SAME = json.load(open("same.json"))

def grade(output, expected):
    return output == expected or output in SAME
"""
    box.write("app.py", box.read("app.py") + grader)
    box.write("prompt.txt", "Be brief.")
    box.write("same.json", "[]")
    expect(call(box, "calibrate", runs=2), 0)
    box.commit()
    box.write("prompt.txt", "Be kind.")
    box.edit("app.py", "    return output ==", "    # either will do\n\n    return output ==")
    expect(call(box, "gate", base="main", strict=True), 0)
    box.write("same.json", '["never said"]')
    assert "gate-weakened" in codes(expect(call(box, "gate", base="main"), 1, "same.json"))


def test_a_waiver_of_the_first_release_still_excuses_an_edit(box):
    router(box, floors="score = 0.5")
    box.edit(CONFIG, 'grader = "label"\nmetrics = ["accuracy"]', 'grader = "mine:grade"')
    box.write("mine.py", "def grade(a, b): return a == b\n")
    box.commit()
    box.write("mine.py", "def grade(a, b): return a in b\n")
    expect(call(box, "gate", base="main"), 1)
    append(box, FLOORS, WAIVER)
    expect(call(box, "gate", base="main"), 0)


def test_two_graders_in_one_module_both_count(box):
    both = 'graders = { a = { name = "mine:a" }, b = { name = "mine:b" } }'
    router(box).edit(CONFIG, 'grader = "label"\nmetrics = ["accuracy"]', both)
    box.write("mine.py", "def a(x, y): return x == y\ndef b(x, y): return y == x\n")
    expect(call(box, "calibrate", runs=2), 0)
    box.edit("mine.py", "x == y", "x in (y, 'never said')")
    expect(call(box, "gate"), 3, "mine.py changed")


def test_a_file_that_leaves_a_folder_which_it_lists_counts(box):
    router(box, floors="score = 0.5")
    box.edit(CONFIG, 'grader = "label"\nmetrics = ["accuracy"]', 'grader = "mine:grade"')
    banned = "[p.read_text() for p in __import__('pathlib').Path('banned').iterdir()]"
    box.write("mine.py", f"def grade(output): return output not in {banned}")
    box.write("banned/a", "other")
    box.write("banned/b", "spam")
    box.commit()
    (box / "banned/a").unlink()
    assert codes(expect(call(box, "gate", base="main"), 1, "banned/a")) == ["gate-weakened"]
    expect(call(box, "waive", base="main", reason="it is allowed now"), 0)
    expect(call(box, "gate", base="main"), 0)
