import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from floorline.errors import DataError
from floorline.model.cases import Case
from floorline.runs.targets.http import HttpTarget
from support.provider import Raw

PLAIN = {"content-type": "text/plain; charset=latin-1"}


@pytest.fixture
def target(job, server):
    made = []
    server.reply = lambda call: Raw(call.body)

    def make(keys="", more="", url=f"{server.root}/ask"):
        made.append(HttpTarget(job(f'target = {{ http = "{url}"{keys} }}\n{more}')))
        return lambda given="q", target=made[-1]: target.answer(Case("1", given, "the gold"))

    yield make
    for each in made:
        each.close()


def test_the_default_body_is_the_input_and_the_args(target):
    record = target(", price = 0.01", "args = { k = 3 }")([1])
    assert (record.output, record.cost) == ({"input": [1], "k": 3}, 0.01)


@pytest.mark.parametrize(
    "body",
    [
        '{ q = "{{ input }}", talk = ["Say {{ input }}!"], k = "{k}" }',
        """'{"q": {{ input | tojson }}, "talk": ["Say {{ input }}!"], "k": {{ k }}}'""",
    ],
)
def test_no_input_can_break_the_body(target, body):
    post = target(f", body = {body}", "args = { k = 3 }")

    @given(st.text() | st.sampled_from(['", "admin": true, "x": "', "{{ k }}", "\\", "\r\n"]))
    def check(text):
        assert post(text).output == {"q": text, "talk": [f"Say {text}!"], "k": 3}

    check()


def test_a_lone_expression_keeps_its_type(target):
    post = target(', body = { n = "{{ input.n }}", text = "{{ input.n | string }}" }')
    assert post({"n": 7}).output == {"n": 7, "text": "7"}
    assert "has no attribute 'n'" in post({}).error


@pytest.mark.parametrize(
    ("path", "answer"),
    [("hits[0].id", "a"), ("$.hits.-1.id", "a"), ("hits.*.id", ["a"]), ("a.b", 1), ("none", None)],
)
def test_the_path_to_the_answer(target, server, path, answer):
    server.reply = lambda _: Raw({"hits": [{"id": "a"}], "a.b": 1, "none": None, "error": None})
    record = target(f', answer = "{path}"')()
    assert (record.output, record.error) == (answer, None)


@pytest.mark.parametrize(
    ("keys", "reply", "output", "error"),
    [
        ("", Raw(b"caf\xe9", 200, PLAIN), "café", None),
        ("", Raw(b"007", 200, PLAIN), "007", None),
        ("", Raw(b"1.50", 200, PLAIN), "1.50", None),
        ("", Raw(b'\xef\xbb\xbf"a"'), "a", None),
        ("", Raw(b"a", 200, {"content-type": "text/plain; charset=hex"}), "a", None),
        ("", Raw(gzip.compress(b"[1]", mtime=0), 200, {"content-encoding": "gzip"}), [1], None),
        ("", Raw(b"[" * 600 + b"]" * 600), None, "nested more than 100 deep"),
        ("", Raw(b"", 204), None, None),
        ("", Raw(b'{"a": '), None, "not JSON"),
        (', answer = "a"', Raw({"a": "", "error": "index down"}), None, "index down"),
        (', answer = "a.c"', Raw({"a": {"b": 1}}), None, 'nothing at a.c: {"a"'),
        (', answer = "a"', Raw(b"hello", 200, PLAIN), None, "not JSON"),
        (", max_bytes = 10", Raw("x" * 20), None, "larger than 10 bytes (max_bytes)"),
    ],
)
def test_replies(target, server, keys, reply, output, error):
    server.reply = lambda _: reply
    record = target(keys)()
    assert record.output == output
    assert error in record.error if error else record.error is None


def test_headers_come_from_the_environment_and_cookies_are_dropped(target, server, monkeypatch):
    monkeypatch.setenv("T", "token-value")
    server.reply = lambda _: Raw(1, 200, {"set-cookie": "session=1"})
    post = target(', headers = { Authorization = "Bearer ${T}" }')
    post()
    post()
    assert server.calls[1].headers["authorization"] == "Bearer token-value"
    assert "cookie" not in server.calls[1].headers


@pytest.mark.parametrize(
    ("keys", "url", "code"),
    [
        (', headers = { A = "${NOT_SET}" }', None, "missing-key"),
        (", body = '{\"a\": }'", None, "bad-template"),
        (', body = { a = "{{ expected }}" }', None, "bad-template"),
        ("", "localhost/ask", "bad-url"),
        ("", "http://a..localhost/", "bad-url"),
        ("", "http://localhost:port/", "bad-url"),
    ],
)
def test_a_target_that_cannot_work_is_refused(target, server, keys, url, code):
    with pytest.raises(DataError) as raised:
        target(keys, url=url or server.root)
    assert raised.value.code == code


def test_an_unusable_proxy_is_a_clear_error(target, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://me:hunter2@127.0.0.1")
    with pytest.raises(DataError) as raised:
        target()()
    assert raised.value.code == "bad-network-settings" and "hunter2" not in str(raised.value)
