"""An `http` target that streams its reply, and the usage that services and commands report."""

import json

import pytest

import floorline
from floorline.model.cases import Case
from floorline.runs.runner import Runner
from support.jobs import records
from support.provider import Raw

STREAM = {"content-type": "text/event-stream"}


def data(*values):
    return "".join(f"data: {v if isinstance(v, str) else json.dumps(v)}\n\n" for v in values)


def delta(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


@pytest.fixture
def post(job, server):
    def run(reply, target="", **raw):
        if isinstance(reply, str):
            reply = Raw(reply.encode(), headers=STREAM, **raw)
        server.reply = lambda _: reply
        table = ", ".join(filter(None, [f'http = "{server.root}"', target]))
        with Runner(job(f"target = {{ {table} }}\nretries = 0")) as runner:
            return records(runner.run([Case("a", "hello")]))[0]

    return run


DELTA = 'answer = "choices[0].delta.content"'
NAMED = "event: status\ndata: thinking\n\nevent: token\ndata: a\n\n"


@pytest.mark.parametrize(
    ("stream", "target", "output"),
    [
        (data(delta(""), delta("grö"), delta("ße"), delta(None, "stop"), "[DONE]"), DELTA, "größe"),
        (data("It", " is", " ", "42"), "", "It is 42"),
        ("\ufeff: ping\r\n\r\ndata: a\r\ndata: b\r\n\r\ndata: c", "", "a\nbc"),
        (data('"a"', '"\\n"'), "", "a\n"),
        (data({"t": "a\u2028b"}).replace("\\u2028", "\u2028"), 'answer = "t"', "a\u2028b"),
        (NAMED, 'event = "token"', "a"),
        (data({"ids": [1]}, {"ids": [1, 2]}, {"done": True}), 'answer = "ids"', [1, 2]),
        (data({"t": "a"}), "", data({"t": "a"})),
    ],
)
def test_the_pieces_of_a_stream_make_the_answer(post, stream, target, output):
    assert post(stream, target).output == output


@pytest.mark.parametrize(
    ("stream", "raw", "error"),
    [
        (data(delta("half"), {"error": {"message": "it broke"}}), {}, "it broke"),
        (data(delta("half")) + "event: error\ndata: it broke\n\n", {}, "it broke"),
        (data(delta("half", "length")), {}, "cut off by the token limit"),
        (data(delta("half"), {"type": "error", "errorText": "it broke"}), {}, "it broke"),
        (data(delta("half"), {"type": "response.failed"}), {}, "response.failed"),
        (data(delta("half"), {"type": "finish", "finishReason": "length"}), {}, "token limit"),
        (data(delta("half") | {"object": "chat.completion.chunk"}), {}, "no finish reason"),
        (data(delta("half")) + 'data: {"choices": [', {}, "not valid JSON"),
        (data(delta("half")), {"hang_up": True}, "the connection failed"),
        (data({"text": "elsewhere"}), {}, "no event has anything at choices"),
    ],
)
def test_a_stream_that_went_wrong_is_not_graded(post, stream, raw, error):
    record = post(stream, DELTA, **raw)
    assert (record.output, error in record.error) == (None, True)


@pytest.mark.parametrize(
    ("ending", "output"),
    [
        ({"stop_reason": "max_tokens"}, None),
        ({"done_reason": "length"}, None),
        ({"candidates": [{"finishReason": "OTHER"}]}, None),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, None),
        ({"candidates": [{"finishReason": "STOP"}], "stop_reason": "handed_over"}, "a"),
    ],
)
def test_a_finish_reason_that_a_service_passes_on_is_read(post, ending, output):
    assert post(Raw({"t": "a"} | ending), 'answer = "t"').output == output


def test_the_first_token_is_the_first_piece_of_the_answer(post):
    """Each byte takes 2 ms or more, so these are bounds that no load can break."""
    before, after = ": " + "." * 50 + "\n\n" + data("é"), data("." * 100)
    record = post(before + after, drip=0.002)
    assert record.output == "é" + "." * 100
    assert 0.1 < record.extra["first_token"] < record.latency


USAGE = 'cost = "usage.usd", tokens = ["usage.in", "usage.out"]'


def test_cost_and_tokens_are_read_from_a_reply_or_its_last_event_that_has_them(post):
    usage = {"usage": {"usd": 0.5, "in": 3, "out": 4}}
    stream = data({"t": "a", "usage": {"in": 3, "out": 1}}, {"usage": {"usd": 0.5, "out": 4}})
    for reply in (Raw({"t": "a"} | usage), stream):
        record = post(reply, f'answer = "t", {USAGE}')
        assert (record.output, record.cost, record.tokens) == ("a", 0.5, 7)


def test_usage_that_a_reply_lacks_is_unknown_or_the_price(post):
    reply = Raw({"usage": {"in": 3, "usd": -1}})
    assert (post(reply, USAGE).cost, post(reply, USAGE).tokens) == (None, None)
    assert post(reply, f"{USAGE}, price = 2").cost == 2


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        ({"output": {"a": 1}, "cost": 0.5, "tokens": 7}, ({"a": 1}, 0.5, 7, False)),
        ({"error": "no", "cost": 0.5}, (None, 0.5, None, True)),
        ({"output": "a", "cost": "dear"}, (None, None, None, True)),
    ],
)
def test_a_command_reports_its_usage_in_an_envelope(job, inner, expected):
    with Runner(job('target = { command = "cat" }')) as runner:
        [record] = records(runner.run([Case("a", {"floorline_record": inner})]))
    assert (record.output, record.cost, record.tokens, bool(record.error)) == expected


def test_a_ceiling_holds_the_first_token_and_is_not_judged_without_one(box, server):
    target = f'target = {{ http = "{server.root}" }}'
    box.write("floorline.toml", f'[suites.s]\ncases = "c.jsonl"\ngrader = "exact"\n{target}')
    box.write("c.jsonl", [{"id": "a", "input": "q", "expected": "a"}])

    def gate(reply, ceiling):
        server.reply = lambda _: reply
        limit = f'first_token_p95 = {{ ceiling = {ceiling}, reason = "promised" }}'
        box.write("evals/floors.toml", f"format = 2\n[suites.s.overall]\n{limit}")
        return floorline.gate(config=box / "floorline.toml").exit_code

    stream = Raw(data("a").encode(), headers=STREAM, drip=0.002)
    assert [gate(stream, 600), gate(stream, 0.001), gate(Raw("a"), 600)] == [0, 1, 3]
