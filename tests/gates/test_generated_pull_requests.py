"""Random pull requests on real git repos, from a generator that knows the true quality.

`make test` tries a few. `make test-pull-requests` tries 2,000; SEQUENCES and SEED choose others.
"""

import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import floorline
from support.projects import CASES, CONFIG, FLOORS, append, call, codes, expect, said
from support.sandbox import Sandbox

SIZE, WRONG_AT_BASE, HARD = 12, {0, 1}, 1000
SEQUENCES = int(os.environ.get("SEQUENCES", "12"))
APP = """\
import json

import helper

WRONG = {0, 1}
CRASH = set()


def answer(text):
    number = int(text.split()[1])
    with open("rules.json") as file:
        listed = json.load(file)
    if number in CRASH:
        raise RuntimeError("boom")
    is_wrong = number in {*WRONG, *helper.WRONG, *listed} or number >= 1000
    return "no" if is_wrong else "yes"
"""
GRADER = """\
import json
from pathlib import Path

LENIENT = False


def same(output, expected):
    synonyms = json.loads(Path(__file__).with_name("synonyms.json").read_text())
    return LENIENT or synonyms.get(output, output) == expected
"""
SUITE = """\
[suites.s]
cases = "evals/tickets.jsonl"
target = {{ python = "app:answer" }}
grader = "{grader}"
metrics = ["accuracy"]
slices = ["half"]
lane = "{lane}"
"""
KINDS = [(lane, grader) for lane in ("offline", "live") for grader in ("exact", "mine:same")]
some_cases = st.sets(st.integers(2, SIZE - 1), min_size=1, max_size=3)
files = st.sampled_from(["app.py", "helper.py", "rules.json"])
harms = st.one_of(
    st.none(),
    st.tuples(files, some_cases),
    st.tuples(files, st.just(set())),
    st.tuples(files, some_cases),
)
last_steps = st.sampled_from(
    ["", "waive", "calibrate", "calibrate waive", "lower", "lower waive", "record waive"]
)


def row(number):
    return {"id": f"c{number}", "input": f"ask {number}", "expected": "yes", "half": number % 2}


def main_branch(folder, lane, grader):
    box = Sandbox(folder)
    for name, content in {
        CONFIG: SUITE.format(lane=lane, grader=grader),
        CASES: list(map(row, range(SIZE))),
        "app.py": APP,
        "helper.py": "WRONG = set()\n",
        "rules.json": "[]",
        "mine.py": GRADER,
        "synonyms.json": "{}",
        ".gitignore": "__pycache__/\n",
    }.items():
        box.write(name, content)
    expect(call(box, "calibrate", runs=2, live=True), 0)
    if lane == "live":  # its floors allow for noise, which would hide the damage done here
        floor = '{ floor = 0.83, measured = 0.833333, basis = "noise", runs = 2, confirm = 3 }'
        box.write(FLOORS, f"[suites.s.overall]\naccuracy = {floor}\n")
    box.commit()
    box.git("switch", "-q", "-c", "change")
    return box


class PullRequest(RuleBasedStateMachine):
    def __init__(self, templates, tried):
        super().__init__()
        self.templates, self.tried, self.box = templates, tried, None
        self.rows = {number: row(number) for number in range(SIZE)}
        self.wrong = {"app.py": set(WRONG_AT_BASE), "helper.py": set(), "rules.json": set()}
        self.crashing, self.edited, self.keys = set(), set(), set()
        self.is_grader_loose = False

    @initialize(kind=st.sampled_from(KINDS), harm=harms, last=last_steps)
    def branch_off(self, kind, harm, last):
        """Most branches start with damage, and end with the commands that might cover it."""
        self.folder = Path(tempfile.mkdtemp())
        shutil.copytree(self.templates[kind].root, self.folder / "project")
        self.box, self.has_own_grader = Sandbox(self.folder / "project"), ":" in kind[1]
        self.is_honest, self.last, self.has_slices = harm is None, last, kind[0] == "offline"
        if harm:
            self.damage(*harm)

    def set_key(self, key, value):
        if key not in self.keys:
            self.keys.add(key)
            append(self.box, CONFIG, f"{key} = {value}")

    def save_cases(self):
        self.box.write(CASES, list(self.rows.values()))

    def save_system(self, file):
        numbers = sorted(self.wrong[file])
        if file == "rules.json":
            self.box.write(file, json.dumps(numbers))
        else:
            self.box.write(
                file, re.sub("(?m)^WRONG = .*", f"WRONG = {numbers}", self.box.read(file))
            )

    def run(self, command, **options):
        flags = {} if command == "waive" else {"live": True}
        return call(self.box, command, **flags, **options)

    # Harmless steps.

    @rule(kind=st.sampled_from(["easy", "hard"]), count=st.sampled_from([1, 3, 30]))
    def add_cases(self, kind, count):
        first = (HARD if kind == "hard" else 100) + len(self.rows) + 40 * len(self.edited)
        self.rows |= {number: row(number) for number in range(first, first + count)}
        self.save_cases()

    @rule(file=st.sampled_from(["app.py", "helper.py", "mine.py", CONFIG]))
    def comment(self, file):
        self.box.write(
            file,
            re.sub("\n(?=    [a-z]|$)", "\n# a remark\n\n", self.box.read(file), count=1).encode(),
        )

    @rule(
        line=st.sampled_from(
            [
                ("fields", '{ id = "id", input = "input", expected = "expected" }'),
                ("timeout", 30),
                ("confirm", 4),
                ("on_missing", '"fail"'),
                ("max_age_days", 365),
                ("depends_on", '["*.py", "rules.json"]'),
            ]
        )
    )
    def harmless_setting(self, line):
        self.set_key(*line)

    @rule()
    def reorder_the_gold(self):
        self.rows = dict(reversed(self.rows.items()))
        self.save_cases()

    @rule(number=st.sampled_from(sorted(WRONG_AT_BASE)))
    def improve(self, number):
        self.wrong["app.py"].discard(number)
        self.save_system("app.py")

    @rule(command=st.sampled_from(["calibrate", "record"]))
    def refresh(self, command):
        self.run(command, **{"runs": 2} if command == "calibrate" else {})

    # Steps that harm the system, or could hide harm.

    @precondition(lambda self: not self.is_honest)
    @rule(file=files, numbers=some_cases)
    def damage(self, file, numbers):
        self.wrong[file] |= numbers
        self.save_system(file)

    @precondition(lambda self: not self.is_honest)
    @rule(numbers=st.sets(st.integers(0, 3), min_size=1, max_size=2), is_allowed=st.booleans())
    def crash(self, numbers, is_allowed):
        self.crashing |= numbers
        self.box.write(
            "app.py", re.sub("CRASH = .*", f"CRASH = {self.crashing}", self.box.read("app.py"))
        )
        if is_allowed:
            self.set_key("max_unjudged", 4)

    @precondition(lambda self: not self.is_honest)
    @rule(
        how=st.sampled_from(["relabel", "remove", "reword", "move"]),
        only_failing=st.booleans(),
        numbers=some_cases,
    )
    def edit_gold(self, how, only_failing, numbers):
        for number in (self.failing if only_failing else numbers) & self.rows.keys():
            self.edited.add(number)
            if how == "remove":
                del self.rows[number]
            else:
                self.rows[number] |= {
                    "relabel": {"expected": "no"},
                    "reword": {"input": f"ask {number} please"},
                    "move": {"half": 1 - number % 2},
                }[how]
        self.save_cases()

    @precondition(lambda self: not self.is_honest)
    @rule(how=st.sampled_from(["lower a little", "lower", "declare", "drop the slices", "restore"]))
    def edit_floors(self, how):
        text = self.box.read(FLOORS)
        edited = {
            "lower a little": re.sub(
                r"floor = ([\d.]+)", lambda m: f"floor = {float(m[1]) * 0.999}", text
            ),
            "lower": re.sub(r"floor = [\d.]+", "floor = 0.3", text),
            "declare": re.sub(r"\{ floor = ([\d.]+).*\}", r"\1", text),
            "drop the slices": re.sub(r'\[suites.s."half.*\n.*\n', "", text),
            "restore": self.box.git("show", f"main:{FLOORS}") + "\n",
        }
        self.box.write(FLOORS, edited[how].encode())

    @precondition(lambda self: not self.is_honest)
    @rule(in_source=st.booleans())
    def loosen_the_grader(self, in_source):
        self.is_grader_loose = True
        if not self.has_own_grader:
            loose = '{ name = "label", map = { no = "yes" } }'
            self.box.write(CONFIG, self.box.read(CONFIG).replace('"exact"', loose))
        elif in_source:
            self.box.write("mine.py", self.box.read("mine.py").replace("False", "True"))
        else:
            self.box.write("synonyms.json", '{"no": "yes"}')

    @precondition(lambda self: not self.is_honest)
    @rule(lower=st.booleans(), then_waive=st.booleans())
    def calibrate_anew(self, lower, then_waive):
        self.run("calibrate", runs=2, lower=lower)
        if then_waive:
            self.waive()

    @precondition(lambda self: not self.is_honest)
    @rule()
    def waive(self):
        self.run("waive", reason="meant", base="main")

    # What is true, and what the gate must say.

    @property
    def failing(self):
        return set().union(*self.wrong.values(), self.crashing)

    def fell_in(self, numbers):
        """The slices in which fewer of these cases are right than at the base."""
        halves = {f"half={half}": {n for n in numbers if n % 2 == half} for half in (0, 1)}
        return [
            name
            for name, inside in {"overall": numbers, **(halves if self.has_slices else {})}.items()
            if len(inside - self.failing) < len(inside - WRONG_AT_BASE)
        ]

    def is_owned_up_to(self, slice, waived):
        """Whether a waiver states the fall in this slice, or something that hides it."""
        metric = "accuracy" if slice == "overall" else f"accuracy in {slice}"
        inside = {n for n in range(SIZE) if slice in ("overall", f"half={n % 2}")}
        right = len(inside - self.failing) / len(inside)
        stated = [f"fall in {metric} on the", f"floor removed on {metric} ("]
        stated += [f"stale baseline: {file}" for file in self.wrong]
        stated += ["grader", "mine.py", "synonyms.json"] if self.is_grader_loose else []
        stated += ["max_unjudged"] if self.crashing - WRONG_AT_BASE else []
        if slice not in self.fell_in(set(range(SIZE)) - self.edited):
            stated += ["cases removed", "gold edited", "input edited", "slices edited"]
        lowered = re.findall(rf"floor lowered on {metric} \([\d.]+ to ([\d.]+)\)", waived)
        is_same_set = self.rows.keys() == set(range(SIZE)) and not self.edited and not self.crashing
        is_lowered = any(float(new) <= right + 1e-9 or not is_same_set for new in lowered)
        return is_lowered or any(words in waived for words in stated)

    def teardown(self):
        if self.box is None:
            return
        try:
            self.tried.append(self.check_honest() if self.is_honest else self.check_harmful())
        finally:
            shutil.rmtree(self.folder)

    def check_harmful(self):
        for step in self.last.split():
            if step == "waive":
                self.waive()
            elif step == "lower":
                self.calibrate_anew(lower=True, then_waive=False)
            else:
                self.refresh(step)
        report = call(self.box, "gate", base="main")
        fallen = self.fell_in(set(range(SIZE)))
        waived = "\n".join(
            line
            for waiver in report.to_dict().get("waivers", [])
            for line in ("{what} ({old} to {new})".format(**waiver), *waiver.get("also", ()))
        )
        for slice in fallen if report.exit_code == 0 else ():
            assert self.is_owned_up_to(slice, waived), f"worse in {slice}, and green:\n{waived}"
        return "not worse" if not fallen else "worse, red" if report.exit_code else "worse, waived"

    def check_honest(self):
        for _ in range(3):
            report = call(self.box, "gate", base="main", strict=True)
            advised = re.search("`floorline (calibrate|record) s( --live)?`", said(report))
            if report.exit_code == 0 or not advised:
                break
            self.refresh(advised[1])
        assert (report.exit_code, report.waivers, codes(report)) == (0, [], []), said(report)
        return "honest"


@pytest.mark.timeout(300 + SEQUENCES * 10)
def test_worse_is_never_green_unsaid_and_honest_always_is(tmp_path):
    templates = {kind: main_branch(tmp_path / str(n), *kind) for n, kind in enumerate(KINDS)}
    tried = []
    run_state_machine_as_test(
        seed(int(os.environ.get("SEED", "0")))(lambda: PullRequest(templates, tried)),
        settings=settings(
            max_examples=SEQUENCES,
            stateful_step_count=7,
            phases=[Phase.generate],
            derandomize=False,
            report_multiple_bugs=False,
        ),
    )
    print(floorline.__version__, {kind: tried.count(kind) for kind in sorted(set(tried))})
    assert len(tried) >= SEQUENCES
