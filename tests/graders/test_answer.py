"""The step before every grader: which part of an output, and of the gold, is the answer."""

import json

import pytest

import floorline
from floorline.errors import UsageError
from floorline.formats.reasoning import without_reasoning
from floorline.graders.base import apply
from floorline.graders.judge import read_verdicts
from floorline.model.cases import Case, Record
from support.grading import graded, grader
from support.loading import cases_in, golds, refusal

MARKED = [
    "<think>{}</think>{}",
    "\n<think>\n{}\n</think>\n\n{}\n",
    "{}</think>{}",
    "<thinking>{}</thinking> {}",
    "<THINK>{}</THINK>{}",
    '<thought signature="x">{}</thought>{}',
    "<reasoning>{}</reasoning>\n{}",
    "<scratchpad>{}</scratchpad>{}",
    "<seed:think>{}</seed:think>{}",
    "<think>a <reflection>b</reflection> {}</think>{}",
    "<think>first</think><think>{}</think>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "analysis{}assistantfinal{}",
    "<|channel>thought\n{}<channel|>{}",
    "Thinking...\n{}\n...done thinking.\n\n{}",
    "```thinking\n{}\n```\n{}",
    "<unused94>thought\n{}<unused95>{}",
    "<|inner_prefix|>{}<|inner_suffix|>{}",
    '<details type="reasoning" done="true">{}</details>\n{}',
]


@pytest.mark.parametrize("form", MARKED)
def test_only_the_answer_is_graded(form):
    assert not graded("checks", {"contains": "Oslo"}, form.format("Oslo or Bergen?", "Bergen")).ok
    assert graded("label", "billing", form.format("sales, perhaps", "billing")).ok


@pytest.mark.parametrize("form", [form for form in MARKED if form.strip().endswith("{}")])
def test_a_judge_may_reason_before_its_verdicts(form):
    reply = form.format('{"verdicts": [true]}?', '{"verdicts": [false]}')
    assert [verdict.is_true for verdict in read_verdicts(reply, [True])] == [False]


@pytest.mark.parametrize(
    "output",
    [
        "Bergen <think>Oslo?</think>",
        "Bergen\n<think>Or was it Oslo",
        "[Reasoning] <think>Oslo?</think>Bergen",
        [{"type": "thinking", "thinking": "Oslo?"}, {"type": "text", "text": "Bergen"}],
        {"answer": "<think>Oslo?</think>Bergen"},
        {"role": "assistant", "reasoning_content": "Oslo?", "content": "Bergen"},
        {"choices": [{"message": {"reasoning_content": "Oslo?", "content": "Bergen"}}]},
        {"content": {"parts": [{"thought": True, "text": "Oslo?"}, {"text": "Bergen"}]}},
        [{"role": "assistant", "content": "<think>Oslo?</think>Bergen"}],
        ["<think>Oslo?</think>Bergen"],
    ],
)
def test_reasoning_elsewhere_in_an_output(output):
    assert graded("checks", {"contains": "Bergen", "lacks": "Oslo"}, output).ok


@pytest.mark.parametrize(
    "output",
    [
        "I think so [1] <b>really</b>",
        "Open it with <think> and go on.",
        "Wrap it in `<think>` and `</think>`.",
        "[Reasoning] It rains. [Answer] Bergen",
        '{"tag": "</think>", "city": "Oslo"}',
        {"reasoning": "it rains", "city": "Bergen"},
    ],
)
def test_what_only_resembles_reasoning_is_left_alone(output):
    assert without_reasoning(output) is output


@pytest.mark.parametrize("output", ["<think>It is Oslo, or", "<think>Oslo</think>\n"])
def test_reasoning_with_no_answer_loses(output):
    grade = graded("checks", {"lacks": "Bergen"}, output)
    assert (grade.state, grade.score) == ("scored", 0)
    assert "all reasoning" in grade.reason


def test_a_suite_that_asks_about_the_markers_sees_them():
    output = "<think>Oslo?</think>Bergen"
    assert not graded("checks", {"lacks": "<think>"}, output).ok
    assert graded("checks", None, output, pattern=r"^<think>.*<\/think>").ok
    assert graded("exact", "Bergen", output, extract="</think>(.*)").ok
    assert graded("checks", {"contains": "Oslo"}, output, keep_reasoning=True).ok
    skills = {"skills": [{"type": "reasoning"}, {"type": "recall"}]}
    assert graded("exact", skills, skills).ok


def test_a_custom_grader_gets_the_answer_unless_it_names_the_markers(box):
    box.write("plain.py", "def grade(output):  # no </think> here\n    return output == 'b'\n")
    box.write("own.py", "def grade(output):\n    return output.split('</think>')[1] == 'b'\n")
    case, record = Case("c"), Record("<think>a</think>b")
    assert apply(grader("plain:grade", box.root), case, record).ok
    assert not apply(grader("plain:grade", box.root, keep_reasoning=True), case, record).ok
    assert apply(grader("own:grade", box.root), case, record).ok


def test_a_judge_is_asked_about_the_answer_and_a_reply_about_the_whole_still_stands():
    options = {"model": "openai:m", "criteria": "It is polite."}
    judge, before = grader("judge", **options), grader("judge", keep_reasoning=True, **options)
    case, output = Case("c", "Hello"), "<think>how dull</think>Good day"
    assert "how dull" not in json.dumps(judge.hearing(case, Record(output)).questions[0].messages)
    for asker in (judge, before):
        entry = {"asked": asker.hearing(case, Record(output)).questions[0].digest, "reply": "true"}
        record = Record(output, extra={"judge": entry})
        assert apply(judge, case, record).ok and not judge.is_due(case, record)


def test_the_last_match_of_extract():
    output, pattern = "Answer: A. No, wait. Answer: B", r"Answer: (\w)"
    assert graded("exact", "A", output, extract=pattern).ok
    assert graded("exact", "B", output, extract=pattern, extract_match="last").ok
    with pytest.raises(UsageError):
        grader("exact", extract_match="last")


def test_the_answer_is_read_out_of_the_gold(box):
    rows = [
        {"id": "a", "expected": "6*7=42 pens\n#### 42", "output": "42"},
        {"id": "b", "expected": "7", "output": "7"},
    ]
    options = {"extract_gold": "#### (.+)"}
    assert golds(cases_in(box, "c.jsonl", rows, **options)) == {"a": "42", "b": "7"}
    assert refusal(cases_in, box, "c.jsonl", rows, extract_gold="@(.)").code == "bad-grader"
    report = floorline.score(box.root / "c.jsonl", grader="label", options=options)
    assert report.suites["default"].metrics["overall"]["accuracy"].value == 1
