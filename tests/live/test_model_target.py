import json
import sys

import pytest

from floorline.errors import DataError, UsageError
from floorline.model.cases import Case
from floorline.runs.targets.model import ModelTarget
from support.provider import KEY, Raw, completion, message, response

SCHEMA = {"type": "object"}


@pytest.fixture
def call(job, server):
    def attempt(keys, given="q", more="", name="s"):
        target = ModelTarget(job(f"target = {{ {keys} }}\n{more}", name=name))
        try:
            return target.answer(Case("1", given, "the gold"))
        finally:
            target.close()

    return attempt


def test_nothing_is_sent_that_the_user_did_not_set(call, server):
    asked = [{"role": "user", "content": "q"}]
    assert call('model = "openai:org/m:free"').output == "q"
    assert call('model = "openai:m", api = "responses"').output == "q"
    assert call('model = "anthropic:m"').output == "q"
    assert [(each.path, each.body) for each in server.calls] == [
        ("/v1/chat/completions", {"model": "org/m:free", "messages": asked}),
        ("/v1/responses", {"model": "m", "input": asked}),
        ("/v1/messages", {"model": "m", "messages": asked, "max_tokens": 4096}),
    ]
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert {KEY, f"Bearer {KEY}"} & set(server.calls[2].headers.values())


def test_request_fields_may_stand_beside_the_model_or_in_args(call, server):
    call('model = "openai:m", temperature = 0.5, params = { n = 1 }')
    call('model = "openai:m", seed = 1', more='args = { model = "llama:8b", seed = 2, other = 3 }')
    call('model = "openai:m-{seed}"', more="args = { seed = 2 }")
    assert [{k: v for k, v in each.body.items() if k != "messages"} for each in server.calls] == [
        {"model": "m", "temperature": 0.5, "n": 1},
        {"model": "llama:8b", "seed": 2},
        {"model": "m-2"},
    ]
    with pytest.raises(UsageError, match="seed: is also set in `params`"):
        call('model = "openai:m", seed = 1, params = { seed = 2 }')


def test_a_variable_without_braces_is_not_sent_as_it_stands(job):
    with pytest.raises(UsageError, match=r"needs braces: \$\{TOKEN\}"):
        job('target = { model = "openai:m", headers = { Authorization = "Bearer $TOKEN" } }')


def test_a_judge_takes_request_fields_too(job):
    grader = '{ name = "judge", model = "openai:j", criteria = "Right.", temperature = 0 }'
    assert job("", grader).grader.params == {"temperature": 0}


def test_system_params_tools_and_schema_pass_through(call, server, box):
    box.write("tools.json", json.dumps([{"name": "look"}]))
    box.write("system.md", "Be brief.\n")
    keys = (
        'system = "system.md", tools = "tools.json", schema = { type = "object" }, '
        "params = { temperature = 0.5, max_tokens = 9, novel = { a = 1 } }"
    )
    for model in ('"openai:m"', '"openai:m", api = "responses"', '"anthropic:m"'):
        assert call(f"model = {model}, {keys}", '{"a": 1}').output == {"a": 1}
    chat, responses, claude = (each.body for each in server.calls)
    for body in (chat, responses, claude):
        sent = [body[key] for key in ("temperature", "max_tokens", "novel", "tools")]
        assert sent == [0.5, 9, {"a": 1}, [{"name": "look"}]]
    assert chat["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (claude["system"], len(claude["messages"])) == ("Be brief.", 1)
    assert chat["response_format"]["json_schema"]["schema"] == SCHEMA
    assert responses["text"]["format"]["schema"] == SCHEMA
    assert claude["output_config"]["format"]["schema"] == SCHEMA


def test_tool_calls_look_the_same_from_every_api(call, server):
    function = {"name": "look", "arguments": '{"id": 7}'}
    for keys, reply in (
        (
            '"openai:m"',
            completion(None, "tool_calls", tool_calls=[{"id": "x", "function": function}]),
        ),
        ('"openai:m"', completion(None, "function_call", function_call=function)),
        ('"openai:m", api = "responses"', response({"type": "function_call", **function})),
        ('"anthropic:m"', message({"type": "tool_use", "name": "look", "input": {"id": 7}})),
    ):
        server.reply = lambda _, reply=reply: reply
        wanted = {"content": "", "tool_calls": [{"name": "look", "arguments": {"id": 7}}]}
        assert call(f"model = {keys}").output == wanted


def test_text_blocks_are_joined_and_thinking_is_left_out(call, server):
    texts = [{"type": "text", "text": text} for text in ("Os", "lo")]
    server.reply = lambda _: message({"type": "thinking", "thinking": "hm"}, *texts)
    assert call('model = "anthropic:m"').output == "Oslo"
    server.reply = lambda _: message()
    assert call('model = "anthropic:m"').output == ""


def test_usage_and_cost(call, server):
    price = "price = { input = 2, output = 10, cache_read = 1 }"
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    cached = usage | {"prompt_tokens_details": {"cached_tokens": 40}}
    summed = message(cache_read_input_tokens=40, cache_creation_input_tokens=5)
    for keys, reply, tokens, cost in (
        (f'"openai:m", {price}', completion("a", usage=cached), 110, (120 + 40 + 100) / 1e6),
        (f'"anthropic:m", {price}', summed, 155, (200 + 40 + 10 + 100) / 1e6),
        (f'"anthropic:m", {price}', message(cache_read_input_tokens=None), 110, 300 / 1e6),
        (f'"openai:m", {price}', completion("a", usage=usage | {"cost": 0.5}), 110, 0.5),
        ('"openai:m"', completion("a"), 110, None),
        (f'"openai:m", {price}', completion("a", usage=None), None, None),
    ):
        server.reply = lambda _, reply=reply: reply
        record = call(f"model = {keys}")
        assert (record.tokens, record.cost) == (tokens, cost and pytest.approx(cost))


def test_the_record_says_who_served_the_call(call, server):
    served = {"model": "m-2026", "provider": "Fireworks", "system_fingerprint": "fp_1"}
    server.reply = lambda _: Raw(completion("a").body | served)
    assert call('model = "openai:m"').extra == served | {"usage": {"input": 100, "output": 10}}


@pytest.mark.parametrize(
    ("template", "given", "sent"),
    [
        ("Q: {{ input }}", "{{ 7 * 7 }} <b>", "Q: {{ 7 * 7 }} <b>"),
        ("{{ input }}", {"é": [None, True]}, '{"é": [null, true]}'),
        ("{{ input.items }} {{ input.q | tojson }}", {"items": 3, "q": "<é>"}, '3 "<é>"'),
        ('{"x": {y}} {{ input }}', "q", '{"x": {y}} q'),
        (b"\xef\xbb\xbfa\r\n{{ input }}\r\n", "q", "a\nq"),
    ],
)
def test_prompts_render(call, box, template, given, sent):
    box.write("p.j2", template)
    assert call('model = "openai:m", prompt = "p.j2"', given).output == sent


def test_an_input_that_is_a_conversation_is_sent_as_one(call, server):
    turns = [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]
    call('model = "openai:m"', turns)
    call('model = "anthropic:m", system = "first"', turns)
    assert server.calls[0].body["messages"] == turns
    assert server.calls[1].body["system"] == "first\n\ns"


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{{ input }}\n{{ expected }}", "p.j2:2: the prompt template uses expected"),
        ("a\n{{ input ", "p.j2:2: the prompt template is not valid Jinja"),
        ("{{ input | nope }}", "not valid Jinja"),
        ("{{ input }}{% include 'x' %}", "another template"),
        ("Answer {input}", "never uses the case's input"),
        ("{{ " + "(" * 3000 + "input" + ")" * 3000 + " }}", "too deeply nested"),
    ],
    ids=range(6),
)
def test_a_faulty_prompt_is_refused_before_any_call(call, box, server, template, said):
    box.write("p.j2", template)
    with pytest.raises(DataError, match=said):
        call('model = "openai:m", prompt = "p.j2"')
    assert not server.calls


@pytest.mark.parametrize("expression", ["input.nope", "input.__class__", "input.update(a=2)"])
def test_a_prompt_is_strict_and_sandboxed(call, box, server, expression):
    box.write("p.j2", f"{{{{ {expression} }}}}")
    assert "does not fit" in call('model = "openai:m", prompt = "p.j2"', {"a": 1}).error
    assert not server.calls


def test_an_arms_args_reach_the_model_the_prompt_and_the_params(call, box, server, job):
    box.write("terse.j2", "{tone}, {{ tone }}: {{ input }}")
    keys = 'model = "openai:{size}", prompt = "{tone}.j2", params = { temperature = "{heat}" }'
    arm = 'arms.a.args = { size = "mini", tone = "terse", heat = 0.5 }'
    assert call(keys, more=arm, name="s/a").output == "terse, terse: q"
    assert (server.calls[0].body["model"], server.calls[0].body["temperature"]) == ("mini", 0.5)
    assert job(f"target = {{ {keys} }}\n{arm}", name="s/a").suite.target.files() == ["terse.j2"]


@pytest.mark.parametrize(
    ("value", "code"), [("", "missing-key"), (" \n", "missing-key"), ("sk-a\nb", "bad-key")]
)
def test_an_unusable_key_is_refused(call, monkeypatch, server, value, code):
    monkeypatch.setenv("OPENAI_API_KEY", value)
    with pytest.raises(DataError, match="OPENAI_API_KEY") as raised:
        call('model = "openai:m"')
    assert (raised.value.code, server.calls) == (code, [])


def test_another_key_another_server_or_no_key(call, monkeypatch, server):
    monkeypatch.setenv("ROUTER", "other-key\n")
    call(f'model = "openai:m", api_key_env = "ROUTER", base_url = "${{NONE:-{server.root}}}/api"')
    call('model = "openai:m", api_key_env = false, headers = { X-Team = "${ROUTER}" }')
    first, second = server.calls
    assert (first.path, first.headers["authorization"]) == (
        "/api/chat/completions",
        "Bearer other-key",
    )
    assert KEY not in str(second.headers) and second.headers["x-team"] == "other-key"


def test_a_missing_sdk_says_how_to_install_it(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(DataError) as raised:
        call('model = "anthropic:m"')
    assert 'install "anthropic>=' in raised.value.remedy


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('model = "gpt-5"', "openai:NAME"),
        ('model = "openai:"', "openai:NAME"),
        ('model = "openai:{size}"', "size"),
        ('model = "anthropic:m", api = "responses"', "openai: models only"),
        ('model = "openai:m", params = { stream = true }', "cannot set .stream"),
        ('model = "openai:m", params = { temperature = nan }', "JSON"),
        ('model = "openai:m", params = { since = 2026-01-01 }', "JSON"),
        ('model = "openai:m", api_key_env = "sk-proj-abc"', "never the key itself"),
        ('model = "openai:m", headers = { "a b" = "c" }', "HTTP does not allow"),
        ('model = "openai:m", price = { input = 1 }', "output"),
    ],
)
def test_a_bad_target_is_a_usage_error(job, keys, said):
    with pytest.raises(UsageError, match=said) as raised:
        job(f"target = {{ {keys} }}")
    assert "sk-proj" not in f"{raised.value} {raised.value.details}"


def test_identity_holds_what_shapes_outputs_and_no_secret(job):
    def identity(keys):
        return job(f'target = {{ model = "openai:m"{keys} }}').suite.target.identity()

    same = ', price = { input = 1, output = 1 }, api_key_env = "K", headers = { X-Api-Key = "k" }'
    assert identity(same) == identity("") == {"model": "openai:m"}
    assert identity(", params = { temperature = 1 }") != identity("")
    assert identity(', headers = { X-Route = "a" }') != identity(', headers = { X-Route = "b" }')
    url = identity(', base_url = "http://me:hunter2@localhost/v1?v=2&api_key=hunter2"')["base_url"]
    assert url == "http://localhost/v1?v=2"


def test_an_empty_base_url_variable_is_refused(job, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    with pytest.raises(DataError, match="OPENAI_BASE_URL"):
        ModelTarget(job('target = { model = "openai:m" }'))
