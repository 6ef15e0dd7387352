"""`--resume` after SIGKILL gives the result of a search that was never broken."""

import os
import shlex
import signal

import pytest

from support.jobs import wait_until
from support.searches import calibrate, codes, script, search

CODE = "add(*[['bravo', 'charlie'], ['zulu'], ['delta', 'echo']][round - 1])"
STEPS = ".floorline/optimize/words/steps.jsonl"
STALLING = """
        if os.environ.get("STALL_AT") == str(len(open(log).readlines())):
            open(log + ".stalled", "w").close()
            __import__("time").sleep(60)
    word = """


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_killed_in_a_round_and_again_in_the_final_part(words, calls, tmp_path):
    words.edit("app.py", "\n    word = ", STALLING)
    command = shlex.join(script(CODE))
    unbroken = search(words, proposer=command, rounds=3)
    whole = len(calls())
    arguments = ["optimize", "words", "--edit", "prompt.txt", "--proposer", command, "--rounds", 3]
    stalled = tmp_path / "calls.log.stalled"
    for flags, at in (([], whole + 200), (["--resume"], 2 * whole - 20)):
        env = {"STALL_AT": str(at), "TMPDIR": str(tmp_path)}
        with words.start(*arguments, *flags, env=env) as process:
            wait_until(stalled.exists)
            assert codes(search(words, CODE)) == ["search-running"]
            process.send_signal(signal.SIGKILL)
        stalled.unlink()
        with (words / STEPS).open("ab") as steps:
            steps.write(b'{"type":"Ran","round":')
    resumed = search(words, proposer=command, rounds=3, resume=True)
    assert unbroken.improved and resumed.to_json() == unbroken.to_json()
    assert words.read(STEPS).count('"type":"Looked"') == 1
    assert len(calls()) - 2 * whole <= 2 * 24


def test_only_the_same_search_is_resumed(words):
    assert search(words, "add('zulu')", resume=True).exit_code == 0
    assert codes(search(words, "add('zulu')", resume=True, rounds=2)) == ["cannot-resume"]
    good = words.read(STEPS)
    for damaged in (good.replace('"format":1', '"format":2'), good.replace("Ran", "Run"), "[\n"):
        words.write(STEPS, damaged)
        assert codes(search(words, "add('zulu')", resume=True)) == ["cannot-resume"]
    words.write(STEPS, good)
    words.edit("app.py", '"?"', '"!"')
    assert codes(search(words, "add('zulu')", resume=True)) == ["cannot-resume"]


def test_the_originals_failed_cases_are_asked_again(words, calls, monkeypatch):
    outage = '\n    assert not (os.environ.get("DOWN") and "echo" in question)\n    word = '
    words.edit("app.py", "\n    word = ", outage)
    calibrate(words)
    monkeypatch.setenv("DOWN", "1")
    assert codes(search(words, "learn()")) == ["unhealthy-run"]
    monkeypatch.delenv("DOWN")
    before = len(calls())
    assert search(words, "learn()", resume=True).improved
    assert all(question.endswith("echo") for question in calls()[before : before + 7])
