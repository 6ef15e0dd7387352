"""`batch`: a Python target that is called on lists."""

import pytest

import floorline
from floorline.graders.judge import Judge
from floorline.runs.runner import Runner
from support.jobs import codes, errors, job_of, lines_of, outputs, records, run_of
from support.provider import KEYS, Provider, verdicts

APP = """
    import os, time
    def answer(inputs):
        with open("calls", "a") as calls:
            print(*inputs, sep="", file=calls)
        {}
        return [x.upper() for x in inputs]
"""


def app(box, line="pass"):
    box.write("app.py", APP.replace("{}", line))


def calls(box):
    made = lines_of(box / "calls")
    (box / "calls").unlink(missing_ok=True)
    return made


def test_each_trial_is_sent_in_lists_and_a_dry_run_counts_them(box):
    app(box)
    run = run_of(box, "abcde", batch=2, trials=2, lane="live", options={"live": True})
    assert outputs(run) == list("AABBCCDDEE")
    assert calls(box) == ["ab", "cd", "e"] * 2
    job = job_of(box, "abcde", batch=2, trials=2)
    assert Runner(job).planned_calls(job.gold.cases) == run.spend.calls == 6


@pytest.mark.parametrize(
    ("fault", "said", "concurrency"),
    [
        ("if 'f' in inputs: raise ValueError('no f')", "ValueError: no f (app.py:5)", 1),
        ("if 'f' in inputs: os._exit(7)", "exited with code 7", 1),
        ("if 'f' in inputs: os._exit(7)", "exited with code 7", 2),
        ("inputs = [x for x in inputs if x != 'f']", "empty list", 1),
        ("return [KeyError(x) if x == 'f' else x.upper() for x in inputs]", "KeyError", 1),
        ("return [object() if x == 'f' else x.upper() for x in inputs]", "no JSON form", 1),
    ],
)
def test_a_batch_that_fails_is_narrowed_to_its_bad_case(box, fault, said, concurrency):
    app(box, fault)
    run = run_of(box, "abcdefgh", batch=4, concurrency=concurrency)
    assert outputs(run) == [*"ABCDE", None, *"GH"]
    assert said in errors(run)[5] and codes(run) == []


def test_a_hang_is_narrowed_and_cases_share_their_batch_s_time(box):
    app(box, "time.sleep(300 if 'd' in inputs else 0.2)")
    run = run_of(box, "abcd", batch=2, timeout=1.0)
    assert outputs(run) == [*"ABC", None] and "timed out" in errors(run)[3]
    first, second, alone, _ = (record.latency for record in records(run))
    assert 0.1 <= first == second <= 0.5 and alone >= 0.2


def test_a_batch_with_no_bad_case_is_answered_and_warned_of(box):
    app(box, "if len(inputs) > 2: raise MemoryError")
    run = run_of(box, "abcdefgh", batch=4)
    assert (outputs(run), codes(run)) == (list("ABCDEFGH"), ["batch-split"])


@pytest.mark.parametrize(
    "reply",
    [
        "inputs[1:]",
        "inputs[:2]",
        "inputs + ['z']",
        "['labels', 'scores']",
        "''.join(inputs)",
        "dict.fromkeys(inputs, 1)",
        "set(inputs)",
        "None",
    ],
)
def test_a_reply_that_does_not_fit_is_never_joined(box, reply):
    app(box, f"return {reply}")
    run = run_of(box, "abc", batch=3)
    assert outputs(run) == [None] * 3 and all(errors(run))


def test_arrays_series_frames_and_generators_are_lists(box):
    pytest.importorskip("pandas")
    box.write(
        "app.py",
        """
        import numpy as np, pandas as pd
        def answer(inputs):
            return {
                "a": np.array([[0.5, 0.5], [1, np.nan]], "float32"),
                "c": pd.Series([1, 2], index=[9, 8]),
                "e": pd.DataFrame({"x": [1, 2], "y": ["p", "q"]}),
                "g": (np.int64(n) for n in (3, 4)),
                "i": np.float64(2),
            }[inputs[0]]
        """,
    )
    frame = [{"x": 1, "y": "p"}, {"x": 2, "y": "q"}]
    found = outputs(run_of(box, "abcdefghij", batch=2))
    assert found == [[0.5, 0.5], [1, "NaN"], 1, 2, *frame, 3, 4, None, None]


def test_a_budget_stops_between_batches_and_resume_asks_for_the_rest(box):
    app(box, "return [{'floorline_record': {'output': x, 'cost': 1.0}} for x in inputs]")
    for limit in ({"max_calls": 2}, {"max_cost": 5.0}):
        run = run_of(box, "abcdef", batch=2, **limit)
        assert (outputs(run), codes(run)) == ([*"abcd", None, None], ["budget-spent"])
        assert calls(box) == ["ab", "cd"]
    live = {"lane": "live", "options": {"resume": True, "live": True}}
    run = run_of(box, "abcdef", batch=2, **live)
    assert (outputs(run), calls(box), run.spend.cost) == (list("abcdef"), ["ef"], 6.0)


def test_the_cache_holds_cases_and_not_batches(box):
    app(box)
    run_of(box, "abc", batch=3, replay=True)
    run = run_of(box, "axcy", batch=3, replay=True)
    assert (outputs(run), calls(box)) == (list("AXCY"), ["abc", "xy"])


def test_a_judge_sees_each_output_of_a_batch(box):
    app(box)
    with Provider(lambda _: verdicts(True)) as provider:
        judge = Judge(model="openai:j", criteria="Right.", base_url=provider.url)
        job = {"grader": judge, "env": KEYS}
        run = run_of(box, "abc", batch=3, job=job, lane="live", options={"live": True})
    assert calls(box) == ["abc"] and len(provider.calls) == 3
    assert all(record.extra for record in records(run))


@pytest.mark.parametrize(
    "target", ['{ command = "cat" }', '{ python = "a:b", chat = true }', '{ outputs = "o.csv" }']
)
def test_other_targets_refuse_a_batch(box, target):
    suite = f'[suites.s]\ncases = "c.csv"\ngrader = "exact"\nbatch = 8\ntarget = {target}\n'
    with pytest.raises(floorline.UsageError, match=r"suites\.s\.batch"):
        floorline.run(config=box.write("floorline.toml", suite))
