"""The `sql` and `code` graders, with real processes."""

import contextlib
import sqlite3
import sys

import pytest

from support.projects import call, codes, expect

ALL = "SELECT name FROM items"
QUERIES = {
    "other order": (ALL, f"```sql\n{ALL} ORDER BY name DESC;\n```", True),
    "order asked for": (f"{ALL} ORDER BY name", f"{ALL} ORDER BY name DESC", False),
    "inner order": (
        f"SELECT * FROM ({ALL} ORDER BY 1) -- order by",
        f"{ALL} ORDER BY 1 DESC",
        True,
    ),
    "repeats": (ALL, "SELECT DISTINCT name FROM items", False),
    "sums": ("SELECT 0.3, 3", "SELECT 0.1 + 0.2, 3.0", True),
    "no query": (f"{ALL} WHERE 0", "-- nothing", False),
    "json": ("SELECT 1", "SELECT value FROM json_each('[1]')", True),
    "syntax": (ALL, "SELEC", False),
    "writes": (f"{ALL} WHERE 0", "DELETE FROM items RETURNING name", False),
    "endless": (
        ALL,
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT * FROM n",
        False,
    ),
}

ADD = "def add(a, b):\n    return a + b\n"
WRONG = ADD.replace("+", "-")
TEST = "assert add(1, 2) == 3"
UNITTEST = (
    "import unittest\nclass Adding(unittest.TestCase):\n    def test(self):\n"
    "        self.assertEqual(add(1, 2), 3)\nif __name__ == '__main__':\n    unittest.main()"
)
CHECK = "def check(candidate):\n    assert candidate(1, 2) == 3"
MIXIN = (
    "import unittest\nclass Base:\n    def test(self):\n        self.assertEqual(add(1, 2), 3)\n"
    "if True:\n    class Adding(Base, unittest.TestCase): pass"
)
SET_UP = "class TestAdd:\n  def setup_method(s): s.n = 3\n  def test(s): assert add(1, 2) == s.n"
PROGRAMS = {
    "right": (TEST, f"Here it is:\n```python\n{ADD}print('hi')\n```", True),
    "own main": ([TEST, TEST], f"{ADD}if __name__ == '__main__':\n    input()", True),
    "wrong": (TEST, WRONG, False),
    "exits": (TEST, "import sys; sys.exit(0)", False),
    "exits hard": (TEST, "import os; os._exit(0)", False),
    "endless": (TEST, "while True: pass", False),
    "test function": (f"def test_add():\n    {TEST}", WRONG, False),
    "unittest": (UNITTEST, ADD, True),
    "unittest fails": (UNITTEST, WRONG, False),
    "skips": (UNITTEST, "import unittest\ndef add(a, b):\n    raise unittest.SkipTest", False),
    "runTest": (UNITTEST.replace("def test", "def runTest"), WRONG, False),
    "mixin": (MIXIN, ADD, True),
    "mixin fails": (MIXIN, WRONG, False),
    "set up": (SET_UP, ADD, True),
    "then an example": (TEST, f"```python\n{ADD}```\nUse it:\n```\nadd(1, 2)\n```", True),
    "check": (CHECK, ADD, True),
    "check fails": (CHECK, WRONG, False),
    "too large": (TEST, f"{ADD}x = bytes(600 << 20)", sys.platform != "linux"),
}


def suite(box, grader, samples):
    box.write("floorline.toml", f'[suites.s]\ncases = "cases.jsonl"\ngrader = {grader}\n')
    rows = [
        {"id": id, "expected": gold, "output": output, "entry_point": "add"}
        for id, (gold, output, *_) in samples.items()
    ]
    box.write("cases.jsonl", rows)


def cases_of(box):
    return {case.id: case for case in call(box, "run", "s").suites["s"].cases}


@pytest.fixture
def shop(box):
    with contextlib.closing(sqlite3.connect(box / "a shop#.db")) as database, database:
        database.execute("CREATE TABLE items (name)")
        database.execute("INSERT INTO items VALUES ('a'), ('b'), ('b')")
    return '{ name = "sql", database = "a shop#.db", seconds = 1 }'


def test_queries(box, shop):
    before = (box / "a shop#.db").read_bytes()
    suite(box, shop, QUERIES | {"bad gold": ("SELECT * FROM nowhere", ALL)})
    cases = cases_of(box)
    assert cases.pop("bad gold").state == "unscorable"
    assert {id: (c.state, c.passed) for id, c in cases.items()} == {
        id: ("scored", passes) for id, (*_, passes) in QUERIES.items()
    }
    assert "stopped after 1 seconds" in cases["endless"].reason
    assert (box / "a shop#.db").read_bytes() == before


def test_a_database_that_is_not_one(box):
    box.write("dump.sql", "CREATE TABLE items (name);")
    suite(box, '{ name = "sql", database = "dump.sql" }', {"a": (ALL, ALL)})
    assert codes(expect(call(box, "run", "s"), 3, "not a SQLite database")) == ["grader-failed"]


def test_programs(box):
    vacuous = {
        "no test": ("def helper():\n    assert False", ADD),
        "never called": (f"def helper():\n    {TEST}\nprint('ready')", WRONG),
        "fixture": (f"def test_add(tmp_path):\n    {TEST}", ADD),
    }
    suite(box, '{ name = "code", seconds = 2, megabytes = 512 }', PROGRAMS | vacuous)
    cases = cases_of(box)
    assert {cases.pop(id).state for id in vacuous} == {"unscorable"}
    assert {id: (c.state, c.passed) for id, c in cases.items()} == {
        id: ("scored", passes) for id, (*_, passes) in PROGRAMS.items()
    }
    assert cases["wrong"].reason == f"AssertionError, at {TEST}"


@pytest.mark.skipif(sys.platform == "win32", reason="needs env")
@pytest.mark.parametrize("wrap", ['["env", "WRAPPED=1"]', '"env WRAPPED=1"'])
def test_wrap(box, wrap):
    sample = {"a": ("assert os.environ['WRAPPED']", "import os")}
    suite(box, f'{{ name = "code", wrap = {wrap} }}', sample)
    assert cases_of(box)["a"].passed


def test_a_wrap_that_cannot_start_is_not_a_wrong_answer(box):
    suite(box, '{ name = "code", wrap = ["./no-such-wrapper"] }', {"a": (TEST, ADD)})
    expect(call(box, "run", "s"), 3)


def test_calibrated_gated_and_proven(box, shop):
    suite(box, shop, {f"q{n}": (f"SELECT {n}", f"SELECT {n} + 0") for n in range(3)})
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\naccuracy = { floor = 0.9 }\n")
    expect(call(box, "gate"), 0)
    expect(call(box, "prove"), 0)
    box.edit("cases.jsonl", "2 + 0", "2 + 1")
    assert codes(expect(call(box, "gate"), 1)) == ["below-floor"]
