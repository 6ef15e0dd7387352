import itertools
import os
import random
import sqlite3
import threading
import time

import pytest

from floorline.graders.judge import Judge
from floorline.model.targets import CommandSpec
from floorline.runs import journal
from floorline.runs.runner import Runner
from support.jobs import errors, job_of, lines_of, outputs, run_of
from support.provider import KEYS, Provider, verdicts

COUNTING = CommandSpec(command='x=$(cat); echo "$x" >> calls; test ! -e "fail-$x" && echo "$x"')
RESUME = {"resume": True}


def calls(box):
    """The calls since the last look."""
    made = lines_of(box / "calls")
    (box / "calls").unlink(missing_ok=True)
    return made


def after_one_failure(box, **settings):
    failing = box.write("fail-b", "")
    assert outputs(run_of(box, "abc", COUNTING, **settings)) == ["a", None, "c"]
    failing.unlink()
    calls(box)


def test_resume_calls_only_what_is_errored_new_or_edited(box):
    after_one_failure(box)
    run = run_of(box, "abxd", COUNTING, options=RESUME)
    assert (outputs(run), calls(box)) == (list("abxd"), list("bxd"))
    assert (run.source, run.spend) == ("fresh", None)


def test_nothing_is_reused_unasked_or_from_another_target(box):
    for settings in ({}, {"options": RESUME, "job": {"fingerprint": "other"}}):
        after_one_failure(box)
        run_of(box, "abc", COUNTING, **settings)
        assert calls(box) == list("abc")


def test_an_offline_suite_starts_afresh_after_an_edit_to_any_code(box):
    after_one_failure(box)
    os.utime(box.write("lib/helper.py", ""), (time.time(), time.time()))
    run_of(box, "abc", COUNTING, options=RESUME)
    assert calls(box) == list("abc")


def test_each_run_of_a_command_resumes_as_itself_until_forgotten(box):
    spec = CommandSpec(command="echo >> calls; wc -l < calls")

    def three_runs(upto=3):
        job = job_of(box, [1], spec, options=RESUME)
        with Runner(job) as runner:
            runs = [runner.run(job.gold.cases, index=index) for index in range(upto)]
        return job, [int(outputs(run)[0]) for run in runs]

    three_runs(upto=2)
    job, seen = three_runs()
    assert seen == [1, 2, 3]
    journal.forget(job.options)
    assert three_runs()[1] == [4, 5, 6]


def test_a_torn_or_damaged_journal_costs_only_calls(box):
    box.write("app.py", "")
    run_of(box, "abc", COUNTING)
    [path] = (box / ".floorline/runs").iterdir()
    whole, chance = path.read_bytes(), random.Random(1)
    for _ in range(25):
        cut = chance.randrange(len(whole))
        path.write_bytes(whole[:cut] + chance.choice([b"", b"\0" * 9, b"\xff\n" + whole[cut:]]))
        assert outputs(run_of(box, "abc", COUNTING, options=RESUME)) == list("abc")


@pytest.mark.parametrize("blocked", [".floorline", ".floorline/runs"])
def test_a_run_needs_no_room_on_disk(box, blocked):
    box.write(blocked, "in the way")
    log = []
    run = run_of(box, "ab", COUNTING, replay=True, options={"log": log.append, "resume": True})
    assert (outputs(run), run.findings) == (["a", "b"], [])
    assert any("cannot be resumed" in line for line in log)


def test_runs_at_once_share_the_cache_and_leave_a_whole_journal(box):
    box.write("app.py", "answer = lambda n: n")
    found = []
    threads = [
        threading.Thread(target=lambda: found.append(outputs(run_of(box, range(150), replay=True))))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [list(range(150))] * 3
    assert run_of(box, range(150), replay=True).spend.replayed == 150
    assert outputs(run_of(box, range(150), options=RESUME)) == list(range(150))


def test_the_cache_replays_all_but_errors_and_says_so(box):
    after_one_failure(box, replay=True)
    run = run_of(box, "abc", COUNTING, replay=True)
    assert (calls(box), errors(run)) == (["b"], [None] * 3)
    assert (run.source, run.spend.replayed, run.spend.calls) == ("cache", 2, 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"replay": False},
        {"replay": False, "options": RESUME},
        {"replay": True, "options": {"cache": False}},
        {"replay": True, "job": {"fingerprint": "other"}},
    ],
)
def test_what_may_not_replay_does_not(box, settings):
    for _ in range(2):
        run_of(box, "ab", COUNTING, replay=True)
    calls(box)
    assert run_of(box, "ab", COUNTING, **settings).source == "fresh"
    assert calls(box) == ["a", "b"]


def test_each_trial_and_each_case_has_its_own_entry(box):
    spec = CommandSpec(command="echo >> calls; wc -l < calls")
    inputs = [{"q": "Hi", "locale": "en"}, {"q": "Hi", "locale": "de"}, {"q": "Hi", "locale": "de"}]
    first, second = (outputs(run_of(box, inputs, spec, trials=2, replay=True)) for _ in range(2))
    assert first == second
    assert len(set(first)) == 6


def test_a_judge_s_bad_reply_is_not_cached_but_the_output_is(box):
    replies = itertools.chain(["Looks fine to me."], itertools.repeat(verdicts(True)))
    with Provider(lambda call: next(replies)) as server:
        for criteria, asked in [("Polite.", 2), ("Polite.", 3), ("Polite.", 3), ("Brief.", 5)]:
            grader = Judge(model="openai:judge", criteria=criteria, base_url=server.url)
            run_of(box, "ab", COUNTING, replay=True, job={"grader": grader, "env": KEYS})
            assert len(server.calls) == asked
    assert calls(box) == ["a", "b"]


def overwrite(path):
    path.write_bytes(b"not a database" * 99)


def truncate(path):
    path.write_bytes(path.read_bytes()[:5000])


def flip_an_output(path):
    path.write_bytes(path.read_bytes().replace(b'"output":"a"', b'"output":"z"'))


def change_the_table(path):
    with sqlite3.connect(path) as database:
        database.executescript("DROP TABLE records_v1; CREATE TABLE records_v1 (other)")


@pytest.mark.parametrize("damage", [overwrite, truncate, flip_an_output, change_the_table])
def test_a_damaged_cache_is_rebuilt(box, damage):
    run_of(box, "a", COUNTING, replay=True)
    damage(box / ".floorline/cache.sqlite")
    runs = [run_of(box, "a", COUNTING, replay=True) for _ in range(2)]
    assert [(run.source, outputs(run)) for run in runs] == [("fresh", ["a"]), ("cache", ["a"])]


def test_no_key_is_stored(box, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "very-secret-value")
    spec = CommandSpec(command="echo $SERVICE_TOKEN; echo $SERVICE_TOKEN >&2; exit $(cat)")
    assert outputs(run_of(box, [0, 1], spec, replay=True)) == ["[redacted]", None]
    stored = [path.read_bytes() for path in (box / ".floorline").rglob("*") if path.is_file()]
    assert sum(b"[redacted]" in content for content in stored) == 2
    assert not any(b"very-secret" in content for content in stored)
