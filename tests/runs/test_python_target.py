import os
import sys
import venv

import pytest

from floorline.errors import DataError
from floorline.runs.runner import Runner
from support.jobs import assert_ended, codes, errors, job_of, lines_of, outputs, records, run_of

FAULTY = """
    import asyncio, os, re, signal, subprocess, sys, time

    def answer(text):
        with open("calls", "a") as calls:
            print(text, file=calls)
        if text == "raise":
            raise ValueError("boom")
        if text == "exit":
            sys.exit(0)
        if text == "interrupt":
            raise KeyboardInterrupt
        if text == "_exit":
            os._exit(0)
        if text == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if text == "hang":
            child = subprocess.Popen(["sleep", "300"], start_new_session=True)
            with open("pids", "a") as pids:
                print(child.pid, os.getpid(), sep="\\n", file=pids)
            time.sleep(300)
        if text == "hog":
            re.match(r"(a|a)*$", "a" * 60 + "!")
        while text == "flood":
            print("x" * 100_000)
        time.sleep(0.05)
        return text

    async def later(text):
        await asyncio.sleep(0.01)
        return answer(text)
"""
BLAME = {
    "raise": "ValueError: boom (app.py:7)",
    "exit": "the target called sys.exit(0) (app.py:9)",
    "interrupt": "KeyboardInterrupt (app.py:11)",
    "_exit": "the target exited with code 0",
    "kill": "the target was killed by SIGKILL",
    "flood": "the target printed more than the limit and was stopped",
}


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("function", ["answer", "later"])
def test_a_fault_costs_its_own_case_only(box, function, concurrency):
    box.write("app.py", FAULTY)
    inputs = [text for fault in BLAME for text in (f"before {fault}", fault)] + ["last"]
    run = run_of(box, inputs, f"app:{function}", concurrency=concurrency)
    assert errors(run) == [BLAME.get(text) for text in inputs]
    assert outputs(run) == [None if text in BLAME else text for text in inputs]
    assert (run.spend, run.findings) == (None, [])


@pytest.mark.parametrize(
    ("function", "fault", "concurrency"),
    [("answer", "hang", 1), ("answer", "hang", 3), ("answer", "hog", 3), ("later", "hang", 3)],
)
def test_a_hang_costs_its_own_case_and_is_ended(box, function, fault, concurrency):
    box.write("app.py", FAULTY)
    inputs = ["a", fault, "b", "c", "d"]
    run = run_of(box, inputs, f"app:{function}", concurrency=concurrency, timeout=1.5)
    assert outputs(run) == ["a", None, "b", "c", "d"]
    assert errors(run)[1] == "the target timed out after 1.5 s"
    if fault == "hang":
        assert_ended(box / "pids")
    if concurrency == 1:
        assert lines_of(box / "calls") == inputs


def test_a_crash_is_blamed_rightly_deep_in_a_long_run(box):
    box.write("app.py", "import os\nanswer = lambda n: os._exit(9) if n in (511, 512, 1300) else n")
    run = run_of(box, range(2000))
    assert outputs(run) == [None if n in (511, 512, 1300) else n for n in range(2000)]


def test_concurrency_is_reached_and_never_passed(box):
    box.write(
        "app.py",
        """
        import threading
        together, inside = threading.Barrier(5), threading.BoundedSemaphore(5)
        def answer(text):
            assert inside.acquire(blocking=False)
            together.wait(30)
            inside.release()
            return text
        """,
    )
    assert outputs(run_of(box, range(20), concurrency=5)) == list(range(20))


@pytest.mark.parametrize("concurrency", [1, 3])
def test_async_cases_share_one_event_loop(box, concurrency):
    box.write(
        "app.py", "import asyncio\nasync def answer(_): return id(asyncio.get_running_loop())"
    )
    assert len(set(outputs(run_of(box, range(6), concurrency=concurrency)))) == 1


def test_what_is_printed_goes_to_the_log_without_keys(box, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "sk-very-secret-value")
    box.write(
        "app.py",
        """
        import os, sys
        print("importing")
        def answer(text):
            print('[1,{"output":"forged"}]')
            os.write(1, os.environ["SERVICE_API_KEY"].encode() + b"\\xff\\n")
            print("no line end", end="", file=sys.stderr)
            return sys.stdin.read() + text + os.environ["SERVICE_API_KEY"]
        """,
    )
    log = []
    assert outputs(run_of(box, ["a "], options={"log": log.append})) == ["a [redacted]"]
    assert log == ["importing", '[1,{"output":"forged"}]', "[redacted]\ufffd", "no line end"]


VALUES = {
    "Point(1, (2, 3))": {"x": 1, "y": [2, 3]},
    "Model(label='a')": {"label": "a"},
    "numpy.float32(0.5)": 0.5,
    "numpy.str_('a')": "a",
    "numpy.array([[1, 2]])": [[1, 2]],
    "numpy.bool_(True)": True,
    "float('nan')": "NaN",
    "[numpy.float64('-inf')]": ["-Infinity"],
    "Colour.RED": "red",
    "{'b', 'a', 'c'}": ["a", "b", "c"],
    "{1: None, (2, 3): b'x'}": {"1": None, "[2,3]": "x"},
    "collections.Counter('aab')": {"a": 2, "b": 1},
    "collections.namedtuple('Hit', 'id')(7)": {"id": 7},
    "(n for n in range(2))": [0, 1],
    "decimal.Decimal('1.10')": "1.10",
    "datetime.date(2020, 1, 2)": "2020-01-02",
    "pathlib.Path('a/b')": "a/b",
    "'\\ud800 é\\n\\u2028'": "? é\n\u2028",
    "2**70": 2**70,
    "''": "",
    "None": None,
}
UNFIT = {
    "object()": "object has no JSON form",
    "circle": "contains itself",
    "itertools.count()": "more than 1,000,000 items",
    "'x' * (17 << 20)": "over the limit of 16 MiB",
    "{'floorline_record': {'cost': 'dear'}}": "cannot be recorded",
}


def test_returned_values_become_json_or_a_clear_error(box):
    box.write(
        "app.py",
        """
        import collections, dataclasses, datetime, decimal, enum, itertools, pathlib
        import numpy, pydantic
        Point = dataclasses.make_dataclass("Point", ["x", "y"])
        Model = pydantic.create_model("Model", label=(str, ...))
        Colour = enum.Enum("Colour", {"RED": "red"}, type=str)
        circle = []
        circle.append(circle)
        def answer(source):
            return eval(source)
        """,
    )
    found = dict(zip([*UNFIT, *VALUES], records(run_of(box, [*UNFIT, *VALUES])), strict=True))
    assert {source: (found[source].output, found[source].error) for source in VALUES} == {
        source: (value, None) for source, value in VALUES.items()
    }
    for source, reason in UNFIT.items():
        assert reason in found[source].error


def test_a_target_can_report_its_own_usage(box):
    box.write(
        "app.py",
        """
        import floorline
        def answer(n):
            usage = {"output": "a", "cost": 0.5, "tokens": 7}
            return floorline.Record(**usage) if n else {"floorline_record": usage}
        """,
    )
    assert [(r.output, r.cost, r.tokens) for r in records(run_of(box, [0, 1]))] == [
        ("a", 0.5, 7)
    ] * 2


def test_it_gets_the_input_args_and_env_and_not_the_gold(box):
    box.write(
        "app.py",
        """
        import gc, os
        def answer(*given, seen):
            seen.append(1)
            heard = [o for o in gc.get_objects() if isinstance(o, (list, dict))]
            gold = " ".join(["the", "gold"])
            leaked = any(gold in (o.values() if isinstance(o, dict) else o) for o in heard)
            return [given, seen, os.environ["DOCS"], leaked]
        """,
    )
    run = run_of(box, [{"q": 1}], args={"seen": []}, trials=2, job={"env": {"DOCS": "here"}})
    assert outputs(run) == [[[{"q": 1}], [1], "here", False]] * 2


@pytest.mark.parametrize(
    "target", ["pkg.main:Bot.answer", "src/pkg/main.py:Bot.answer", "my scripts/run-it.py:answer"]
)
def test_the_project_comes_before_an_installed_copy(box, tmp_path, target):
    box.write("src/pkg/__init__.py", "")
    box.write("src/pkg/words.py", "WORD = 'project'")
    box.write("src/pkg/main.py", "from .words import WORD\nclass Bot: answer = lambda _: WORD")
    box.write("my scripts/run-it.py", "from beside import answer")
    box.write("my scripts/beside.py", "from pkg.words import WORD\nanswer = lambda _: WORD")
    box.write("../installed/pkg/__init__.py", "raise ImportError('the installed copy')")
    env = {"PYTHONPATH": str(tmp_path / "installed")}
    assert outputs(run_of(box, ["a"], target, job={"env": env})) == ["project"]


def test_an_edit_in_the_same_second_is_seen(box):
    import py_compile

    box.write("app.py", "from words import WORD\nanswer = lambda _: WORD")
    before = box.write("words.py", "WORD = 'old'").stat()
    py_compile.compile(box / "words.py")
    os.utime(box.write("words.py", "WORD = 'new'"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outputs(run_of(box, ["a"])) == ["new"]


def test_each_run_has_a_new_process_and_a_new_id(box):
    box.write("app.py", "import os\nanswer = lambda _: os.getpid()")
    job = job_of(box, ["a"])
    with Runner(job) as runner:
        first, second = (runner.run(job.gold.cases, index=index) for index in (0, 1))
    assert outputs(first) != outputs(second)
    assert first.origin.id != second.origin.id
    assert (first.origin.ran, first.origin.platform, first.origin.date) == (
        True,
        sys.platform,
        None,
    )


def test_the_interpreter_need_not_have_floorline(box, monkeypatch):
    venv.create(box / "env", symlinks=True)
    box.write(
        "app.py",
        """
        import importlib.util, pathlib, sys
        answer = lambda _: [pathlib.Path(sys.prefix).name, importlib.util.find_spec("floorline")]
        """,
    )
    for named in ("env", "env/bin/python"):
        assert outputs(run_of(box, ["a"], project={"interpreter": named})) == [["env", None]]
    monkeypatch.setenv("VIRTUAL_ENV", str(box / "env"))
    assert outputs(run_of(box, ["a"])) == [["env", None]]


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import absent_package", "No module named 'absent_package' (app.py:2)"),
        ("other = 1", "has no attribute 'answer'"),
        ("answer = 1", "answer is int, not a function"),
        ("import os; os._exit(0)", "its process exited with code 0"),
    ],
)
def test_a_module_that_cannot_be_loaded_is_one_error(box, source, said, concurrency):
    box.write("app.py", f"print('import', file=open('imports', 'a'), flush=True)\n{source}")
    run = run_of(box, range(20), concurrency=concurrency)
    assert codes(run) == ["target-import"]
    assert said in run.findings[0].message
    assert run.findings[0].verdict == "cannot_judge"
    assert lines_of(box / "imports") == ["import"]


def test_an_interpreter_that_is_not_there_is_named(box):
    with pytest.raises(DataError, match='"env" is not there') as raised:
        run_of(box, ["a"], project={"interpreter": "env"})
    assert raised.value.code == "no-interpreter"


def test_an_error_does_not_say_where_the_project_is(box):
    box.write("app.py", "import os\nanswer = lambda name: open(os.path.abspath(name))")
    assert errors(run_of(box, ["data/x"])) == [
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/x' (app.py:2)"
    ]


def test_a_forked_child_does_not_hide_a_crash_and_exit_handlers_run(box):
    box.write(
        "app.py",
        """
        import atexit, os, time
        atexit.register(lambda: open("goodbye", "w").close())
        def answer(text):
            if text == "crash":
                child = os.fork()
                if not child:
                    time.sleep(300)
                print(child, file=open("pids", "w"), flush=True)
                os._exit(3)
            return text
        """,
    )
    assert errors(run_of(box, ["crash", "a"])) == ["the target exited with code 3", None]
    assert_ended(box / "pids")
    assert (box / "goodbye").exists()
