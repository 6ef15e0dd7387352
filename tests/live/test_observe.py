"""A grader with effects needs nothing of the runner but `Grader.observe`."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import pytest

from floorline.graders.base import Grader
from floorline.model.cases import Case, GoldSet, Record
from floorline.model.grades import Grade
from floorline.model.targets import ModelSpec
from floorline.runs.runner import Runner
from support.jobs import codes, records
from support.provider import KEYS, failure

CASES = [Case("a", "one"), Case("b", "two")]
ECHO = 'target = { command = "cat" }\nconcurrency = 1\n'


@dataclass(frozen=True, kw_only=True)
class Votes(Grader):
    observes = "output"
    asks_model = True
    needs_gold = False

    def model_spec(self):
        return ModelSpec(model="openai:m")

    def model_calls(self):
        return 3

    def observe(self, case, record, effects):
        votes = (record.extra or {}).get("votes", [])
        while len(votes) < 3:
            votes = [*votes, effects.ask([{"role": "user", "content": record.output}]).output]
            yield {"votes": votes}

    def is_current(self, case, record):
        return len((record.extra or {}).get("votes", [])) == 3

    def grade(self, case, record):
        return Grade.passed() if self.is_current(case, record) else Grade.unscorable("too few")


@dataclass(frozen=True, kw_only=True)
class Program(Grader):
    observes = "output"

    def observe(self, case, record, effects):
        ran = effects.run(["{python}", "-"], stdin=record.output.encode(), capture=True)
        yield {"ran": ran._asdict()}

    def is_current(self, case, record):
        return "ran" in (record.extra or {})


@pytest.fixture
def voted(job, server):
    def run(keys="", replay=False, **options):
        with Runner(dataclasses.replace(job(ECHO + keys, **options), grader=Votes())) as runner:
            return runner.planned_calls(CASES), runner.run(CASES, replay=replay), runner.spend

    return run


def test_the_plan_the_spend_and_the_server_count_every_call(voted, server):
    planned, run, spend = voted()
    assert (planned, spend.calls, len(server.calls)) == (8, 8, 6)
    assert [record.extra["votes"] for record in records(run)] == [["one"] * 3, ["two"] * 3]


def test_a_budget_stops_between_calls_and_resume_asks_only_for_the_rest(voted, server):
    _, run, _ = voted("max_calls = 3")
    assert (codes(run), len(server.calls)) == (["budget-spent"], 2)
    _, run, _ = voted(resume=True)
    assert (codes(run), len(server.calls)) == ([], 6)


def test_each_call_is_retried_by_itself(voted, server):
    replies = iter(["first", failure(503, {"retry-after": "0"})])
    server.reply = lambda _: next(replies, "later")
    _, run, spend = voted()
    assert (records(run)[0].extra["votes"], spend.retries) == (["first", "later", "later"], 1)


def test_what_was_observed_is_replayed(voted, server):
    voted(replay=True)
    _, run, _ = voted(replay=True)
    assert (run.source, len(server.calls)) == ("cache", 6)


def test_a_harness_with_no_price_is_not_taken_to_be_free(job, box, server):
    box.write("made.jsonl", [{"id": case.id, "output": case.input} for case in CASES])
    keys = 'target = { command = "cp made.jsonl out.jsonl", writes = "out.jsonl" }\nmax_cost = 1'
    with Runner(dataclasses.replace(job(keys), grader=Votes(), gold=GoldSet(CASES))) as runner:
        run = runner.run(CASES)
    assert (codes(run), server.calls) == (["unknown-price"], [])


def ran(job, source, keys=""):
    given = {"a": [Record(output=source)]}
    with Runner(dataclasses.replace(job(keys), grader=Program())) as runner:
        assert runner.planned_calls(CASES[:1], given) == 0
        return records(runner.run(CASES[:1], given=given))[0].extra["ran"]


def test_a_command_runs_in_a_scratch_folder_that_is_removed(job, box):
    note = box / "where"
    found = ran(job, f"import os; open({str(note)!r}, 'w').write(os.getcwd()); print(os.getcwd())")
    assert (found["exit_code"], found["stdout"].strip()) == (0, ".")
    assert not Path(note.read_text()).exists()


def test_a_command_that_hangs_is_stopped(job):
    found = ran(job, "import time; time.sleep(300)", "timeout = 0.2")
    assert (found["exit_code"], found["stopped"]) == (None, "timed out after 0.2 s")


def test_a_key_that_a_command_prints_is_not_recorded(job, server):
    found = ran(job, "import os; print(os.environ['OPENAI_API_KEY'])")
    assert KEYS["OPENAI_API_KEY"] not in str(found)
    assert found["stdout"].strip() == "[redacted]"
