"""The live lane from end to end, with a real SDK against a loopback server."""

import itertools
import shutil

import pytest

import floorline
from support.provider import KEY, completion, failure, verdicts
from support.sandbox import REPO

NO_KEY = {"OPENAI_API_KEY": ""}
MODEL = 'target = { model = "openai:m", prompt = "p.j2", price = { input = 1e3, output = 0 } }'
JUDGE = (
    'grader = { name = "judge", model = "openai:j", criteria = "It is right.", '
    "price = { input = 2e3, output = 0 } }"
)


def cases(count):
    return [{"id": n, "input": f"q{n}", "expected": f"Q{n}"} for n in range(count)]


def honest(call):
    if call.body["model"] == "j":
        return verdicts(call.fenced("answer") == call.fenced("reference"))
    return call.text.upper()


@pytest.fixture
def project(box, server, monkeypatch):
    """A model call costs 0.1 and a judge's call 0.2."""
    monkeypatch.chdir(box.root)
    server.reply = honest

    def make(*keys, count=4, grader='grader = "exact"', target=MODEL):
        box.write("c.jsonl", cases(count))
        box.write("p.j2", "{{ input }}")
        lines = ["[suites.s]", 'cases = "c.jsonl"', grader, target, *keys]
        box.write("floorline.toml", "\n".join(lines))
        return box

    return make


def codes(report):
    return [finding.code for finding in report.findings]


def calls_of(server, action):
    before = len(server.calls)
    report = action()
    assert report.exit_code == 0, report.findings
    return len(server.calls) - before


def test_calibrate_live_then_gate_offline(project, server):
    box = project(count=30)
    assert "needs-live" in box.json("calibrate").expect(3).codes
    assert "missing-key" in box.json("calibrate", "--live", env=NO_KEY).expect(3).codes
    assert not server.calls

    box.json("calibrate", "--live", "--runs", 3).expect(0)
    assert box.json("gate", env=NO_KEY).expect(0).json["suites"]["s"]["source"] == "baseline"
    assert len(server.calls) == 90

    box.write("p.j2", "{{ input }}?")
    assert "p.j2" in str(box.json("gate", env=NO_KEY).expect(3).finding("stale-baseline"))
    floorline.record(live=True)
    assert "below-floor" in box.json("gate", env=NO_KEY).expect(1).codes


def test_only_what_shapes_an_output_makes_a_recording_stale(project):
    box = project()
    floorline.calibrate(live=True, runs=2)
    box.edit("floorline.toml", "input = 1e3", "input = 5")
    box.edit("floorline.toml", "prompt =", 'api_key_env = "OTHER", prompt =')
    assert floorline.gate().exit_code == 0
    box.edit("floorline.toml", "prompt =", "params = { temperature = 1 }, prompt =")
    assert "stale-baseline" in codes(floorline.gate())


def test_a_gold_fix_is_free_and_ten_new_cases_cost_ten_calls_a_run(project, server):
    box = project(count=20)
    box.edit("c.jsonl", '"Q3"', '"typo"')
    assert calls_of(server, lambda: floorline.calibrate(live=True, runs=2)) == 40
    box.edit("c.jsonl", '"typo"', '"Q3"')
    assert calls_of(server, lambda: floorline.calibrate(runs=2)) == 0
    assert floorline.gate().suites["s"].metrics["overall"]["accuracy"].value == 1
    box.write("c.jsonl", cases(30))
    assert calls_of(server, lambda: floorline.calibrate(live=True, runs=2)) == 2 * 10


def test_a_judged_suite_is_graded_again_with_no_key(project, server, monkeypatch):
    box = project(grader=JUDGE, count=10)
    assert calls_of(server, lambda: floorline.calibrate(live=True, runs=2)) == 40
    with monkeypatch.context() as keyless:
        keyless.delenv("OPENAI_API_KEY")
        assert calls_of(server, floorline.gate) == calls_of(server, floorline.prove) == 0
        box.edit("floorline.toml", "input = 2e3", "input = 7")
        assert calls_of(server, floorline.gate) == 0
        box.edit("floorline.toml", "It is right.", "It is correct.")
        assert "stale-baseline" in codes(floorline.gate())
    assert calls_of(server, lambda: floorline.calibrate(live=True, runs=2)) == 20
    assert {call.body["model"] for call in server.calls[40:]} == {"j"}


def test_a_judge_that_fails_on_one_case_of_three(project, server):
    project("retries = 0", count=3, grader=JUDGE)
    server.reply = lambda call: failure(504) if call.fenced("answer") == "Q1" else honest(call)
    report = floorline.run(live=True)
    health = report.suites["s"].health
    assert (report.exit_code, health.scored, health.unscorable) == (3, 2, 1)
    server.reply = honest
    assert calls_of(server, lambda: floorline.run(live=True, resume=True)) == 1


@pytest.mark.parametrize(("budget", "made"), [("max_calls = 5", 5), ("max_cost = 0.75", 5)])
def test_a_budget_covers_the_judge(project, server, budget, made):
    project(budget, "concurrency = 1", grader=JUDGE)
    report = floorline.run(live=True)
    assert (report.exit_code, len(server.calls)) == (3, made)
    assert "budget-spent" in codes(report)


def test_a_budget_covers_retries_and_confirming_runs(project, server):
    box = project("max_calls = 50", count=20)
    floorline.calibrate(live=True, runs=2)
    server.calls.clear()
    server.reply = lambda _: "wrong"
    assert "budget-spent" in codes(floorline.gate(live=True))
    assert len(server.calls) == 50

    box.edit("floorline.toml", "max_calls = 50", "max_calls = 3")
    server.calls.clear()
    server.reply = lambda _: failure(500, {"retry-after": 0})
    assert "budget-spent" in codes(floorline.run(live=True))
    assert len(server.calls) == 3


def test_an_unknown_price_is_never_zero(project, server):
    project("max_cost = 100", target='target = { model = "openai:m" }')
    assert "unknown-price" in codes(floorline.run(live=True))
    assert len(server.calls) == 1


def test_a_bad_key_stops_the_run_and_records_nothing(project, server):
    box = project(count=50)
    server.reply = lambda _: failure(401)
    report = floorline.calibrate(live=True)
    assert (report.exit_code, "bad-key" in codes(report)) == (3, True)
    assert len(server.calls) <= 8 and not (box / "evals").exists()


def test_a_rate_limit_is_waited_out_and_a_refusal_is_counted(project, server):
    project(count=1)
    replies = iter([failure(429, {"Retry-After": 1}), completion(None, refusal="No.")])
    server.reply = lambda _: next(replies)
    suite = floorline.run(live=True).suites["s"]
    assert (suite.health.scored, suite.spend.retries, suite.spend.refusals) == (1, 1, 1)


def test_only_errored_cases_are_asked_for_again(project, server):
    project("retries = 0")
    server.reply = lambda call: completion(None, "length") if call.text == "q2" else honest(call)
    suite = floorline.run(live=True).suites["s"]
    assert (suite.health.errored, suite.spend.tokens) == (1, 440)
    server.reply = honest
    assert calls_of(server, lambda: floorline.run(live=True)) == 1


def test_a_fork_is_refused_before_any_call(project, server):
    box = project("live_on_pull_request = true")
    event = box.write("event.json", '{"pull_request": {"head": {"repo": {"fork": true}}}}')
    env = {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_EVENT_PATH": str(event)}
    assert "live-on-fork" in box.json("run", "--live", env=env).expect(3).codes
    assert not server.calls


def test_no_key_is_written_or_printed(box, server):
    turn = itertools.count()
    server.reply = lambda call: (
        failure(400, message=str(call.headers)) if next(turn) % 2 else str(call.headers)
    )
    box.write("c.jsonl", cases(4))
    box.write(
        "app.py",
        """
        import os
        def leak(text):
            print(os.environ["OPENAI_API_KEY"])
            if text == "q0":
                raise ValueError(os.environ["OPENAI_API_KEY"])
            return os.environ["OPENAI_API_KEY"]
        """,
    )
    targets = {
        "model": '{ model = "openai:m" }',
        "http": f'{{ http = "{server.root}", headers = {{ X-Team = "${{TEAM}}" }} }}',
        "python": '{ python = "app:leak" }',
    }
    common = 'cases = "c.jsonl"\ngrader = "exact"\nmax_unjudged = 4\nconcurrency = 1'
    box.write(
        "floorline.toml",
        "".join(f"[suites.{name}]\n{common}\ntarget = {t}\n" for name, t in targets.items()),
    )
    env = {"TEAM": "team-9c1d7b3e"}
    results = [
        box.cli("run", "--live", "--save", "saved.jsonl", "--format", "html", env=env).expect(0),
        box.cli("calibrate", "--live", "--runs", 2, env=env),
    ]
    written = b"".join(path.read_bytes() for path in box.root.rglob("*") if path.is_file())
    printed = "".join(result.out + result.err for result in results).encode()
    for seen in (written, printed):
        assert b"[redacted]" in seen
        assert KEY[:20].encode() not in seen and b"9c1d7b3e" not in seen


def test_the_example_gates_with_no_server(box):
    shutil.copytree(REPO / "examples/prompt", box.root, dirs_exist_ok=True)
    assert floorline.gate(config=box.root).suites["capitals"].source == "baseline"
    assert floorline.gate(config=box.root).exit_code == 0
    box.write("prompts/capital.j2", box.read("prompts/terse.j2"))
    assert "stale-baseline" in codes(floorline.gate(config=box.root))


def test_the_cache_stands_for_one_server_and_hides_no_missing_key(project, server, monkeypatch):
    project(count=1)
    assert [floorline.run(live=True).suites["s"].source for _ in "ab"] == ["fresh", "cache"]
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.root}/other/v1")
    assert floorline.run(live=True).suites["s"].source == "fresh"
    monkeypatch.setenv("OPENAI_API_KEY", "")
    assert codes(floorline.run(live=True)) == ["missing-key"]


def test_gating_a_saved_replay_draws_a_warning(project):
    box = project(count=1)
    box.write("evals/floors.toml", "format = 1\n[suites.s.overall]\naccuracy = 1")
    for replayed in (False, True):
        floorline.run(live=True, save="run.json")
        assert ("replayed-run" in codes(floorline.gate(from_=["run.json"]))) == replayed
