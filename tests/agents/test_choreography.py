import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from floorline.errors import DataError, UsageError
from floorline.fakes import Worker, WorkerFailed
from floorline.graders.base import apply
from floorline.graders.building import build
from floorline.model.cases import Case, Record
from floorline.model.suites import GraderSpec

RULES = {
    "transitions": {"plan": ["build"], "build": ["review", "stop"], "review": ["build", "done"]},
    "start": ["plan"],
    "required": ["plan", "build", "review"],
    "final": ["done"],
    "on_failure": ["stop"],
    "carry": {"* -> builder": ["plan.steps"]},
    "required_handoffs": ["lead -> builder"],
    "max_visits": {"build": 2},
    "max_handoffs": 2,
}


def grader_of(options=RULES):
    return build(GraderSpec("choreography", options), Path())


def grade(output, gold=None, options=RULES):
    case = Case("c", expected=gold)
    return apply(grader_of(options).prepare([case]), case, Record(output))


def phases(*names):
    return [{"event": "phase", "phase": name} for name in names]


def handoff(id, **changed):
    sent = {"id": id, "from": "lead", "to": "builder", "with": {"plan": {"steps": 2}}}
    return {"event": "handoff", **sent, **changed}


def reply(id, status="ok"):
    return {"event": "reply", "id": id, "status": status}


def run(*middle, after=("review", "done")):
    return [*phases("plan", "build"), *middle, *phases(*after)]


ASKED = (handoff(1), reply(1))


@pytest.mark.parametrize(
    "events",
    [
        run(*ASKED),
        run(handoff(1), handoff(2), reply(2.0), {"event": "log"}, reply("1")),
        run(handoff(1), reply(1, "timeout"), handoff(2), reply(2)),
        run(handoff(1), reply(1, "failed"), handoff(2, to="spare", replaces=1), reply(2)),
        run(handoff(None), {"type": "reply", "from": "builder", "to": "lead"}),
        "starting\r\n" + "".join(json.dumps(event) + "\r\n" for event in run(*ASKED)),
        {"events": run(*ASKED)},
    ],
)
def test_a_sound_run_passes(events):
    graded = grade(events)
    assert (graded.ok, graded.reason) == (True, "")


@pytest.mark.parametrize(
    ("events", "part", "why"),
    [
        (run(*ASKED, after=["done"]), "phases", "skipped the phase review"),
        (run(*ASKED, after=["review", "build", "done"]), "transitions", "build -> done is not"),
        (phases("review") + run(*ASKED), "phases", "did not come in the order"),
        (run(*ASKED)[1:], "transitions", "starts in build"),
        (run(*ASKED, after=["review"]), "phases", "ended in review"),
        (run(handoff(1)), "answered", "never answered"),
        (run(handoff(1), handoff(1), reply(1)), "answered", "never answered"),
        (run(handoff(1), reply(1, "failed")), "answered", "failed, and was dropped"),
        (run(handoff(1), reply(1) | {"error": "boom"}), "answered", "failed, and was dropped"),
        (run(reply(1), handoff(1)), "answered", "answers no open hand-off"),
        (run(handoff(1, **{"with": {"plan": {"steps": " "}}}), reply(1)), "handoffs", "not carry"),
        (run(*ASKED, handoff(2, to=None), reply(2)), "handoffs", "does not say both"),
        (run(), "handoffs", "no hand-off lead -> builder"),
        (run(*ASKED * 3), "loops", "3 times, and the limit is 2"),
        (run(*ASKED, after=["review", "build"] * 2 + ["review", "done"]), "loops", "build 3 times"),
        (run(*ASKED, *phases(None)), "transitions", "does not name it"),
        ("", "loops", "no events"),
    ],
)
def test_each_broken_rule_costs_its_part(events, part, why):
    graded = grade(events)
    assert (graded.state, graded.ok, dict(graded.tally)[f"score:{part}"]) == ("scored", False, 0)
    assert why in "\n".join(graded.details["problems"])


def test_gold_replaces_the_rules_that_it_names():
    escalated = run(handoff(1), reply(1, "failed"), after=["stop"])
    gold = {"required": [], "final": "stop", "forbidden": "review"}
    assert [grade(escalated, gold).ok, grade(escalated).ok] == [True, False]
    assert "forbidden phase review" in grade(run(*ASKED), gold).reason


def test_cut_off_events_and_no_rules_are_not_graded():
    assert grade('{"event": "phase", "phase": "plan"}\n{"event": "ha').state == "errored"
    assert grade(run(), options={}).state == "unscorable"


def span(start, code=0, **attributes):
    typed = [{"key": f"floorline.{k}", "value": {"stringValue": v}} for k, v in attributes.items()]
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 1)}
    return {
        "name": "s",
        "spanId": f"{start:x}",
        **times,
        "attributes": typed,
        "status": {"code": code},
    }


@pytest.mark.parametrize(("code", "why"), [(1, ""), (0, "never answered"), (2, "was dropped")])
def test_spans_are_events_too(code, why):
    sent = span(9, code, **{"from": "lead", "to": "builder", "with.plan.steps": "2"})
    entered = zip((1, 8, 11, 100), ("plan", "build", "review", "done"), strict=True)
    spans = [sent, *(span(start, phase=name) for start, name in entered)][::-1]
    graded = grade(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    assert graded.ok == (not why)
    assert why in graded.reason


def test_the_ideal_passes_and_every_corruption_loses():
    gold = {"required": ["plan", "build", "review", "build", "review"]}
    case = Case("c", expected=gold)
    assert grade(grader_of().ideal(case), gold).ok
    assert {grade(wrong, gold).score < 1 for wrong in grader_of().corrupt(case)} == {True}


def test_rules_that_could_never_apply_are_refused():
    with pytest.raises(UsageError, match='Did you mean "review"'):
        grader_of(RULES | {"forbidden": ["reveiw"]})
    with pytest.raises(UsageError, match="not a route"):
        grader_of({"carry": {"builder": ["plan"]}})
    with pytest.raises(DataError, match='Did you mean "required"'):
        grade([], {"requierd": ["plan"]})


def test_a_fake_worker_follows_its_cues_and_repeats_the_last():
    worker = Worker("fail:down", "stall:0.01", {"reply": {"n": 1}})
    with pytest.raises(WorkerFailed, match="down"):
        worker("a")
    with pytest.raises(TimeoutError):
        worker("b")
    assert [worker("c"), worker("d"), worker.requests] == [{"n": 1}, {"n": 1}, list("abcd")]
    for cue in ("repyl", "stall:soon", {"reply": 1, "fail": 2}):
        with pytest.raises(ValueError, match=r"not a cue|seconds"):
            Worker(cue)


def test_a_stalled_coroutine_can_be_timed_out():
    async def ask_twice(worker):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(worker.acall(), 0.02)
        return await worker.acall()

    assert asyncio.run(ask_twice(Worker("stall", "reply"))) == "ok"


def test_the_fake_command_remembers_its_place(tmp_path):
    def ask(*words):
        command = [sys.executable, "-m", "floorline.fakes", *map(str, words)]
        done = subprocess.run(command, input="task", capture_output=True, text=True)
        return done.returncode, done.stdout

    cues = ("fail", "stall:0", "reply:a: b")
    assert [ask(*cues, "--state", tmp_path) for _ in cues] == [(1, ""), (124, ""), (0, "a: b\n")]
    assert (tmp_path / "request-3").read_text() == "task"
    assert ask(*cues)[0] == 2


BACK = handoff(None, **{"from": "builder", "to": "lead"})


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        ([handoff(1), BACK], ""),
        ([handoff(1), BACK, handoff(2), BACK | {"id": 3}], ""),
        ([handoff(1), BACK, handoff(2)], "the hand-off 2 lead -> builder was never answered"),
        ([handoff(1), BACK | {"status": "failed"}], "failed, and was dropped"),
        ([*ASKED, handoff(2), BACK], "the hand-off 2 lead -> builder was never answered"),
    ],
)
def test_with_no_replies_handing_back_is_the_answer(middle, reason):
    result = grade(run(*middle))
    assert result.ok == (not reason)
    assert reason in result.reason


def test_a_line_that_names_no_kind_goes_by_its_keys():
    bare = [{k: v for k, v in e.items() if k != "event"} for e in run(handoff(1), BACK)]
    assert grade(bare).ok
    assert "never answered" in grade(run(*ASKED, bare[2])).reason
    assert grade(run(*ASKED, {"phase": "build", "level": "info"})).ok


def test_a_hand_off_under_another_name_is_not_passed_over():
    assert grade(run(*ASKED, handoff(2, event="handoff_sent"))).state == "unscorable"
