"""Every way a provider fails, through the real SDKs."""

import email.utils
import json
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.model.cases import Case, Record
from floorline.runs import http
from floorline.runs.targets.base import Halt, Transient
from floorline.runs.targets.http import HttpTarget
from floorline.runs.targets.model import ModelTarget
from support.provider import Provider, Raw, completion, failure, message, response

CHAT = 'model = "openai:m"'
RESPONSES = 'model = "openai:m", api = "responses"'
CLAUDE = 'model = "anthropic:m"'
HTTP = 'http = "${ANTHROPIC_BASE_URL}/ask"'
EVERY = pytest.mark.parametrize("kind", [CHAT, RESPONSES, CLAUDE, HTTP])
TEXT = {"type": "text", "text": "half"}


@pytest.fixture
def ask(job, server):
    """Gives a function from the server's reply to what one attempt makes of it."""
    targets = []

    def make(kind, keys=""):
        built = job(f"target = {{ {kind} }}\n{keys}")
        target = (HttpTarget if kind == HTTP else ModelTarget)(built)
        targets.append(target)

        def attempt(reply):
            server.reply = lambda call: reply
            before = len(server.calls)
            try:
                return target.answer(Case("1", "q"))
            except (Transient, Halt) as raised:
                return raised
            finally:
                assert len(server.calls) <= before + 1, "the SDK retried"

        return attempt

    yield make
    for target in targets:
        target.close()


@EVERY
def test_statuses_are_retried_errored_or_stop_the_run(ask, kind):
    attempt = ask(kind)
    for status in (408, 409, 429, 500, 502, 503, 504, 529):
        fault = attempt(failure(status))
        assert isinstance(fault, Transient), status
        assert fault.throttled == (status in (429, 529))
        assert fault.record == Record(error=f"HTTP {status}: it failed", cost=0.0, tokens=0)
    for status in (400, 403, 404, 413, 422):
        assert attempt(failure(status)).error == f"HTTP {status}: it failed"
    assert attempt(failure(401)).code == "bad-key"
    assert attempt(failure(402)).code == "quota-spent"
    assert isinstance(attempt(failure(400, {"x-should-retry": "true"})), Transient)
    assert isinstance(attempt(failure(500, {"x-should-retry": "false"})), Record)
    page = attempt(Raw(b"<h1>Bad\n gateway</h1>", 502, {"content-type": "text/html"}))
    assert page.record.error == "HTTP 502: <h1>Bad gateway</h1>"


@pytest.mark.parametrize("kind", [CHAT, CLAUDE])
def test_spent_money_is_told_from_a_rate_limit(ask, kind):
    attempt = ask(kind)
    codes = (
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    )
    for reply in (
        failure(429, type="insufficient_quota"),
        *(failure(429, code=code) for code in codes),
        failure(
            429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}
        ),
        failure(400, message="You have reached your specified API usage limits."),
        failure(400, message="Your credit balance is too low."),
        failure(402, type="billing_error"),
        failure(200, code=402),
    ):
        assert attempt(reply).code == "quota-spent", reply
    in_flight = {"limit_source": "openrouter_in_flight_budget"}
    fault = attempt(failure(402, {"retry-after": 2}, code=402, metadata=in_flight))
    assert (fault.wait, fault.throttled) == (2, True)


def test_the_wait_is_read_in_each_form(ask):
    attempt = ask(CHAT)
    soon = email.utils.formatdate(time.time() + 100, usegmt=True)
    assert attempt(failure(429, {"Retry-After": 1})).wait == 1
    assert attempt(failure(429, {"retry-after-ms": 250, "Retry-After": 9})).wait == 0.25
    assert 50 < attempt(failure(429, {"Retry-After": soon})).wait <= 100
    for nonsense in ("soon", "nan", "inf", "Fri, 31 Dec 99999999999 00:00:00 GMT"):
        assert attempt(failure(429, {"Retry-After": nonsense})).wait is None


def test_403_and_404_stop_the_run_only_when_nothing_works(ask):
    moderated = failure(403, code=403, metadata={"reasons": ["violence"]})
    attempt = ask(CHAT)
    assert attempt("fine").output == "fine"
    assert all(attempt(moderated).error for _ in range(http.HOPELESS + 1))
    assert attempt(failure(404, code="model_not_found")).code == "bad-endpoint"
    assert attempt(failure(403, type="permission_error")).code == "bad-key"
    attempt = ask(CHAT)
    assert all(attempt(failure(404)).error for _ in range(http.HOPELESS - 1))
    assert attempt(failure(404)).code == "bad-endpoint"


def choice(**fields):
    return Raw({"choices": [{"message": {"content": "half"}, **fields}]})


def event(value):
    return Raw(
        f"data: {json.dumps(value)}\n\n".encode(), 200, {"content-type": "text/event-stream"}
    )


def incomplete(reason):
    return response(status="incomplete", incomplete_details={"reason": reason})


FAILED_WITH_200 = {
    CHAT: [
        (failure(200, code=400), "an error inside HTTP 200: it failed"),
        (Raw({"choices": None}), "no choices"),
        (Raw({"choices": []}), "no choices"),
        (choice(finish_reason="error", native_finish_reason="MALFORMED"), "MALFORMED"),
        (choice(error={"message": "upstream"}), "upstream"),
        (completion(None, "length"), "cut off"),
        (completion("half", "length"), "cut off"),
        (completion("half", "content_filter"), "content filter"),
        (completion(None), "no content"),
        (event({"error": {"message": "mid-stream"}}), "mid-stream"),
        (Raw(b"<html>sign in</html>"), "not a JSON object"),
        (Raw(b'{"choices": [{"mess'), "not a JSON object"),
    ],
    RESPONSES: [
        (incomplete("max_output_tokens"), "cut off by the token limit"),
        (incomplete("content_filter"), "content filter"),
        (response(status="failed", error={"code": "invalid_prompt", "message": "no"}), "200: no"),
        *((response(status=s), s) for s in ("failed", "cancelled", "queued", "in_progress")),
        (response({"type": "reasoning"}), "no content"),
    ],
    CLAUDE: [
        (message(TEXT, stop="max_tokens"), "cut off"),
        (message(TEXT, stop="model_context_window_exceeded"), "context window"),
        (message(TEXT, stop="pause_turn"), "pause"),
        (message(TEXT, stop="schema_enforcement_failed"), "schema"),
        (event({"type": "error", "error": {"message": "mid-stream"}}), "mid-stream"),
        (Raw({}), "no content"),
    ],
}


@pytest.mark.parametrize("kind", FAILED_WITH_200)
def test_a_failure_inside_http_200_is_errored_and_not_retried(ask, kind):
    attempt = ask(kind)
    for reply, reason in FAILED_WITH_200[kind]:
        record = attempt(reply)
        assert record.output is None and reason in record.error, reply


@EVERY
def test_a_passing_fault_inside_http_200_is_retried(ask, kind):
    attempt = ask(kind)
    assert attempt(failure(200, code=502)).record.error == "an error inside HTTP 200: it failed"
    assert attempt(failure(200, type="overloaded_error")).throttled


def test_a_cut_off_reply_still_counts_against_the_budget(ask):
    record = ask(CHAT + ", price = { input = 1, output = 10 }")(completion(None, "length"))
    assert (record.tokens, record.cost) == (110, pytest.approx(0.0002))


def test_a_refusal_is_an_answer(ask):
    refused = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    for kind, reply, output in (
        (CHAT, completion(None, refusal="No."), "No."),
        (RESPONSES, response(refused), "No."),
        (CLAUDE, message(stop="refusal"), ""),
    ):
        record = ask(kind)(reply)
        assert (record.output, record.error, record.extra["refusal"]) == (output, None, True)


@pytest.mark.parametrize("kind", [CHAT, CLAUDE, HTTP])
def test_a_slow_or_broken_connection_is_a_passing_fault(ask, kind):
    trickled = ask(kind, "timeout = 0.15")(Raw(b" " * 2000, drip=0.02))
    assert trickled.record == Record(error="timed out after 0.15 s")
    assert "connection failed" in ask(kind)(Raw(b"{", hang_up=True)).record.error


@pytest.mark.timeout(60)
@pytest.mark.parametrize("kind", [CHAT, CLAUDE, HTTP])
def test_headers_or_an_error_without_end_time_out_and_cost_one_call(ask, kind):
    attempt, released = ask(kind, "timeout = 0.5"), threading.Event()
    try:
        for endless in (Raw(until=released), Raw(b" " * 10_000, status=500, drip=0.05)):
            assert attempt(endless).record == Record(error="timed out after 0.5 s")
        assert attempt("fine").output == "fine"
    finally:
        released.set()


@pytest.mark.parametrize("kind", [CHAT, HTTP])
def test_a_server_that_is_gone_costs_nothing(ask, server, kind):
    attempt = ask(kind)
    server.__exit__()
    record = attempt("unheard").record
    assert record.error.startswith("could not connect") and record.cost == 0


@pytest.mark.parametrize("kind", [CHAT, CLAUDE, HTTP])
def test_a_redirect_is_not_followed(ask, kind):
    with Provider() as elsewhere:
        record = ask(kind)(failure(307, {"location": elsewhere.url}))
    assert record.error.startswith("HTTP 307") and not elsewhere.calls


def test_a_huge_reply_costs_one_case(ask):
    assert "larger than 16,777,216 bytes" in ask(CHAT)(Raw(b" " * (17 * 2**20))).error


WORDS = st.sampled_from(
    [
        "choices",
        "message",
        "content",
        "text",
        "type",
        "usage",
        "prompt_tokens",
        "completion_tokens",
        "cost",
        "error",
        "code",
        "output",
        "status",
        "tool_calls",
        "function",
        "arguments",
        "finish_reason",
        "refusal",
        "tool_use",
        "metadata",
    ]
)
DAMAGED = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=12,
)


@EVERY
def test_no_damaged_reply_crashes(ask, kind):
    attempt = ask(kind)

    @given(st.dictionaries(WORDS, DAMAGED) | st.binary(), st.sampled_from([200, 200, 400]))
    def check(body, status):
        assert isinstance(attempt(Raw(body, status)), Record | Transient | Halt)

    check()
