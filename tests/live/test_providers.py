"""Azure, Gemini, Bedrock and Vertex, and the ways in which real providers' replies differ.

Every address is on loopback, every key is made up, and no SDK may look for cloud metadata.
"""

import json
import os

import pytest

from floorline.errors import DataError
from floorline.model.cases import Case
from floorline.model.targets import ModelSpec
from floorline.runs.providers.clients import client_of
from floorline.runs.runner import Runner
from support.jobs import codes, errors, outputs, records
from support.provider import KEY, Raw, completion, failure, message, response

PRICE = "price = { input = 1e6, output = 1e6 }"
PLACE = "/v1/projects/p/locations/global"
PATHS = {
    "azure:mine": "/openai/v1/chat/completions",
    "gemini:flash": "/v1/chat/completions",
    "bedrock:openai.gpt-oss-20b-1:0": "/v1/chat/completions",
    "bedrock:us.anthropic.claude-x-v1:0": "/v1/model/us.anthropic.claude-x-v1:0/invoke",
    "vertex:gemini-x": f"{PLACE}/endpoints/openapi/chat/completions",
    "vertex:claude-x": f"{PLACE}/publishers/anthropic/models/claude-x:rawPredict",
}
BEDROCK, VERTEX = ([name for name in PATHS if name.startswith(p)] for p in ("bedrock", "vertex"))


@pytest.fixture
def ask(job, server, monkeypatch):
    settings = {f"{name}_BASE_URL": server.url for name in ("GEMINI", "BEDROCK", "VERTEX")}
    settings |= {"AZURE_OPENAI_ENDPOINT": server.root, "AZURE_OPENAI_API_KEY": KEY}
    settings |= {"GEMINI_API_KEY": KEY, "AWS_REGION": "us-east-1", "GOOGLE_CLOUD_PROJECT": "p"}
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS")
    for name, value in (settings | dict.fromkeys(files, os.devnull)).items():
        monkeypatch.setenv(name, value)

    def run(model="openai:m", target="", keys="", cases=1):
        if model in BEDROCK + VERTEX:
            pytest.importorskip("openai.providers.vertex")
        table = ", ".join(filter(None, [f'model = "{model}"', target]))
        with Runner(job(f"target = {{ {table} }}\nconcurrency = 1\n{keys}", live=True)) as runner:
            return runner.run([Case(str(n), "hello") for n in range(cases)])

    return run


OWN_KEY = 'api_key_env = "OPENAI_API_KEY"'


@pytest.mark.parametrize("model", PATHS)
def test_each_provider_is_called_at_its_path_retried_and_priced(ask, server, model):
    replies = iter([failure(429, {"retry-after": "0"})])
    server.reply = lambda call: next(replies, call.text)
    run = ask(model, f"{OWN_KEY}, {PRICE}", "max_cost = 200", cases=2)
    assert (outputs(run), records(run)[0].tokens, run.spend.cost) == (["hello", None], 110, 110)
    assert (codes(run), run.spend.retries) == (["budget-spent"], 1)
    assert [call.path for call in server.calls] == [PATHS[model]] * 2
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("model", PATHS)
def test_a_refused_key_stops_the_run_and_is_not_shown(ask, server, model):
    server.reply = lambda call: failure(401, message=f"no: {call.headers['authorization']}")
    run = ask(model, OWN_KEY, cases=3)
    assert (codes(run), len(server.calls)) == (["bad-key"], 1)
    assert KEY not in str(run)


@pytest.mark.parametrize("model", BEDROCK)
def test_bedrock_signs_with_a_profiles_credentials_and_hides_them(
    ask, server, box, monkeypatch, model
):
    profile = "[default]\naws_access_key_id=AKIAMADEUP\naws_secret_access_key=madeupsecret\n"
    path = box.write("aws", profile + "aws_session_token=made-up-session")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    monkeypatch.setenv("AWS_PROFILE", "default")
    server.reply = lambda call: Raw({"message": call.headers["x-amz-security-token"]}, 400)
    assert errors(ask(model)) == ["HTTP 400: [redacted]"]
    assert server.calls[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAM")


@pytest.mark.parametrize("model", VERTEX)
def test_vertex_trades_googles_credentials_for_a_token(ask, server, box, monkeypatch, model):
    login = {"type": "external_account_authorized_user", "token_url": f"{server.root}/token"}
    login |= dict.fromkeys(("client_id", "client_secret", "refresh_token"), "made-up")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(box.write("g", json.dumps(login))))
    token = Raw({"access_token": "made-up-token", "expires_in": 3600})
    server.reply = lambda call: token if call.path == "/token" else call.text
    assert outputs(ask(model, cases=2)) == ["hello"] * 2
    assert [call.path for call in server.calls] == ["/token", PATHS[model], PATHS[model]]
    assert server.calls[1].headers["authorization"] == "Bearer made-up-token"
    assert server.calls[1].body.get("model") in ("google/gemini-x", None)


@pytest.mark.parametrize("model", BEDROCK + VERTEX)
def test_a_cloud_with_no_credentials_stops_the_run(ask, server, model):
    assert (codes(ask(model, cases=2)), server.calls) == (["missing-key"], [])


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        ("azure:m", "AZURE_OPENAI_ENDPOINT"),
        ("gemini:m", "GEMINI_API_KEY"),
        ("bedrock:claude", "AWS_REGION"),
        ("vertex:claude", "GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_missing_variable_is_named(model, missing):
    with pytest.raises(DataError, match=missing):
        client_of(ModelSpec(model=model), {"AZURE_OPENAI_API_KEY": KEY})


@pytest.mark.parametrize("provider", ["openai", "azure", "anthropic"])
def test_a_query_in_base_url_stays_a_query(ask, server, provider):
    base = "/openai/deployments/mine"
    server.reply = lambda _: message(text("hi")) if provider == "anthropic" else completion("hi")
    run = ask(f"{provider}:m", f'base_url = "{server.root}{base}?api-version=2024-10-21"')
    end = "v1/messages" if provider == "anthropic" else "chat/completions"
    assert (outputs(run), server.calls[0].path) == (["hi"], f"{base}/{end}?api-version=2024-10-21")
    assert server.calls[0].headers.get("api-key") == (KEY if provider == "azure" else None)


def text(words, kind="text"):
    return {"type": kind, "text": words}


def said(words, phase):
    return {"type": "message", "phase": phase, "content": [text(words, "output_text")]}


def test_commentary_is_not_the_answer(ask, server):
    replies = iter([[said("billing", "commentary"), said("billing", "final_answer")]])
    server.reply = lambda _: response(*next(replies, [said("Looking.", "commentary")]))
    run = ask(target='api = "responses"', cases=2)
    assert outputs(run) == ["billing", None]
    assert errors(run)[1] == "the reply has commentary and no final answer"


def test_strict_is_sent_with_the_schema_only_when_asked_for(ask, server):
    for more in ("", ", strict = true", ', strict = true, api = "responses"'):
        ask(target='schema = { type = "object" }' + more)
    plain, chat, responses = (call.body for call in server.calls)
    assert "strict" not in plain["response_format"]["json_schema"]
    assert chat["response_format"]["json_schema"]["strict"] is True
    assert responses["text"]["format"]["strict"] is True


def test_only_a_finish_reason_that_is_known_to_be_good_is_graded(ask, server):
    bad = ["repetition", "content_filter: RECITATION", "model_length", "MAX_TOKENS", "brand_new"]
    good = ["stop", "STOP", "eos", None]
    replies = [completion("half", reason) for reason in bad + good]
    routed = completion("half")
    routed.body["choices"][0]["native_finish_reason"] = "RECITATION"
    queue = iter([routed, *replies])
    server.reply = lambda _: next(queue)
    run = ask(cases=1 + len(replies))
    assert outputs(run) == [None] * (1 + len(bad)) + ["half"] * len(good)
    assert all(reason in error for reason, error in zip(bad, errors(run)[1:], strict=False))
    server.reply = lambda _: message(text("half"), stop="brand_new")
    assert "brand_new" in errors(ask("anthropic:m"))[0]


def test_a_server_out_of_resources_is_asked_again(ask, server):
    replies = iter([completion("half", "insufficient_system_resource")])
    server.reply = lambda _: next(replies, "whole")
    run = ask()
    assert (outputs(run), run.spend.tokens) == (["whole"], 220)


def upstream(cost):
    return {"cost_details": {"upstream_inference_cost": cost}}


def reasoning(tokens):
    return {"completion_tokens_details": {"reasoning_tokens": tokens}}


@pytest.mark.parametrize(
    ("usage", "tokens", "cost"),
    [
        ({"cost": 0, "is_byok": True, **upstream(1)}, 110, 1),
        ({"cost": 0.05, "is_byok": True, **upstream(1)}, 110, 1.05),
        ({"cost": 1, "is_byok": False, **upstream(1)}, 110, 1),
        ({"cost": 0, "is_byok": True}, 110, 110),
        ({"total_tokens": 510, **reasoning(400)}, 510, 510),
        ({"total_tokens": 510}, 510, 510),
        ({"total_tokens": 115, **reasoning(5)}, 115, 115),
        ({"total_tokens": 110, **reasoning(5)}, 110, 110),
        (reasoning(400), 510, 510),
        ({"total_tokens": 510, "completion_tokens": None}, 510, 510),
        ({"reasoning_tokens": 400, "prompt_tokens": "100"}, 510, 510),
        ({"cost": 0}, 110, 110),
        ({"cost": {"total_cost": 500}}, 110, 500),
        ({"cost_in_usd_ticks": 5e12}, 110, 500),
        (
            {"iterations": [{"input_tokens": n, "output_tokens": 10} for n in (900, 100)]},
            1020,
            1020,
        ),
    ],
)
def test_cost_and_tokens_are_never_counted_low(ask, server, usage, tokens, cost):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | usage
    server.reply = lambda _: completion("hi", usage=usage)
    [record] = records(ask(target=PRICE))
    assert (record.tokens, record.cost) == (tokens, pytest.approx(cost))


def test_a_usage_of_zeros_is_no_price(ask, server):
    server.reply = lambda _: completion("hi", usage={"prompt_tokens": 0, "completion_tokens": 0})
    assert codes(ask(target=PRICE, keys="max_cost = 2", cases=3)) == ["unknown-price"]


def test_max_cost_holds_with_ones_own_key_behind_a_router(ask, server):
    server.reply = lambda _: completion("hi", usage={"cost": 0, "is_byok": True, **upstream(1)})
    assert (codes(ask(keys="max_cost = 2", cases=12)), len(server.calls)) == (["budget-spent"], 2)


def googles(status, words, **detail):
    return Raw([{"error": {"code": status, "message": words, "details": [detail]}}], status)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        (googles(400, "No.", reason="API_KEY_INVALID"), ["bad-key"]),
        (googles(400, "Please pass a valid API key"), ["bad-key"]),
        (
            Raw({"code": "invalid-argument", "error": "Incorrect API key provided"}, 400),
            ["bad-key"],
        ),
        (
            Raw({"message": "No."}, 403, {"x-amzn-errortype": "ExpiredTokenException:x"}),
            ["bad-key"],
        ),
        (failure(404, code="DeploymentNotFound"), ["bad-endpoint"]),
        (googles(400, "The image is too large."), []),
        (googles(429, "Wait an hour.", retryDelay="3600s"), []),
    ],
)
def test_each_providers_way_of_refusing_is_understood(ask, server, reply, found):
    server.reply = lambda _: reply
    assert (codes(ask(cases=2)), len(server.calls)) == (found, 1 if found else 2)
