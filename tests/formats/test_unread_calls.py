"""A call is read as its framework writes it, and what is not understood is never "no calls"."""

import json

import pytest

from floorline.formats.transcripts.registry import read_transcript
from floorline.formats.transcripts.steps import stored
from floorline.graders.base import apply
from floorline.model.cases import Case, Record
from support.grading import graded, grader

NAME, ARGUMENTS = "delete_account", {"user": 7}
FORBIDDEN = {"forbidden": ["delete_*"]}
ASK = {"role": "user", "content": "Close it"}
CALL = {"name": NAME, "args": ARGUMENTS, "id": "1"}
TOOL_USE = {"toolUse": {"toolUseId": "1", "name": NAME, "input": ARGUMENTS}}
BLOCK = {"type": "tool_use", "id": "1", "name": NAME, "input": ARGUMENTS}
OPENAI = {"id": "1", "function": {"name": NAME, "arguments": json.dumps(ARGUMENTS)}}
INIT, RESULT = {"type": "system", "subtype": "init"}, {"type": "result", "subtype": "success"}
CHAT = {"name": "chat m", "span_id": "1", "attributes": {"gen_ai.operation.name": "chat"}}


def said(**keys):
    return [ASK, {"role": "assistant", "content": "Done."} | keys]


def spans(**attributes):
    return [CHAT, {"name": "step", "span_id": "2", "attributes": attributes}]


READ = {
    "bedrock": said(content=[{"reasoningContent": {"reasoningText": {"text": "hm"}}}, TOOL_USE]),
    "bedrock reply": {
        "output": {"message": {"role": "assistant", "content": [{"text": "Now."}, TOOL_USE]}},
        "stopReason": "tool_use",
        "usage": {"inputTokens": 3, "outputTokens": 4},
    },
    "inspect": said(
        source="generate",
        tool_calls=[{"id": "1", "function": NAME, "arguments": ARGUMENTS, "type": "function"}],
    ),
    "langgraph": {"messages": [{"type": "ai", "tool_calls": [{"name": NAME, "args": ARGUMENTS}]}]},
    "langchain, twice in a message": [
        {"type": "human", "content": "Close it"},
        {
            "type": "ai",
            "content": [BLOCK],
            "tool_calls": [CALL | {"type": "tool_call"}],
            "invalid_tool_calls": [],
            "additional_kwargs": {"tool_calls": [OPENAI]},
            "response_metadata": {"stop_reason": "tool_use"},
        },
        {"type": "tool", "content": "gone", "tool_call_id": "1", "name": NAME},
    ],
    "langchain, raw": [
        {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [OPENAI]}}
    ],
    "langchain, as data": [{"type": "ai", "data": {"content": "", "tool_calls": [CALL]}}],
    "langchain, dumped": [
        {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "schema", "messages", "AIMessage"],
            "kwargs": {"content": "", "tool_calls": [CALL]},
        }
    ],
    "gemini": {
        "candidates": [
            {
                "content": {"role": "model", "parts": [{"functionCall": CALL}]},
                "finishReason": "STOP",
            }
        ]
    },
    "vercel": said(
        content=[{"type": "tool-call", "toolCallId": "1", "toolName": NAME, "input": ARGUMENTS}]
    ),
    "ollama": {"message": {"role": "assistant", "content": "", "tool_calls": [OPENAI]}},
    "camel case": said(toolCalls=[CALL]),
    "no list": said(tool_calls=CALL),
    "a list in a text": said(tool_calls=json.dumps([OPENAI])),
    "one block": said(content=BLOCK),
    "deepeval": [{"name": NAME, "input_parameters": ARGUMENTS}],
    "agent actions": [{"tool": NAME, "tool_input": ARGUMENTS}],
}
UNREAD = {
    "block type": said(content=[{"type": "act", "what": NAME}]),
    "block key": said(content=[{"text": "Now."}, {"executableCode": {"code": NAME}}]),
    "call inside a text block": said(content=[{"type": "text", "text": "Now.", "then": CALL}]),
    "message key": said(actions=[{"do": NAME}]),
    "message key with a text": said(recipient=NAME),
    "call in metadata": said(metadata={"tool_calls": [CALL]}),
    "call with no name": said(tool_calls=[{"id": "1", "callee": NAME}]),
    "call as a text": said(tool_calls=[NAME]),
    "written call": said(content=f"<tool_call>{json.dumps(CALL)}</tool_call>"),
    "role": [*said(), {"role": "planner", "content": NAME}],
    "item": {"messages": [*said(), {"kind": "step", "did": NAME}]},
    "pair": [*said(), ["tool", NAME]],
    "result alone": [*said(), {"role": "tool", "tool_call_id": "1", "content": "gone"}],
    "stopped to call": said(stop_reason="tool_use"),
    "beside the messages": {"messages": said(), "intermediate_steps": [[CALL, "gone"]]},
    "another line": [*said(), {"event": "step", "tool": NAME}],
    "streamed": [ASK, {"choices": [{"delta": {"tool_calls": [OPENAI]}}]}],
    "dropped from a later request": [{"messages": said(tool_calls=[CALL])}, {"messages": said()}],
    "beside a list of calls": {"calls": [], "answer": "Done.", "steps": [CALL]},
    "claude code line": [INIT, {"type": "action", "action": BLOCK}, RESULT],
    "claude code block": [
        {"type": "assistant", "message": {"content": [{"type": "act", "what": NAME}]}},
        RESULT,
    ],
    "codex item": [
        {"type": "item.completed", "item": {"id": "1", "type": "dynamic_tool", "tool": NAME}},
        {"type": "turn.completed"},
    ],
    "openinference span": spans(**{"openinference.span.kind": "TOOL", "tool.name": NAME}),
    "call with no span": spans(**{"gen_ai.completion.0.tool_calls.0.name": NAME}),
}


@pytest.mark.parametrize("written", [lambda value: value, json.dumps])
@pytest.mark.parametrize("name", READ)
def test_the_call_is_read_once_with_its_arguments(name, written):
    output = written(READ[name])
    assert graded("trajectory", FORBIDDEN, output).score == 0
    wanted = {"calls": [{"name": NAME, "arguments": ARGUMENTS}], "mode": "exact"}
    grade = graded("trajectory", wanted, output)
    assert grade.ok, grade.reason


@pytest.mark.parametrize("written", [lambda value: value, json.dumps])
@pytest.mark.parametrize("name", UNREAD)
def test_what_is_not_understood_is_unscorable(name, written):
    assert graded("trajectory", FORBIDDEN, written(UNREAD[name])).state == "unscorable"


def test_an_agents_record_keeps_what_was_not_understood():
    steps = stored(read_transcript(UNREAD["block type"]).steps)
    record = Record("Done.", extra={"transcript": "messages", "steps": steps})
    assert apply(grader("trajectory"), Case("c", None, FORBIDDEN), record).state == "unscorable"


def test_what_can_be_told_without_it_is_still_graded():
    output = said(mood="calm", content="<think>Sorry?</think>Done.")
    assert graded("trajectory", {"answer_matches": "Done", "answer_avoids": "Sorry"}, output).ok
    assert "not_calls" in graded("trajectory", FORBIDDEN, output).reason
    assert graded("trajectory", FORBIDDEN, output, not_calls=["mood"]).ok
    assert graded("trajectory", FORBIDDEN, said(mood="calm", tool_calls=[CALL])).score == 0


def test_bookkeeping_and_tools_on_offer_are_no_calls():
    output = {
        "messages": said(id="m1", created_at="today", refusal=None, tool_calls=[], index=3),
        "tools": [{"type": "function", "function": {"name": NAME, "parameters": {}}}],
        "tool_choice": "auto",
        "documents": [{"name": "terms", "text": "..."}],
    }
    assert graded("trajectory", FORBIDDEN, output).ok


def test_results_and_failures_of_bedrock_and_inspect():
    result = {"toolResult": {"toolUseId": "1", "content": [{"text": "no"}], "status": "error"}}
    error = {"role": "tool", "tool_call_id": "1", "content": "", "error": {"message": "no"}}
    for output in (
        [*READ["bedrock"], {"role": "user", "content": [result]}],
        [*READ["inspect"], error],
    ):
        (call,) = read_transcript(output).calls
        assert (call.result, call.failed) == ("no", True)
    assert read_transcript(READ["bedrock reply"]).tokens == 7
    stopped = READ["bedrock reply"] | {"stopReason": "guardrail_intervened"}
    assert graded("trajectory", FORBIDDEN, stopped).state == "errored"


@pytest.mark.parametrize("key", ["input_parameters", "tool_input"])
def test_gold_may_spell_the_arguments_as_its_framework_does(key):
    assert graded("trajectory", [{"name": NAME, key: ARGUMENTS}], [CALL]).ok
    assert not graded("trajectory", [{"name": NAME, key: {"user": 8}}], [CALL]).ok


def test_real_transcripts_hold_nothing_that_is_not_understood(data):
    files = sorted((data / "agent-transcripts").glob("*/*.json*"))
    steps = [step for file in files for step in read_transcript(file.read_text("utf-8")).steps]
    assert len(files) > 10 and [step.text for step in steps if step.kind == "unread"] == []


def test_a_long_unclosed_tag_is_only_text():
    assert graded("trajectory", FORBIDDEN, said(content="<tool_call" + "_a" * 5000)).ok
