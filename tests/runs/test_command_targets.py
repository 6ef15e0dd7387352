import json
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError, UsageError
from floorline.model.targets import CommandSpec
from floorline.runs import process
from floorline.runs.process import fill
from floorline.runs.runner import Runner
from support.jobs import (
    assert_ended,
    codes,
    errors,
    is_running,
    job_of,
    lines_of,
    outputs,
    run_of,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the commands are for sh")


def command(text, **keys):
    return CommandSpec(command=text, **keys)


@pytest.mark.parametrize("cat", ["cat", ["cat"]])
def test_the_input_is_stdin_and_stdout_is_the_output(box, cat):
    long = "x" * 300_000
    run = run_of(box, ["é\n\nb\r\n", {"q": [1]}, 7, long, "\n", ""], command(cat), concurrency=2)
    assert outputs(run) == ["é\n\nb", '{"q":[1]}', "7", long, "", None]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_fault_costs_its_own_case_only(box, concurrency):
    expected = {
        "echo fine": None,
        "exit 3": "the command exited with code 3",
        "echo half; echo why >&2; exit 1": "the command exited with code 1: why",
        "kill -9 $$": "the command was killed by SIGKILL",
        "yes": "the command printed more than the limit and was stopped",
        "yes >&2": "the command printed more than the limit and was stopped",
        "echo $$ >> pids; sleep 300 & echo $! >> pids; wait": "the command timed out after 2 s",
        "sleep 300 & echo $! >> pids; echo left": None,
    }
    log = []
    run = run_of(
        box,
        expected,
        command(["sh"]),
        concurrency=concurrency,
        timeout=2,
        options={"log": log.append},
    )
    assert errors(run) == list(expected.values())
    assert outputs(run) == ["fine", *[None] * 6, "left"]
    assert "why" in log
    assert len(log) < 100_000
    assert_ended(box / "pids")


def test_ok_exits_and_a_command_that_reads_nothing(box):
    assert outputs(run_of(box, ["x" * 300_000], command("echo a; exit 1", ok_exits=(1,)))) == ["a"]


def test_a_program_that_is_not_there_is_one_error(box):
    run = run_of(box, range(9), command(["./no-such-program"]))
    assert codes(run) == ["command-not-started"]
    assert "no-such-program: No such file" in run.findings[0].message


@given(st.text("a $`'\"\\;{}()\n*é", max_size=8), st.sampled_from(["{v}", "'{v}'", '"{v}"']))
def test_an_argument_stays_one_literal_word(tmp_path_factory, value, place):
    filled = fill(f"printf '%s|' {place} 'it\\' {place}x", {"v": value})
    done = process.run(filled, cwd=tmp_path_factory.getbasetemp())
    assert done.stdout.decode() == f"{value}|it\\|{value}x|"


def test_only_declared_names_are_filled():
    args = {"k": 3, "on": True}
    assert fill("awk '{print}' ${k} {other} {k} {on}", args) == "awk '{print}' ${k} {other} 3 true"
    assert fill(["x", "--k={k}", "{input}"], args) == ["x", "--k=3", "{input}"]


def test_setup_runs_once_and_its_server_lasts_until_the_end(box):
    setup = "echo {name} $DOCS >> built; sleep 300 & echo $! > pids"
    job = job_of(
        box, [1], command("cat built"), setup=setup, args={"name": "a"}, job={"env": {"DOCS": "b"}}
    )
    with Runner(job) as runner:
        assert [outputs(runner.run(job.gold.cases, index=n)) for n in (0, 1)] == [["a b"]] * 2
        assert is_running(box.read("pids"))
    assert_ended(box / "pids")


def test_no_case_runs_after_a_failed_setup(box):
    with pytest.raises(DataError, match="`setup` exited with code 2: no index") as raised:
        run_of(box, [1], command("touch ran"), setup="echo no index; exit 2")
    assert raised.value.code == "setup-failed"
    assert not (box / "ran").exists()


def rows(*answers):
    return [{"id": f"c{n:05}", "output": answer} for n, answer in enumerate(answers)]


def harness(text="echo >> calls; cp made.jsonl out/o.jsonl", **keys):
    return command(text, writes="out/o.jsonl", **keys)


def test_a_harness_runs_once_a_trial(box):
    box.write("made.jsonl", rows("a", "b"))
    assert outputs(run_of(box, range(3), harness(), trials=2)) == ["a", "a", "b", "b", None, None]
    assert len(lines_of(box / "calls")) == 2


def test_a_harness_may_write_its_own_trials(box):
    box.write("made.jsonl", [{"id": "c00000", "trial": n, "output": n} for n in range(3)])
    assert outputs(run_of(box, [0], harness(), trials=3)) == [0, 1, 2]
    assert len(lines_of(box / "calls")) == 1


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("true", "harness-wrote-nothing"),
        ("cp made.jsonl out/o.jsonl; exit 1", "harness-failed"),
        ("cp made.jsonl out/o.jsonl; sleep 300", "harness-failed"),
    ],
)
def test_an_old_or_half_made_file_is_never_read(box, text, code):
    box.write("made.jsonl", rows("a"))
    box.write("out/o.jsonl", rows("stale"))
    run = run_of(box, [0], harness(text), timeout=1)
    assert (codes(run), outputs(run), run.findings[0].verdict) == ([code], [None], "cannot_judge")
    assert all(errors(run))


def test_a_harness_may_exit_as_declared(box):
    box.write("made.jsonl", rows("a"))
    assert outputs(
        run_of(box, [0], harness("cp made.jsonl out/o.jsonl; exit 1", ok_exits=(1,)))
    ) == ["a"]


@pytest.mark.parametrize(
    "name",
    [
        "cases.jsonl",
        "x/../cases.jsonl",
        "link",
        "floorline.toml",
        "evals/floors.toml",
        "evals/baselines/s.jsonl",
        "evals",
        "harness.py",
        ".git/HEAD",
    ],
)
def test_writes_never_deletes_what_is_not_the_harness_s(box, name):
    kept = ["cases.jsonl", "floorline.toml", "evals/floors.toml", "evals/baselines/s.jsonl"]
    kept += ["harness.py", ".git/HEAD"]
    for file in kept:
        box.write(file, "mine")
    (box / "link").symlink_to("cases.jsonl")
    with pytest.raises(UsageError) as raised:
        run_of(box, [0], command("true", writes=name))
    assert raised.value.code == "unsafe-writes"
    assert {box.read(file) for file in kept} == {"mine"}


def test_two_runs_at_once_each_read_their_own_file(box):
    found = {}

    def run(answer):
        row = json.dumps(rows(answer)[0])
        spec = harness("echo {row} > out/o.jsonl; sleep 0.2")
        found[answer] = outputs(run_of(box, [0], spec, args={"row": row}))

    threads = [threading.Thread(target=run, args=[answer]) for answer in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {"a": ["a"], "b": ["b"]}


def test_only_a_whole_harness_run_is_replayed(box):
    for answers, source in [("a", "fresh"), ("a", "fresh"), ("ab", "fresh"), ("ab", "cache")]:
        box.write("made.jsonl", rows(*answers))
        run = run_of(box, range(2), harness(), replay=True)
        assert run.source == source
    assert outputs(run) == ["a", "b"]
