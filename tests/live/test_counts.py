"""The dry run's count, the reported spend and the server's count agree."""

import json
import tempfile

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import floorline
from support.projects import call, expect, said
from support.sandbox import Sandbox

TARGETS = {
    "model": '{ model = "openai:target" }',
    "http": '{ http = "URL/ask" }\nlane = "live"',
    "turns": '{ model = "openai:target" }',
    "user": '{ model = "openai:target" }\nuser = { model = "openai:user", max_turns = 3 }',
}
JUDGE = 'name = "judge", model = "openai:judge", criteria = "x", reference = false'


def reply(asked):
    model = asked.body.get("model") if isinstance(asked.body, dict) else None
    return {"judge": "yes", "user": "###STOP###"}.get(model, json.dumps({"answer": "a"}))


def write(box, url, target, votes, trials, arms, fed):
    more = {"turns": {"turns": ["b"]}, "user": {"goal": "Ask."}}.get(target, {})
    gold = [{"id": 1, "expected": "a"}, {"id": 2, "expected": "a", "second": "n/a"}]
    box.write("c.jsonl", [{"input": "q", "second": "a"} | row | more for row in gold])
    fields = ['{ output = "answer" }', '{ output = "answer", expected = "second" }']
    graders = 'graders.right = { name = "exact", fields = { output = "answer" } }\n' + "".join(
        f"graders.j{n} = {{ {JUDGE}, votes = {count}, fields = {fields[n]} }}\n"
        for n, count in enumerate(votes)
    )
    shared = 'cases = "c.jsonl"\n' + ("arms = { a = {}, b = {} }\n" if arms else "")
    made = f"target = {TARGETS[target].replace('URL', url)}\ntrials = {trials}\n"
    made += 'depends_on = ["c.jsonl"]\n'
    if fed:
        made = f'target = {{ suite = "source" }}\n[suites.source]\n{shared}{made}grader = "exact"'
    box.write("floorline.toml", f"[suites.s]\n{shared}{graders}{made}")
    names = ["s/a", "s/b"] if arms else ["s"]
    box.write(
        "evals/floors.toml",
        "format = 1\n" + "".join(f'[suites."{n}".overall]\npass_rate = 0.5\n' for n in names),
    )


def spent(report):
    return sum(suite.spend.calls for suite in report.suites.values() if suite.spend)


COMMANDS = {"run": {"cache": False}, "gate": {}, "record": {"runs": 2}, "calibrate": {"runs": 2}}


@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])
@example("model", [3, 1], 2, False, True, ["gate"], False)
@example("user", [1], 1, True, True, ["record", "calibrate"], True)
@given(
    st.sampled_from(sorted(TARGETS)),
    st.lists(st.sampled_from([1, 3]), max_size=2),
    st.integers(1, 2),
    st.booleans(),
    st.booleans(),
    st.lists(st.sampled_from(sorted(COMMANDS)), min_size=1, max_size=2),
    st.booleans(),
)
def test_plan_report_and_server_agree(server, target, votes, trials, arms, fed, commands, both):
    server.reply = reply
    suites = ["s", "source"] if fed and both else ["s"]
    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(folder)
        write(box, server.root, target, votes, trials, arms, fed)
        for command in commands:
            server.calls.clear()
            options = COMMANDS[command] | {"live": True}
            planned = sum(call(box, command, *suites, dry_run=True, **options).calls.values())
            assert not server.calls
            report = call(box, command, *suites, **options)
            assert report.suites, said(report)
            assert spent(report) == len(server.calls)
            assert (
                len(server.calls) <= planned if target == "user" else len(server.calls) == planned
            )


@pytest.mark.parametrize("sides", [("a", "b"), ("out.jsonl", "b")])
@pytest.mark.parametrize("fed", [False, True])
def test_compare_reports_every_call_once(box, server, monkeypatch, sides, fed):
    server.reply = reply
    write(box, server.root, "model", [3], 1, True, fed)
    box.write("out.jsonl", [{"id": n, "answer": "a"} for n in (1, 2)])
    monkeypatch.chdir(box.root)
    report = expect(floorline.compare(*sides, suite="s", live=True), 0)
    assert spent(report) == len(server.calls) == (16 if sides[0] == "a" else 14)


def test_the_plan_of_a_resumed_run_is_a_bound(box, server):
    write(box, server.root, "model", [], 1, False, False)
    assert "at most 2 calls" in call(box, "run", live=True, dry_run=True, resume=True).summary
