"""Retries, rate limits and budgets, against a server on loopback."""

import itertools
import threading
import time

import pytest

from floorline.errors import DataError
from floorline.graders.judge import Judge
from floorline.model.cases import Record
from floorline.model.targets import HttpSpec, OutputsSpec
from floorline.runs import budget
from floorline.runs.runner import Runner
from support.jobs import codes, errors, job_of, lines_of, outputs, run_of
from support.provider import KEYS, USAGE, Provider, completion, failure, verdicts

LIVE = {"lane": "live", "options": {"live": True}}
PRICED = """
    import time
    def answer(cost):
        with open("calls", "a") as calls:
            print(cost, file=calls)
        time.sleep(0.01)
        return {"floorline_record": {"output": "a", "cost": cost}}
"""


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(budget, "FIRST_WAIT", 0.001)


def in_turn(*replies):
    """The replies in order, and then the last for ever."""
    queue = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda call: next(queue)


def http(server):
    return HttpSpec(http=server.root + "/answer")


def judged(server):
    grader = Judge(model="openai:judge", criteria="It is polite.", base_url=server.url)
    return {"job": {"grader": grader, "env": KEYS}, **LIVE}


def test_retry_after_is_obeyed_and_reported(box):
    times = []
    replies = in_turn(failure(429, {"retry-after": 1}), "fine")
    with Provider(lambda call: times.append(time.monotonic()) or replies(call)) as server:
        run = run_of(box, ["a"], http(server))
    assert errors(run) == [None]
    assert times[1] - times[0] >= 1
    assert (run.spend.calls, run.spend.retries) == (2, 1)


@pytest.mark.parametrize(
    ("reply", "calls"),
    [(failure(500), 3), (failure(400), 1), (failure(429, {"retry-after": 3600}), 1)],
)
def test_only_passing_faults_are_retried(box, reply, calls):
    with Provider(in_turn(reply)) as server:
        assert all(errors(run_of(box, ["a"], http(server), retries=2)))
    assert len(server.calls) == calls


def test_waits_grow_and_are_scattered():
    assert len({budget.backoff(0, None) for _ in range(9)}) > 1
    assert budget.backoff(3, None) > budget.backoff(1, None)
    assert budget.backoff(99, None) <= budget.LONGEST_BACKOFF


def test_it_slows_down_to_what_the_server_allows(box):
    room = threading.Semaphore(2)

    def reply(call):
        if not room.acquire(blocking=False):
            return failure(429)
        time.sleep(0.02)
        room.release()
        return "fine"

    with Provider(reply) as server:
        run = run_of(box, range(40), http(server), concurrency=16, retries=10)
    assert errors(run) == [None] * 40
    assert run.spend.retries < 60


@pytest.mark.parametrize("on_missing", ["unscored", "fail"])
def test_a_bad_key_stops_the_run_and_keeps_what_finished(box, on_missing):
    with Provider(in_turn("fine", "fine", failure(401))) as server:
        run = run_of(box, range(50), http(server), on_missing=on_missing, **LIVE)
    assert len(server.calls) == 3
    assert [finding.verdict for finding in run.findings] == ["cannot_judge"]
    assert "2 of 50 cases had finished." in run.findings[0].details
    assert sum(output is not None for output in outputs(run)) == 2
    assert sum(map(bool, errors(run))) == (48 if on_missing == "fail" else 0)


def test_a_halt_does_not_sit_out_another_case_s_wait(box):
    with Provider(in_turn(failure(503, {"retry-after": 100}), failure(401))) as server:
        assert run_of(box, range(9), http(server), concurrency=2).findings
    assert len(server.calls) == 2


def test_max_calls_covers_retries(box):
    with Provider(in_turn(failure(500))) as server:
        run = run_of(box, range(9), http(server), max_calls=7, concurrency=4)
    assert (len(server.calls), codes(run)) == (7, ["budget-spent"])


def test_max_calls_covers_every_run_and_may_be_met_exactly(box):
    box.write("app.py", PRICED)
    job = job_of(box, [1, 1, 1], max_calls=6)
    with Runner(job) as runner:
        runs = [runner.run(job.gold.cases, index=index) for index in range(3)]
    assert list(map(codes, runs)) == [[], [], ["budget-spent"]]
    assert len(lines_of(box / "calls")) == runner.spend.calls == 6


def test_max_calls_covers_the_judge_and_resume_asks_only_what_is_left(box):
    box.write("app.py", PRICED)
    with Provider(in_turn(verdicts(True))) as server:
        run = run_of(box, [1, 2, 3], max_calls=3, concurrency=8, **judged(server))
        assert (codes(run), len(server.calls)) == (["budget-spent"], 1)
        run = run_of(box, [1, 2, 3], **judged(server) | {"options": {"live": True, "resume": True}})
    assert (lines_of(box / "calls"), len(server.calls)) == (["1", "2", "3"], 3)
    assert (codes(run), run.spend.calls) == ([], 6)


@pytest.mark.parametrize(("limit", "calls"), [(0, 0), (0.35, 3), (1.0, 10), (2.0, 20)])
def test_max_cost_is_never_passed_at_any_concurrency(box, limit, calls):
    box.write("app.py", PRICED)
    run = run_of(box, [0.1] * 20, max_cost=limit, concurrency=8, **LIVE)
    assert len(lines_of(box / "calls")) == calls
    assert codes(run) == ([] if calls == 20 else ["budget-spent"])
    assert run.spend.cost == (pytest.approx(calls / 10) if calls else None)


def test_an_unknown_price_is_never_zero(box):
    box.write("app.py", PRICED)
    assert run_of(box, [0.1, None], **LIVE).spend.cost is None
    run = run_of(box, [None] * 20, max_cost=100, concurrency=8, **LIVE)
    assert (codes(run), run.spend.calls) == (["unknown-price"], 1)


@pytest.mark.parametrize(
    ("costs", "limit", "said"),
    [([0, None], 5, ["unpriced-target"]), ([0, 0.1], 5, []), ([None, None], None, [])],
)
def test_a_judged_target_that_max_cost_cannot_see_is_named(box, costs, limit, said):
    box.write("app.py", PRICED)
    with Provider(in_turn(completion(verdicts(True), usage=USAGE | {"cost": 0.01}))) as server:
        run = run_of(box, costs, max_cost=limit, **judged(server))
    assert (codes(run), len(server.calls)) == (said, 2)


def test_a_live_suite_needs_permission_before_its_setup(box):
    with pytest.raises(DataError) as raised:
        run_of(box, [1], lane="live", setup="touch ran")
    assert raised.value.code == "needs-live"
    assert not (box / "ran").exists()


def test_given_records_are_only_judged_and_the_plan_is_right(box):
    given = {"c00000": [Record("a")], "c00001": [Record(error="crashed")]}
    with Provider(in_turn(verdicts(True))) as server:
        job = job_of(box, range(3), OutputsSpec(), **judged(server))
        with Runner(job) as runner:
            assert runner.planned_calls(job.gold.cases, given) == 1
            run = runner.run(job.gold.cases, given=given)
            assert runner.planned_calls(job.gold.cases, run.records) == 0
        both = job_of(box, range(3), trials=2, **judged(server))
    assert (len(server.calls), list(run.records)) == (1, list(given))
    assert Runner(both).planned_calls(both.gold.cases) == 12
    assert run.origin.date
