"""Crashes, signals, shards and clusters, as a user meets them."""

import contextlib
import json
import signal
import sys
from functools import partial

import pytest

from support.jobs import assert_ended, lines_of, wait_until
from support.provider import Provider, failure

if sys.platform == "win32":
    pytest.skip("needs POSIX signals and sh", allow_module_level=True)

LIVE = 'lane = "live"\nconcurrency = 1\ndepends_on = ["app.py"]'
APP = """
    import os, subprocess, time

    def answer(text):
        with open("calls", "a") as calls:
            print(text, file=calls)
        if os.path.exists("stall") and len(open("calls").readlines()) == int(open("stall").read()):
            child = subprocess.Popen(["sleep", "300"])
            with open("pids", "w") as pids:
                print(os.getpid(), child.pid, sep="\\n", file=pids)
            time.sleep(300)
        if text == "7" and os.path.exists("crash"):
            os._exit(0)
        return "wrong" if int(text) % 5 == 0 else text
"""


def project(box, target='python = "app:answer"', settings="", cases=20):
    box.write("app.py", APP)
    rows = [
        {"id": n, "input": str(n), "expected": str(n), "kind": "ab"[n % 2]} for n in range(cases)
    ]
    box.write("cases.jsonl", rows)
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\naccuracy = 0.7\n")
    box.write(
        "floorline.toml",
        f'[suites.s]\ncases = "cases.jsonl"\ngrader = "exact"\nslices = ["kind"]\n'
        f"target = {{ {target} }}\n{settings}\n",
    )


def journalled(box):
    """A call is a list. The header and the files that were read are objects."""
    journals = (box / ".floorline/runs").glob("*.jsonl")
    return sum(line.startswith("[") for path in journals for line in lines_of(path))


@contextlib.contextmanager
def stalled(box, *args, **popen):
    """The command, once its target has started a child and hangs."""
    with box.start(*args, **popen) as process:
        try:
            wait_until(lambda: process.poll() is not None or len(lines_of(box / "pids")) == 2)
            assert process.poll() is None, process.communicate()
            yield process
        finally:
            process.terminate()


def killed_at(box, call, *args):
    box.write("stall", str(call))
    box.write(".gitignore", "stall\n")  # or it is a file that the target read, and that changed
    box.git("init", "-q")
    with stalled(box, *args) as process:
        wait_until(lambda: journalled(box) == call - 1)
        process.kill()
    assert_ended(box / "pids")
    for name in ("stall", "calls"):
        (box / name).unlink()


def hear_ctrl_c():
    """A job in a shell's background starts with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def results(result):
    suite = result.json["suites"]["s"]
    return suite["metrics"], suite["health"]


@pytest.mark.parametrize(("settings", "flags"), [("", []), (LIVE, ["--live", "--no-cache"])])
def test_resume_after_sigkill_gives_the_unbroken_report(box, settings, flags):
    project(box, settings=settings)
    killed_at(box, 9, "run", *flags)
    resumed = box.json("run", "--resume", *flags).expect(0)
    assert lines_of(box / "calls") == sorted(map(str, range(20)))[8:]
    assert box.json("run", "--resume", *flags).expect(0).out == resumed.out
    assert len(lines_of(box / "calls")) == 12 + 20  # a finished command leaves nothing to resume


def test_calibrate_resumes_in_the_middle_of_its_third_run(box):
    project(box, settings=LIVE)
    killed_at(box, 46, "calibrate", "--live", "--runs", 4)
    result = box.json("calibrate", "--live", "--runs", 4, "--resume").expect(0)
    assert len(lines_of(box / "calls")) == 4 * 20 - 45
    assert result.json["suites"]["s"]["runs"] == 4


@pytest.mark.parametrize(
    ("number", "target", "settings"),
    [
        (signal.SIGINT, 'python = "app:answer"', ""),
        (signal.SIGTERM, 'python = "app:answer"', "concurrency = 3"),
        (signal.SIGTERM, 'command = "sh stall.sh"', ""),
        (signal.SIGKILL, 'command = "sh stall.sh"', ""),
        (signal.SIGINT, 'command = "sh stall.sh", writes = "out.jsonl"', ""),
        (signal.SIGTERM, 'command = "cat"', 'setup = "sh stall.sh"'),
    ],
)
def test_a_signal_leaves_no_process_behind(box, number, target, settings):
    project(box, target, settings, cases=1)
    box.write("stall", "1")
    box.write(
        "stall.sh", "cat; trap '' INT TERM; echo $$ > pids; sleep 300 & echo $! >> pids; wait"
    )
    with stalled(box, "gate", preexec_fn=hear_ctrl_c) as process:
        process.send_signal(number)
        _, said = process.communicate(timeout=60)
    assert (process.returncode, b"Traceback" in said) == (-9 if number == 9 else 130, False)
    assert_ended(box / "pids")


def test_four_shards_and_a_local_cluster_equal_one_process(box):
    pytest.importorskip("distributed")
    project(box, settings="max_unjudged = 1")
    box.write("crash", "")
    alone = results(box.json("gate").expect(0))
    assert alone[1]["errored"] == 1
    for number in range(1, 5):
        box.cli("run", "--shard", f"{number}/4", "--save", f"shards/{number}.json").expect(0)
    assert results(box.json("gate", "--from", "shards").expect(0)) == alone
    on_cluster = box.json("gate", "--scheduler", "local").expect(0)
    assert results(on_cluster) == alone
    (box / "shards/3.json").unlink()
    assert "missing-shard" in box.json("gate", "--from", "shards").expect(3).codes


def test_errors_are_not_cached_and_the_gate_never_replays_a_live_suite(box):
    down = {"3", "4"}
    with Provider(lambda call: failure(500) if call.body in down else call.body) as server:
        target = f'http = "{server.root}/", body = "{{{{ input }}}}"'
        project(box, target, f"retries = 0\n{LIVE}", cases=6)
        box.json("run", "--live").expect(3)
        down.clear()
        suite = box.json("run", "--live").expect(0).json["suites"]["s"]
        assert sorted(call.body for call in server.calls[6:]) == ["3", "4"]
        assert (suite["source"], suite["spend"]["replayed"]) == ("cache", 4)
        assert box.json("gate", "--live").expect(0).json["suites"]["s"]["source"] == "fresh"
        assert len(server.calls) == 6 + 2 + 6


def test_a_full_disk_does_not_cost_the_verdict(box):
    import resource

    project(box, 'command = "cat"', LIVE)
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    result = box.json("run", "--live", preexec_fn=full).expect(0)
    assert result.metric("s", "accuracy")["value"] == 1
    assert "cannot be resumed" in result.err
    assert "cache.sqlite is not used" in result.err


def test_a_stopped_run_is_never_a_regression(box):
    project(box, settings='max_calls = 3\non_missing = "fail"\nmax_unjudged = 20')
    assert "budget-spent" in box.json("gate").expect(3).codes


def test_one_arm_s_server_is_gone_before_the_next_arm_sets_up(box):
    box.write(
        "serve.py",
        """
        import fcntl, os, sys, time
        port = open("port", "w")
        fcntl.flock(port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        print("serving", sys.argv[1], flush=True)
        if not os.fork():
            time.sleep(300)
        """,
    )
    setup = json.dumps([sys.executable, "serve.py", "{n}"])
    project(box, 'command = "cat"', f"setup = {setup}\narms.a.args.n = 1\narms.b.args.n = 2", 2)
    (box / "evals/floors.toml").unlink()
    result = box.json("run").expect(0)
    assert list(result.json["suites"]) == ["s/a", "s/b"]
    assert "serving 2" in result.err
