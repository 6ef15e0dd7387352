import sys
import venv

import pytest

import floorline
from support.projects import CONFIG, call, codes, expect

ROWS = [{"id": n, "input": "q", "expected": "a", "output": out} for n, out in enumerate("abc")]


def project(box, source, grader='"mine:grade"', settings=""):
    box.write("mine.py", source)
    box.write("c.jsonl", ROWS)
    box.write(CONFIG, f'[suites.s]\ncases = "c.jsonl"\ngrader = {grader}\n{settings}')
    box.write("evals/floors.toml", "[suites.s.overall]\nscore = 0.75")
    return box


def scores(report):
    return [case.score for case in sorted(report.suites["s"].cases, key=lambda case: case.id)]


@pytest.mark.parametrize(
    "source",
    [
        "def grade(output, expected): return output == expected",
        "def grade(got, want): return got.startswith(want)",
        "def grade(expected, output): return float(expected == 'a' == output)",
        "def grade(case, record): return record.output == case.fields['expected']",
        "def grade(output, input): return (output + input == 'aq', 'why')",
        "def grade(output): return {'score': int(output == 'a'), 'reason': 'why'}",
        "import numpy\ndef grade(output): return numpy.bool_(output == 'a')",
        "class grade:\n  def grade(self, case, record): return record.output == case.expected",
        "class grade:\n  def __call__(self, output, expected): return output == expected",
    ],
)
def test_the_short_forms(box, source):
    assert scores(expect(call(project(box, source), "gate"), 1)) == [1, 0, 0]


CLASS = """\
from dataclasses import dataclass
from floorline import Grade, Grader

@dataclass(frozen=True, kw_only=True)
class Near(Grader):
    default_metrics = ("score", "score[near]")
    within: int = 0

    def grade(self, case, record):
        near = abs(ord(record.output) - ord(case.expected)) <= self.within
        return Grade.scored(float(near), parts={"near": float(near)})
"""


def test_a_class_has_typed_options_and_parts(box):
    report = call(project(box, CLASS, '{ name = "mine:Near", within = 1 }'), "gate")
    assert report.suites["s"].metrics["overall"]["score[near]"].value == pytest.approx(2 / 3)
    box.edit(CONFIG, "within", "withn")
    with pytest.raises(floorline.UsageError) as caught:
        call(box, "gate")
    assert 'Did you mean "within"?' in caught.value.remedy


def test_an_entry_point_gives_it_a_name(box, monkeypatch):
    project(box, CLASS, '{ name = "near", within = 2 }')
    box.write("site/near-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: near\nVersion: 1")
    box.write("site/near-1.dist-info/entry_points.txt", "[floorline.graders]\nnear = mine:Near")
    with pytest.raises(floorline.UsageError, match='no grader "near"'):
        call(box, "gate")
    monkeypatch.syspath_prepend(box / "site")
    expect(call(box, "gate"), 0)


@pytest.mark.parametrize(
    "bad",
    [
        "float('nan')",
        "float('inf')",
        "7",
        "-1",
        "None",
        "'false'",
        "1 / 0",
        "sys.exit(0)",
        "os._exit(0)",
    ],
)
def test_a_bad_result_costs_its_case_and_is_never_a_pass(box, bad):
    source = f"import os, sys\ndef grade(output): return dict(a=0.9, c=0.7).get(output) or {bad}"
    report = expect(call(project(box, source), "gate"), 3, "1 unscorable")
    assert scores(report) == [0.9, None, 0.7]
    project(box, source, settings="max_unjudged = 1")
    value = expect(call(box, "gate"), 0).suites["s"].metrics["overall"]["score"]
    assert (value.value, value.n) == (pytest.approx(0.8), 2)


def test_what_it_prints_stays_out_of_the_report(box):
    project(box, "print('::error::x')\ndef grade(output):\n  print('noise')\n  return True")
    result = box.json("gate").expect(0)
    assert result.json["verdict"] == "pass"
    assert "noise" in result.err
    assert "\n::error::" not in "\n" + result.err


@pytest.mark.parametrize(
    "source", ["import sys; sys.exit(0)", "import nope", "def other(): ...", "("]
)
def test_one_that_cannot_be_imported_is_not_green(box, source):
    assert codes(expect(call(project(box, source), "gate"), 3)) == ["grader-failed"]


def test_one_that_cannot_be_called_is_a_usage_error(box):
    with pytest.raises(floorline.UsageError, match="cannot be called"):
        call(project(box, "def grade(a, b, c): ..."), "gate")


def test_what_its_subprocess_prints_stays_out_of_the_report(box):
    source = """\
    import os, subprocess, sys
    def grade(output):
        subprocess.run(["echo", "given"], stdout=sys.stdout)
        return os.system("echo inherited") == 0
    """
    result = project(box, source).json("gate").expect(0)
    assert result.json["verdict"] == "pass"
    assert result.err.split() == ["given", "inherited"] * 3


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("open(__file__ + '.gone')", "No such file or directory: 'mine.py.gone'"),
        ("(0, 'a\\ud800')", "a?"),
        ("__import__('pytest').fail('no')", "Failed: no"),
        ("Grade.scored(1, counts={'x': float('nan')})", "not a finite number"),
        ("Grade.scored(0, 'why', details={'x': object(), 'y': {1}})", "why"),
    ],
)
def test_whatever_it_gives_fits_in_a_report(box, result, reason):
    project(box, f"from floorline import Grade\ndef grade(output): return {result}")
    report = call(box, "gate")
    assert report.exit_code
    assert reason in report.to_dict()["suites"]["s"]["cases"][0]["reason"]


def test_one_that_edits_its_arguments_edits_no_recording(box):
    project(box, "def grade(output, expected): return output.pop() == expected.pop()")
    box.write("c.jsonl", [{"id": 1, "expected": ["a", "b"], "output": ["a", "b"]}])
    expect(call(box, "record"), 0)
    assert '["a","b"]' in box.read("evals/baselines/s.jsonl")


def test_a_tier_that_no_job_would_take_is_refused(box):
    with pytest.raises(floorline.UsageError, match="its tier is 'smoke'"):
        call(project(box, "def grade(output): return True\ngrade.tier = 'smoke'"), "gate")


def test_a_metric_of_its_own_that_raises_is_no_fault_of_floorline_s(box):
    metric = "Metric(name, lambda totals: 1 / 0) if name == 'score[near]' else super().metric(name)"
    source = f"{CLASS}\n    def metric(self, name): return {metric}\n"
    project(box, source + "from floorline.metrics.metric import Metric", '"mine:Near"')
    assert codes(expect(call(box, "gate"), 3, "ZeroDivisionError")) == ["grader-failed"]


def test_an_async_grader_is_awaited(box):
    source = """\
    import asyncio
    async def grade(output, expected):
        await asyncio.sleep(0)
        return output == expected
    """
    assert scores(expect(call(project(box, source), "gate"), 1)) == [1, 0, 0]


PREPARED = """\
import os, re
from floorline import Grade, Grader

class Ready:
    def __init__(self, cases): self.cases = cases
    def grade(self, case, record):
        if record.output == "a": re.match("(a+)+$", "a" * 99 + "b")
        if record.output == "b": os.kill(os.getpid(), 9)
        return Grade.scored(1 / self.cases)

class grade(Grader):
    def prepare(self, cases): return Ready(len(cases))
"""


def test_one_that_hangs_or_dies_loses_that_case_and_is_prepared_again(box, monkeypatch):
    monkeypatch.setattr("floorline.graders.custom.LEAST_SECONDS", 0)
    report = call(project(box, PREPARED, settings="timeout = 1"), "gate")
    expect(report, 3, "2 unscorable", "the grader timed out after 1 s")
    assert scores(report) == [None, None, pytest.approx(1 / 3)]


def test_one_that_always_hangs_is_given_up_on(box, monkeypatch):
    monkeypatch.setattr("floorline.graders.custom.LEAST_SECONDS", 0)
    project(box, "import time\ndef grade(output): time.sleep(99)", settings="timeout = 0.2")
    box.write("c.jsonl", [{"id": n, "output": "a"} for n in range(1000)])
    report = expect(call(box, "gate"), 3, "1000 unscorable")
    assert any("3 cases in a row" in case.reason for case in report.suites["s"].cases)


def test_it_runs_in_the_project_s_environment_which_needs_no_floorline(box):
    venv.create(box / "env", symlinks=True)
    [packages] = (box / "env").glob("lib/*/site-packages")
    (packages / "only_there.py").write_text("WITHIN = 2")
    source = "from only_there import WITHIN\n" + CLASS.replace("int = 0", "int = WITHIN")
    project(box, source, '"mine:Near"')
    expect(call(box, "gate"), 3, "No module named 'only_there'")
    box.write(CONFIG, 'interpreter = "env"\n' + box.read(CONFIG))
    expect(call(box, "gate"), 0)
    assert "mine" not in sys.modules


def test_one_in_the_calling_script_runs_there(box, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "same", lambda a, b: a == b, raising=False)
    assert scores(call(project(box, "", '"__main__:same"'), "gate")) == [1, 0, 0]


def test_its_own_refusal_of_the_gold_is_a_finding(box):
    source = f"""{CLASS}
    def prepare(self, cases):
        raise DataError("odd-gold", "is odd", file="c.jsonl", line=2, remedy="Fix it.")
from floorline import DataError"""
    report = expect(call(project(box, source, '"mine:Near"'), "gate"), 3, "c.jsonl:2: is odd")
    assert codes(report) == ["odd-gold"]
