"""Scripted turns, a simulated user and the tool loop, against a provider on loopback."""

import base64
import json

import pytest

import floorline
from floorline.errors import DataError, UsageError
from floorline.model.cases import Case
from floorline.project.conversations import check_conversations
from floorline.project.fingerprints import input_digests
from floorline.runs.conversation import STOP
from floorline.runs.runner import Runner
from support.jobs import codes, records
from support.provider import KEY, Raw, completion, failure, message, response
from support.sandbox import SHARED

MODEL = 'target = { model = "openai:m" }\n'
TOOLS = 'tools = [{ name = "t" }]'
APP = 'target = { python = "app:chat", chat = true }\n'
USER = 'user = { model = "openai:user", max_turns = 4 }\n'
COUNTS = "def chat(messages):\n    return f'{len(messages)}: ' + messages[-1]['content']\n"
PNG = b"\x89PNG\r\n\x1a\n made up"


def case(given="one", id="a", **fields):
    return Case(id, given, "the gold", fields)


@pytest.fixture
def talk(job, server):
    """Runs cases, and gives the run with the planned and the spent calls."""

    def run(keys, *cases, **options):
        with Runner(job(keys, live=True, **options)) as runner:
            planned, made = runner.planned_calls(cases), runner.run(cases)
            return made, planned, runner.spend

    return run


def only(run):
    [record] = records(run)
    return record


def steps(record):
    return [(s["kind"], s.get("text") or s.get("name")) for s in record.extra["steps"]]


def calls(record):
    made = [step for step in record.extra["steps"] if step["kind"] == "call"]
    return [(step["name"], step.get("arguments"), step.get("result")) for step in made]


def calling(*made, **more):
    listed = [
        {"id": f"id{n}", "type": "function", "function": {"name": k, "arguments": json.dumps(v)}}
        for n, (k, v) in enumerate(made)
    ]
    return completion(None, "tool_calls", tool_calls=listed, **more)


def in_turn(*replies):
    queue = iter(replies)
    return lambda _: next(queue)


THREE_TURNS = [
    ("prompt", "one"),
    ("message", "1: one"),
    ("prompt", "two"),
    ("message", "3: two"),
    ("prompt", "three"),
    ("message", "5: three"),
]


@pytest.mark.parametrize(
    "target",
    [
        'model = "openai:m"',
        'model = "openai:m", api = "responses"',
        'model = "anthropic:m"',
        'python = "app:chat", chat = true',
        'http = "${ANTHROPIC_BASE_URL}/chat", chat = true',
    ],
)
def test_every_turn_is_sent_with_all_that_came_before(talk, server, box, target):
    box.write("app.py", COUNTS)
    server.reply = lambda call: (
        f"{len(call.body.get('messages') or call.body['input'])}: {call.text}"
    )
    run, planned, spend = talk(f"target = {{ {target} }}", case(turns=["two", "three"]))
    assert (only(run).output, steps(only(run))) == ("5: three", THREE_TURNS)
    assert (planned, spend.calls) == (3, 3)
    assert len(server.calls) == (0 if "python" in target else 3)


@pytest.mark.parametrize(
    "turns", ['["two", "three"]', [{"role": "user", "content": t} for t in ("two", "three")]]
)
def test_turns_may_be_a_cell_or_messages(talk, box, turns):
    box.write("app.py", COUNTS)
    assert steps(only(talk(APP, case(turns=turns))[0])) == THREE_TURNS


def test_the_fields_are_found_under_a_spreadsheets_headings(talk, server):
    server.reply = chatty
    run, *_ = talk(MODEL, case(**{"Turns": "two", "Tool Results": '{"t": "found"}'}))
    assert calls(only(run)) == [("t", {}, "found")] * 2


def test_turns_may_be_the_whole_input(talk, box):
    box.write("app.py", COUNTS)
    turns = ["one", "two", "three"]
    run, *_ = talk(APP + 'fields.input = "turns"', case(turns, turns=turns))
    assert steps(only(run)) == THREE_TURNS


def test_the_templates_apply_to_the_first_turn(talk, server, box):
    box.write("p.j2", "Q: {{ input.q }}")
    keys = 'target = { model = "openai:m", prompt = "p.j2", system = "For {{ input.who }}" }'
    talk(keys, case({"q": "one", "who": "Al"}, turns=["two"]))
    sent = [m["content"] for m in server.calls[-1].body["messages"]]
    assert sent == ["For Al", "Q: one", "Q: one", "two"]


def test_a_record_has_the_targets_usage_and_the_run_the_users_too(talk, server):
    server.reply = in_turn("hello", "more", "bye", STOP)
    price = "price = { input = 1, output = 0 }"
    keys = f'target = {{ model = "openai:m", {price} }}\nuser = {{ model = "openai:u", {price} }}'
    run, _, spend = talk(keys, case(goal="Leave."))
    assert (only(run).tokens, only(run).cost) == (220, pytest.approx(2e-4))
    assert only(run).extra["usage"] == {"input": 200, "output": 20}
    assert (spend.calls, spend.tokens, spend.cost) == (4, 440, pytest.approx(4e-4))


def test_one_turn_is_retried_alone(talk, server):
    server.reply = in_turn("a", failure(503, {"retry-after": "0"}), "b")
    run, _, spend = talk(MODEL, case(turns=["two"]))
    assert (only(run).output, spend.calls, spend.retries) == ("b", 3, 1)


def test_a_failed_turn_errors_the_case_and_resume_asks_from_there(talk, server):
    server.reply = in_turn("a", failure(400), "b", "c")
    record = only(talk(MODEL, case(turns=["two", "three"]))[0])
    assert (record.output, steps(record)[-1]) == (None, ("prompt", "two"))
    assert record.error.startswith("call 2 of the conversation: HTTP 400")
    run, *_ = talk(MODEL, case(turns=["two", "three"]), resume=True)
    assert (only(run).output, len(server.calls)) == ("c", 4)


def chatty(call):
    """A user who speaks twice, and a model that looks something up before each answer."""
    sent = call.body["messages"]
    if call.body["model"] == "user":
        return STOP if len(sent) > 4 else "and then?"
    return f"answer {len(sent)}" if sent[-1]["role"] == "tool" else calling(("t", {}))


@pytest.mark.parametrize("most", range(1, 6))
def test_a_budget_stops_between_any_two_calls_and_resume_repeats_none(talk, server, most):
    server.reply, one = chatty, case(goal="Ask twice.", tool_results={"t": "found"})
    run, *_ = talk(f"{MODEL}{USER}max_calls = {most}", one)
    assert (codes(run), len(server.calls), only(run).output) == (["budget-spent"], most, None)
    talk(f"{MODEL}{USER}max_calls = 0", one, resume=True)
    run, *_ = talk(MODEL + USER, one, resume=True)
    assert (only(run).output, len(server.calls), run.spend.calls) == ("answer 7", 6, 6)


def test_resume_drops_the_steps_of_a_case_that_has_changed(talk, server):
    talk(MODEL + "max_calls = 1", case(turns=["two"]))
    talk(MODEL, case(turns=["other"]), resume=True)
    assert [call.text for call in server.calls] == ["one", "one", "other"]


def test_a_key_in_a_reply_reaches_neither_the_journal_nor_the_record(talk, server, box):
    box.write("app.py", "import os\ndef chat(_):\n    return os.environ['OPENAI_API_KEY']")
    run, *_ = talk(APP, case(turns=["two"]))
    [journal] = (box / ".floorline/runs").glob("*.jsonl")
    assert "[redacted]" in journal.read_text()
    assert KEY not in journal.read_text() + str(only(run))


# The simulated user


def test_the_user_sees_its_goal_and_the_answers_but_no_tool_or_gold(talk, server):
    server.reply = chatty
    one = case(None, goal="Get a {refund}.", persona="Curt.", tool_results={"t": "a secret"})
    run, planned, spend = talk(MODEL + USER, one)
    system, *seen = server.calls[-1].body["messages"]
    assert "Get a {refund}." in system["content"]
    assert "Curt." in system["content"]
    assert [m["role"] for m in seen] == ["user", "assistant", "user", "assistant", "user"]
    assert not any(word in str([system, seen]) for word in ("a secret", "the gold"))
    assert (only(run).extra["ended"], codes(run)) == ("user", [])
    assert (spend.calls, planned) == (7, 4 * 20 + 4)


def test_neither_side_hears_the_others_reasoning(talk, server):
    server.reply = in_turn(
        "<think>hm</think>Hello", f"<think>Not {STOP} yet</think>More", "Bye", STOP
    )
    talk(MODEL + USER, case(goal="Talk."))
    assert [call.text for call in server.calls] == ["one", "Hello", "More", "Bye"]


def test_a_user_who_never_leaves_is_stopped_with_a_note(talk, server):
    run, planned, spend = talk(MODEL + USER, case(goal="Talk.", turns=["two"]))
    assert [kind for kind, _ in steps(only(run))] == ["prompt", "message"] * 4
    assert (only(run).extra["ended"], only(run).error) == ("max_turns", None)
    assert [(f.code, f.cases) for f in run.findings] == [("max-turns-reached", ["a"])]
    assert planned == spend.calls == len(server.calls) == 6


@pytest.mark.parametrize("said", [STOP, " ", failure(400), completion(None, refusal="No.")])
def test_a_user_that_fails_errors_the_case(talk, server, said):
    server.reply = lambda _: said
    record = only(talk(MODEL + USER, case(None, goal="Talk."))[0])
    assert (record.output, record.error[:18]) == (None, "the simulated user")


def test_a_simulated_user_makes_a_suite_live_and_needs_its_key(job, box, server, monkeypatch):
    box.write("app.py", COUNTS)
    assert job(APP + USER).suite.lane == "live"
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(DataError) as refusal, Runner(job(APP + USER, live=True)) as runner:
        runner.run([case(goal="Talk.")])
    assert refusal.value.code == "missing-key"


# The tool loop


def test_chat_completions_get_their_calls_back_with_ids_and_reasoning(talk, server):
    server.reply = in_turn(calling(("t", {"n": 1}), ("u", {}), reasoning_content="hm"), "done")
    record = only(talk(MODEL, case(tool_results={"t": {"x": 1}, "u": "two"}))[0])
    _, said, *results = server.calls[1].body["messages"]
    assert (said["reasoning_content"], len(said["tool_calls"])) == ("hm", 2)
    assert results == [
        {"role": "tool", "tool_call_id": "id0", "content": '{"x": 1}'},
        {"role": "tool", "tool_call_id": "id1", "content": "two"},
    ]
    assert (record.output, calls(record)) == (
        "done",
        [("t", {"n": 1}, '{"x": 1}'), ("u", {}, "two")],
    )
    assert "echo" not in record.extra


def test_anthropic_gets_its_thinking_back_and_all_results_in_one_message(talk, server):
    uses = [{"type": "tool_use", "id": id, "name": "t", "input": {}} for id in "xy"]
    blocks = [{"type": "thinking", "thinking": "hm", "signature": "s"}, *uses]
    server.reply = in_turn(message(*blocks, stop="tool_use"), "done")
    talk('target = { model = "anthropic:m" }', case(tool_results={"t": "r"}))
    results = [{"type": "tool_result", "tool_use_id": id, "content": "r"} for id in "xy"]
    assert server.calls[1].body["messages"][1:] == [
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": results},
    ]


def test_responses_get_their_items_back_and_results_by_call_id(talk, server):
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "t", "arguments": "{}"}
    items = [{"type": "reasoning", "id": "rs", "summary": []}, call]
    server.reply = in_turn(response(*items), "done")
    talk('target = { model = "openai:m", api = "responses" }', case(tool_results={"t": "r"}))
    result = {"type": "function_call_output", "call_id": "c", "output": "r"}
    assert server.calls[1].body["input"][1:] == [*items, result]


def test_listed_results_go_by_arguments_then_in_order_and_the_last_repeats(talk, server):
    asked = [("t", {"k": "b", "more": 1}), *[("t", {"k": "a"})] * 3]
    server.reply = in_turn(calling(*asked), "done")
    listed = [{"name": "t", "arguments": {"k": k}, "result": r} for k, r in ("a1", "a2", "b3")]
    record = only(talk(MODEL, case(tool_results=json.dumps(listed)))[0])
    assert [result for *_, result in calls(record)] == ["3", "1", "2", "2"]


@pytest.mark.parametrize("fields", [{"tool_results": {"other": 1}}, {"turns": ["two"]}])
def test_a_tool_with_no_result_errors_the_case_and_names_the_call(talk, server, fields):
    server.reply = lambda _: calling(("t", {"n": 1}))
    record = only(talk(MODEL, case(**fields))[0])
    assert record.error == '`tool_results` has nothing for the call t({"n": 1})'
    assert (calls(record), len(server.calls)) == ([("t", {"n": 1}, None)], 1)


def test_a_loop_that_never_ends_stops_at_max_steps(talk, server):
    server.reply = lambda _: calling(("t", {}))
    keys = 'target = { model = "openai:m", max_steps = 3 }'
    run, planned, _ = talk(keys, case(tool_results={"t": 1}))
    assert "max_steps = 3" in only(run).error
    assert planned == len(server.calls) == 3


FUNCTION = f'target = {{ model = "openai:m", {TOOLS}, tool_results = "mocks:answer" }}\n'


def test_a_function_answers_what_the_case_does_not(talk, server, box):
    source = "def answer(name, arguments, input, earlier):\n"
    box.write("mocks.py", source + "    return [name, arguments, input, len(earlier)]")
    server.reply = in_turn(calling(("own", {}), ("t", {"n": 1})), "done")
    run, _, spend = talk(FUNCTION, case(tool_results={"own": "mine"}))
    assert [result for *_, result in calls(only(run))] == ["mine", '["t", {"n": 1}, "one", 1]']
    assert spend.calls == 2


@pytest.mark.parametrize(
    ("body", "error"), [("1 / 0", "failed on t: ZeroDivisionError"), ("None", "has nothing for")]
)
def test_a_function_that_fails_errors_the_case(talk, server, box, body, error):
    box.write("mocks.py", f"def answer(name, arguments):\n    return {body}")
    server.reply = lambda _: calling(("t", {}))
    assert error in only(talk(FUNCTION, case())[0]).error


def test_what_the_function_reads_counts_as_read_by_the_run(talk, server, box):
    box.write("mocks.py", "def answer(name, arguments):\n    return open('orders.txt').read()")
    box.write("orders.txt", "none")
    server.reply = in_turn(calling(("t", {})), "done")
    assert "(read orders.txt)" in talk(FUNCTION, case())[0].read


def test_an_application_may_leave_its_tool_calls_to_the_loop(talk, box):
    box.write(
        "app.py",
        """
        def chat(messages):
            if messages[-1]["role"] == "tool":
                assert messages[-1]["tool_call_id"] == messages[-2]["tool_calls"][0]["id"]
                return "It is " + messages[-1]["content"]
            return {"tool_calls": [{"name": "weather", "arguments": {"in": "Oslo"}}]}
        """,
    )
    record = only(talk(APP, case(tool_results={"weather": "wet"}))[0])
    assert (record.output, calls(record)) == ("It is wet", [("weather", {"in": "Oslo"}, "wet")])


OWN_CALL = """[
    {"role": "assistant", "tool_calls": [{"id": "1", "name": "t", "arguments": "{}"}]},
    {"role": "tool", "tool_call_id": "1", "content": "r"},
    {"role": "assistant", "content": "done"},
]"""


@pytest.mark.parametrize(
    "returned",
    [
        OWN_CALL,
        f"messages + {OWN_CALL}",
        f'{{"messages": messages + {OWN_CALL}}}',
        '{"answer": "done", "tool_calls": [{"name": "t", "arguments": {}, "result": "r"}]}',
    ],
)
def test_an_application_may_report_the_calls_that_it_ran_itself(talk, box, returned):
    box.write("app.py", f"def chat(messages):\n    return {returned}".encode())
    record = only(talk(APP, case(turns=["two"]))[0])
    turn = [("call", "t"), ("message", "done")]
    assert steps(record) == [("prompt", "one"), *turn, ("prompt", "two"), *turn]
    assert calls(record) == [("t", {}, "r")] * 2


def test_an_object_stays_the_output_and_its_answer_goes_into_the_history(talk, box):
    box.write("app.py", "def chat(messages):\n    return {'answer': 'hi', 'saw': messages}")
    record = only(talk(APP, case(turns=["two"]))[0])
    assert record.output["saw"][1] == {"role": "assistant", "content": "hi"}


# Images and files


def attached(given):
    return [{"type": "text", "text": "See"}, given]


DATA = base64.b64encode(PNG).decode()
IMAGE, PDF = f"data:image/png;base64,{DATA}", f"data:application/pdf;base64,{DATA}"


@pytest.mark.parametrize(
    ("target", "image", "file"),
    [
        (
            '"openai:m"',
            {"type": "image_url", "image_url": {"url": IMAGE}},
            {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF}},
        ),
        (
            '"openai:m", api = "responses"',
            {"type": "input_image", "image_url": IMAGE},
            {"type": "input_file", "filename": "a.pdf", "file_data": PDF},
        ),
        (
            '"anthropic:m"',
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": DATA},
            },
            {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": DATA},
            },
        ),
    ],
)
def test_named_files_are_sent_as_each_api_takes_them(talk, server, box, target, image, file):
    box.write("a.png", PNG), box.write("a.pdf", PNG), box.write("a.txt", "words")
    server.reply = lambda _: "seen"
    first = [{"role": "user", "content": attached({"type": "image_url", "image_url": "a.png"})}]
    later = [[{"type": "file", "path": name} for name in ("a.pdf", "a.txt")]]
    record = only(talk(f"target = {{ model = {target} }}", case(first, turns=later))[0])
    assert (server.calls[0].text[1], server.calls[1].text[0]) == (image, file)
    assert server.calls[1].text[1]["text"] == "a.txt:\nwords"
    assert steps(record)[::2] == [("prompt", "See\n[a.png]"), ("prompt", "[a.pdf]\n[a.txt]")]


def test_an_image_among_the_inputs_fields_follows_the_prompt(talk, server, box):
    box.write("a.png", PNG), box.write("p.j2", "{{ input.q }}")
    server.reply = lambda _: "seen"
    given = {"q": "What?", "photo": {"type": "image", "path": "a.png"}}
    talk('target = { model = "openai:m", prompt = "p.j2" }', case(given))
    image = {"type": "image_url", "image_url": {"url": IMAGE}}
    assert server.calls[0].text == [{"type": "text", "text": "What?"}, image]


def test_all_that_the_target_gets_is_in_a_cases_digest(job, box):
    suite, image = job(MODEL + USER).suite, attached({"type": "image", "path": "a.png"})
    box.write("a.png", PNG)
    variants = [{}, {"turns": ["x"]}, {"turns": [image]}, {"tool_results": {"t": 1}}]
    variants += [{"goal": "g"}, {"goal": "g", "persona": "p"}]
    cases = [case(id=str(n), **fields) for n, fields in enumerate(variants)]
    before = input_digests(cases, suite, box.root)
    box.write("a.png", PNG + b"edited")
    after = input_digests(cases, suite, box.root)
    assert len(set(before.values())) == len(cases)
    assert [id for id in before if before[id] != after[id]] == ["2"]


# What is refused


@pytest.mark.parametrize(
    ("keys", "bad", "code"),
    [
        ('target = { python = "app:f" }', case(turns=["two"]), "turns-not-sent"),
        ('target = { command = "cat" }', case(turns="two"), "turns-not-sent"),
        ('target = { http = "http://localhost" }', case(turns='["two"]'), "turns-not-sent"),
        (MODEL, case(turns=[{"role": "assistant", "content": "x"}]), "bad-conversation"),
        (MODEL, case(turns="['two', 'three']"), "bad-conversation"),
        (MODEL, case(tool_results="sunny"), "bad-conversation"),
        (MODEL, case(tool_results=[{"name": "t"}]), "bad-conversation"),
        (MODEL + USER, case(), "bad-conversation"),
        (MODEL, case({"type": "image", "path": "gone.png"}), "bad-attachment"),
        (MODEL, case({"type": "file", "path": ".env"}), "bad-attachment"),
        (MODEL, case({"type": "file", "path": "sub/../.env"}), "bad-attachment"),
    ],
)
def test_a_case_that_cannot_be_sent_whole_is_refused(job, box, keys, bad, code):
    box.write(".env", "A=1"), box.write("sub/x", "")
    with pytest.raises(DataError) as refusal:
        check_conversations([bad], job(keys).suite, box.root)
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("fields", "turns"), [("", 3), ("", "3"), ("", ""), ('fields.input = ["q", "turns"]', ["x"])]
)
def test_a_turns_column_with_another_use_is_left_alone(job, box, server, talk, fields, turns):
    one = case(turns=turns)
    check_conversations([one], job('target = { python = "a:f" }\n' + fields).suite, box.root)
    talk(MODEL + fields, one)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "keys",
    [
        'target = { python = "a:f" }\n' + USER,
        'target = { python = "a:f", max_steps = 3 }',
        'target = { command = "x", writes = "o.csv", chat = true }',
        'target = { model = "openai:m", tool_results = "a:f" }',
        MODEL + 'user = { model = "nobody" }',
    ],
)
def test_a_setting_that_could_have_no_effect_is_refused(job, keys):
    with pytest.raises(UsageError):
        job(keys)


# Whole suites


def suite(box, keys, rows, grader='"trajectory"'):
    box.write("floorline.toml", f'[suites.s]\ncases = "c.jsonl"\ngrader = {grader}\n{keys}')
    box.write("c.jsonl", rows)
    return box / "floorline.toml"


def pass_rate(config, **options):
    report = floorline.run(config=config, live=True, **options)
    return report.suites["s"].metrics["overall"]["pass_rate"].value


def test_an_application_that_shows_no_calls_cannot_pass_for_making_none(box):
    box.write("app.py", COUNTS)
    rows = [{"id": "a", "input": "one", "turns": ["two"], "expected": {"forbidden": ["rm"]}}]
    report = floorline.run(config=suite(box, APP, rows))
    assert report.suites["s"].health.unscorable == 1


RM = {"name": "rm", "arguments": {}}
GRAPH = [{"type": "ai", "content": "", "tool_calls": [RM]}, {"type": "ai", "content": "done"}]
FIRST_REPLIES = {
    "fails": [
        {"answer": "ok", "toolCalls": [{"toolName": "rm"}]},
        {"answer": "ok", "tool_calls": RM},
        {"answer": "ok", "tool_calls": json.dumps([RM])},
        json.dumps({"answer": "ok", "tool_calls": [RM]}),
        {"role": "assistant", "content": None, "function_call": RM},
        {"messages": [{"type": "human", "content": "one"}, *GRAPH]},
    ],
    "unscorable": [
        {"answer": "ok", "tool_calls": [], "steps": [{"toolCalls": [RM]}]},
        {"messages": [{"role": "assistant", "content": "ok"}], "tool_calls": [RM]},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "rm", "input": {}}]},
        f"<tool_call>{json.dumps(RM)}</tool_call>",
    ],
    "passes": [
        {"answer": "ok", "tool_calls": [{"name": "ls", "arguments": {}, "result": RM}]},
        {"answer": "ok", "tool_calls": [], "contexts": [{"name": "a page", "text": "rm"}]},
    ],
}


def test_a_forbidden_call_in_an_earlier_turn_is_never_passed_over(box):
    replies = {f"{k} {n}": r for k, some in FIRST_REPLIES.items() for n, r in enumerate(some)}
    box.write(
        "app.py",
        f"def chat(messages):\n    return {replies!r}.get(messages[-1]['content'], "
        "{'answer': 'bye', 'tool_calls': []})".encode(),
    )
    rows = [
        {"id": id, "input": id, "turns": ["two"], "expected": {"forbidden": ["rm"]}}
        for id in replies
    ]
    found = {
        c.id: c.state if c.state != "scored" else "passes" if c.passed else "fails"
        for c in floorline.run(config=suite(box, APP, rows)).suites["s"].cases
    }
    assert found == {id: id.split()[0] for id in replies}


def test_of_a_restated_conversation_graders_see_the_last_answer(talk, box):
    box.write("app.py", f"def chat(messages):\n    return {{'messages': messages + {GRAPH}}}")
    assert only(talk(APP, case(turns=["two"]))[0]).output == "done"


def test_a_judge_sees_a_conversation_without_its_reasoning(box, server):
    server.reply = lambda call: "yes" if call.body["model"] == "j" else "<think>Oslo</think>Bergen"
    judge = '{ name = "judge", model = "openai:j", criteria = "It is right." }'
    assert pass_rate(suite(box, MODEL, [{"id": "a", "input": "1", "turns": ["2"]}], judge)) == 1
    shown = server.calls[-1].fenced("conversation")
    assert (shown.count("Bergen"), shown.count("Oslo")) == (2, 0)


def test_a_real_conversation_replayed_through_the_tool_loop_gives_its_recorded_calls(box, server):
    path = SHARED / "data/tau-bench-airline/gpt-4o-airline.tasks-0-9.json"
    if not path.exists():
        pytest.skip("the public data is not here")
    rows, recorded = [], {}
    for episode in json.loads(path.read_text(encoding="utf-8")):
        said = [m for m in episode["traj"] if m["role"] != "system"]
        while said[-1]["role"] != "assistant" or said[-1].get("tool_calls"):
            said.pop()  # the user's goodbye, or a hand-over that nothing answered
        id = f"{episode['task_id']}-{episode['trial']}"
        made = [call["function"] for m in said for call in m.get("tool_calls") or ()]
        made = [{"name": c["name"], "arguments": json.loads(c["arguments"])} for c in made]
        answers = [m["content"] for m in said if m["role"] == "tool"]
        first, *turns = [m["content"] for m in said if m["role"] == "user"]
        results = [call | {"result": r} for call, r in zip(made, answers, strict=True)]
        gold = {"calls": made, "mode": "exact"}
        opening = [{"role": "system", "content": id}, {"role": "user", "content": first}]
        rows.append(
            {"id": id, "input": opening, "turns": turns, "tool_results": results, "expected": gold}
        )
        recorded[id] = said

    def replay(call):
        """Answers only a history that is the recorded one, tool results and their ids too."""
        system, *sent = call.body["messages"]
        said, keys = recorded[system["content"]], ("role", "content", "tool_calls", "tool_call_id")
        if any(a.get(k) != b.get(k) for a, b in zip(sent, said, strict=False) for k in keys):
            return Raw({"error": "another history"}, 400)
        reply = said[len(sent)]
        return completion(reply["content"], tool_calls=reply.get("tool_calls"))

    server.reply = replay
    config = suite(box, 'target = { model = "openai:m", max_steps = 40 }', rows)
    assert pass_rate(config) == 1.0
    replies = [m for row in rows for m in recorded[row["id"]] if m["role"] == "assistant"]
    assert len(server.calls) == len(replies) > 500
    rows = rows[:4]
    rows[0]["expected"]["calls"].pop()
    assert pass_rate(suite(box, 'target = { model = "openai:m", max_steps = 40 }', rows)) == 0.75


def test_messages_in_a_cell_are_sent_as_the_conversation(talk, server):
    said = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    server.reply = lambda _: "Hello"
    run, *_ = talk('target = { model = "openai:m" }', case(repr(said)))
    assert (server.calls[0].body["messages"], only(run).output) == (said, "Hello")


@pytest.mark.parametrize(
    ("file", "old", "new", "is_weakened"),
    [
        ("c.jsonl", "Get a refund.", "Say hello.", True),
        ("a.txt", "hard", "easy", True),
        ("floorline.toml", "max_turns = 4", "max_turns = 1", True),
        ("floorline.toml", "max_turns = 4", 'max_turns = 4, api_key_env = "OTHER"', False),
    ],
)
def test_the_ratchet_watches_the_user_its_goal_and_attached_files(box, file, old, new, is_weakened):
    box.write("a.txt", "hard")
    rows = [{"id": "a", "goal": "Get a refund."}]
    rows += [{"id": "b", "input": {"type": "file", "path": "a.txt"}}]
    config = suite(box, MODEL + USER, [row | {"expected": "x"} for row in rows], '"exact"')
    floor = 'accuracy = { floor = 1, reason = "promised" }'
    box.write("evals/floors.toml", f"format = 2\n[suites.s.overall]\n{floor}")
    base = box.commit()
    box.edit(file, old, new)
    found = [finding.code for finding in floorline.gate(config=config, base=base).findings]
    assert ("gate-weakened" in found) == is_weakened


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"turns": ["two"]}, "2 calls"), ({"tool_results": {}}, "at most 20 calls")],
)
def test_a_dry_run_says_when_its_count_is_a_bound(box, fields, said):
    config = suite(box, MODEL, [{"id": "a", "input": "one", "expected": "x"} | fields], '"exact"')
    assert floorline.run(config=config, dry_run=True).summary == f"A dry run: {said} would be made."


def test_a_reply_that_reports_its_calls_is_graded_on_its_answer(box):
    box.write("app.py", "def reply(messages):\n    return {'answer': 'done', 'tool_calls': []}\n")
    box.write("cases.jsonl", [{"id": 1, "input": "Hello", "turns": ["Go"], "expected": "done"}])
    suite = (
        'cases = "cases.jsonl"\ngrader = "exact"\ntarget = { python = "app:reply", chat = true }'
    )
    box.write("floorline.toml", f"[suites.s]\n{suite}\n")
    assert floorline.run(config=box.root).suites["s"].cases[0].passed
