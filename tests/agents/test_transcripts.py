import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from floorline.formats.transcripts.events import read_events
from floorline.formats.transcripts.registry import read_transcript
from floorline.formats.transcripts.steps import stored


def lines(*events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def names(transcript):
    return [call.name for call in transcript.calls]


@pytest.fixture(scope="module")
def real(data):
    folder = data / "agent-transcripts"
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    del expected["from"]
    return {name: ((folder / name).read_text("utf-8"), want) for name, want in expected.items()}


def as_expected(call, wanted):
    if isinstance(wanted, str):
        return call.name
    seen = {
        "name": call.name,
        "type": wanted.get("type") if "name" in wanted else call.name,
        "in_subagent": call.subagent,
        "input": call.arguments,
        "command": call.arguments.get("command"),
        "exit_code": call.exit_code,
        "status": "failed" if call.failed else "completed",
    }
    return {key: seen[key] for key in wanted}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"[warn] update available\n{text}\nDone in 3 s\n",
    ],
    ids=["as-is", "windows", "noisy"],
)
def test_every_real_transcript_gives_its_calls(real, saved):
    assert len(real) == 16
    for name, (text, want) in real.items():
        transcript = read_transcript(saved(text))
        assert (transcript.error, transcript.shows_calls) == (None, True), name
        pairs = zip(transcript.calls, want["tool_calls"], strict=True)
        assert [as_expected(*pair) for pair in pairs] == want["tool_calls"], name
        assert transcript.answer == want.get("final_text", transcript.answer), name
        assert transcript.cost == want.get("total_cost_usd", transcript.cost), name
        if "tool_errors" in want:
            assert sum(call.failed for call in transcript.calls) == want["tool_errors"]


def test_real_transcripts_that_are_cut_off_are_errors(real):
    for name, (text, _) in real.items():
        assert "cut off" in read_transcript(text[: len(text) * 3 // 4]).error, name
        if name.endswith(".jsonl"):
            assert "cut off" in read_transcript(text.rstrip().rpartition("\n")[0]).error, name


def test_spans_that_repeat_their_usage_are_counted_once(real):
    transcript = read_transcript(real["otel-jaeger/helm.json"][0])
    assert transcript.tokens == 1820 + 13 + 1956 + 117
    assert transcript.answer.startswith("There are two Helm releases")
    assert transcript.calls[0].arguments == {}


def test_tau_bench_gives_its_calls_although_ids_are_reused(data):
    folder = data / "tau-bench-airline"
    episodes = json.loads((folder / "gpt-4o-airline.tasks-0-9.json").read_bytes())
    expected = json.loads((folder / "expected.json").read_bytes())
    wanted = expected["tool_use in gpt-4o-airline.tasks-0-9.json"]["episodes"]
    for episode, want in zip(episodes, wanted, strict=True):
        transcript = read_transcript(episode["traj"])
        assert " ".join(names(transcript)) == want["tools_called"]
        errors = sum(call.result.startswith("Error") for call in transcript.calls)
        assert errors == want["tool_results_starting_Error"]


def said(*blocks, **fields):
    return {"type": "assistant", "message": {"id": "m", "content": list(blocks)}, **fields}


READ = {"type": "tool_use", "id": "t1", "name": "Read", "input": {"file_path": "a"}}
DONE = {"type": "result", "subtype": "success", "is_error": False, "result": "done"}
STARTED = {"type": "turn.started"}
ASKED = {"role": "user", "content": "hi"}


def span(operation, start=1, **more):
    attributes = {"gen_ai.operation.name": operation, **more.pop("attributes", {})}
    name = more.pop("name", operation)
    return {"name": name, "startTimeUnixNano": str(start), "attributes": attributes, **more}


def chat(message, finish="stop"):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("output", "why"),
    [
        (lines(said(READ), DONE | {"is_error": True, "result": "Overloaded"}), "Overloaded"),
        (lines(DONE | {"subtype": "error_max_turns"}), "error_max_turns"),
        (lines(DONE, said(READ)), "cut off"),
        (lines(said(READ))[:-9] + "\n" + lines(DONE), "line 1 is incomplete"),
        ('{"type":"system","subtype":"in', "cut off"),
        (lines(STARTED, {"type": "turn.failed", "error": {"message": "quota"}}), "quota"),
        (lines(STARTED, {"type": "error", "message": "stream lost"}), "stream lost"),
        (chat({"content": None}, "length"), "length"),
        ({"error": {"message": "bad key", "type": "auth"}}, "bad key"),
        ({"object": "chat.completion", "choices": None}, "no choices"),
        ({"role": "assistant", "content": [], "stop_reason": "max_tokens"}, "max_tokens"),
        ({"messages": [ASKED], "stop_reason": "max_tokens"}, "max_tokens"),
        ([ASKED, {"type": "error", "error": {"type": "x", "message": "busy"}}], "busy"),
        ({"object": "response", "status": "incomplete", "output": []}, "incomplete"),
        ([span("chat", status={"code": 2, "message": "429"})], "429"),
        ([span("chat", attributes={"gen_ai.response.finish_reasons": ["length"]})], "length"),
        ([span("invoke_agent", attributes={"error.type": "timeout"})], "timeout"),
    ],
)
def test_a_failure_or_a_cut_is_an_error(output, why):
    assert why in read_transcript(output).error


def test_claude_code_lines_that_repeat_are_counted_once():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 10, "output_tokens": 2}
    results = [DONE | {"total_cost_usd": cost, "usage": usage} for cost in (0.1, 0.25)]
    transcript = read_transcript(lines(said(READ), said(READ), {"type": "new"}, *results))
    assert (names(transcript), transcript.cost, transcript.tokens) == (["Read"], 0.25, 15)


def test_a_result_line_alone_does_not_show_the_calls():
    transcript = read_transcript(lines(DONE | {"num_turns": 4}))
    assert (transcript.answer, transcript.shows_calls) == ("done", False)


def test_only_a_line_feed_ends_a_line_and_half_a_character_is_replaced():
    text = lines(said(READ), DONE | {"result": "a\u2028b\x85c HALF"}).replace("HALF", "\\ud83d")
    assert read_transcript(text).answer == "a\u2028b\x85c \ufffd"


def test_codex_may_reconnect_and_reuse_ids_in_a_later_turn():
    call = {"id": "item_0", "type": "mcp_tool_call", "server": "s", "tool": "find"}
    turn = [STARTED, {"type": "item.completed", "item": call}]
    ended = {"type": "turn.completed", "usage": {"input_tokens": 5, "output_tokens": 1}}
    notice = {"type": "error", "message": "Reconnecting"}
    transcript = read_transcript(lines(*turn, notice, ended, *turn, ended))
    assert (transcript.error, names(transcript), transcript.tokens) == (None, ["find"] * 2, 12)


def test_responses_results_are_joined_by_call_id():
    output = [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "b", "call_id": "a", "name": "one", "arguments": "{}"},
        {"type": "function_call", "id": "a", "call_id": "b", "name": "two", "arguments": '{"x":'},
        {"type": "function_call_output", "call_id": "a", "output": "first"},
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "ok"}],
        },
    ]
    transcript = read_transcript({"object": "response", "status": "completed", "output": output})
    assert [(call.name, call.arguments, call.result) for call in transcript.calls] == [
        ("one", {}, "first"),
        ("two", '{"x":', None),
        ("web_search", {"query": "q"}, None),
    ]
    assert transcript.answer == "ok"


def test_a_log_of_chat_exchanges_gives_each_call_once():
    custom = {"content": None, "tool_calls": [{"id": "1", "custom": {"name": "sql", "input": "x"}}]}
    old = {"content": None, "function_call": {"name": "old", "arguments": "{}"}}
    log = lines(
        {"request": {"messages": [ASKED]}, "response": {"error": {"message": "busy", "code": 503}}},
        {"request": {"messages": [ASKED]}, "response": chat(custom, "tool_calls")},
        {"request": {"messages": [ASKED, {"role": "assistant", **custom}]}, "response": chat(old)},
    )
    transcript = read_transcript(log)
    assert (names(transcript), transcript.error) == (["sql", "old"], None)


def test_spans_are_ordered_by_start_time_as_a_number():
    late = span("execute_tool", 10, name="execute_tool late", spanId="AB")
    early = span("execute_tool", 9, name="execute_tool early", status={"code": "STATUS_CODE_ERROR"})
    spans = [late, early, late | {"spanId": "ab"}]
    transcript = read_transcript({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert [(c.name, c.failed, c.arguments) for c in transcript.calls] == [
        ("early", True, None),
        ("late", False, None),
    ]
    assert transcript.error is None
    printed = "\n".join(json.dumps(one, indent=4) for one in spans)
    assert names(read_transcript(printed)) == ["early", "late"]


@pytest.mark.parametrize(
    "text", ["", "All done.", '{"label": "a"}', '{"error": "no such user"}', "[1, 2]", '{"a": ']
)
def test_other_output_is_plain(text):
    transcript = read_transcript(text)
    assert (transcript.answer, transcript.error) == (text.strip(), None)
    assert not transcript.shows_calls
    assert read_transcript(text, "codex").error


KEYS = (
    "type role message messages content id name input item usage error choices tool_calls function "
    "spans attributes tags status output response request subtype result events event with from "
    "modelUsage startTime key value gen_ai.operation.name floorline.to intValue"
)
WORDS = (
    "assistant user tool result tool_use tool_result function_call item.completed turn.completed "
    "mcp_tool_call command_execution execute_tool chat phase handoff reply text { 1e999 ²"
)
KEYS, WORDS = st.sampled_from(KEYS.split()), st.sampled_from(WORDS.split())
SHAPES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
SEEDS = [
    [said(READ), DONE],
    [STARTED, {"type": "item.completed", "item": {"id": "1", "type": "mcp_tool_call"}}],
    [{"request": {"messages": [ASKED]}, "response": chat({"tool_calls": [{"id": "1"}]})}],
    [{"spans": [span("execute_tool", events=[{"attributes": {"floorline.to": "a"}}])]}],
    [{"event": "handoff", "from": "a", "to": "b", "with": {}}],
]


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


@settings(max_examples=200)
@given(st.sampled_from(SEEDS), st.data())
def test_damaged_transcripts_are_read_or_refused(seed, data):
    events = json.loads(json.dumps(seed))
    for _ in range(2):
        found = list(containers(events))
        holder = found[data.draw(st.integers(0, len(found) - 1))]
        is_list = isinstance(holder, list)
        holder[0 if is_list else data.draw(st.sampled_from(list(holder)) | KEYS)] = data.draw(
            SHAPES
        )
    text = lines(*events)
    for output in (text, text[: data.draw(st.integers(0, len(text)))]):
        transcript = read_transcript(output)
        assert msgspec.json.encode([stored(transcript.steps), transcript.answer, transcript.tokens])
        assert all(map(str, read_events(output).events))


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_an_error(depth):
    deep = lines(said(READ), DONE).replace('"a"', "[" * depth + "]" * depth)
    assert read_transcript(deep).error
