import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from floorline.model.cases import Case, Record
from floorline.runs.secrets import MASK, Redactor
from floorline.runs.targets.base import Halt
from floorline.runs.targets.model import ModelTarget
from support.provider import KEY, failure

PYTHON = 'target = { python = "app:run" }'
SECRET = 'p4ss/w+rd="é&<9f8e7d6c'


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        quote_plus,
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
        lambda text: text.encode().hex(),
    ],
)
def test_a_secret_is_hidden_however_it_is_spelt(job, monkeypatch, spell):
    monkeypatch.setenv("SEARCH_API_KEY", SECRET)
    assert Redactor(job(PYTHON)).text(f"a {spell(SECRET)} b") == f"a {MASK} b"


@pytest.mark.parametrize("user", ["", "a", "ab"])
def test_a_secret_is_hidden_inside_base64(job, monkeypatch, user):
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    hidden = Redactor(job(PYTHON)).text(base64.b64encode(f"{user}:{SECRET}".encode()).decode())
    assert MASK in hidden and len(hidden) < len(MASK) + 10


def test_every_part_of_a_record_is_covered(job, server):
    record = Record({KEY: [f"a {KEY}", 1]}, f"bad {KEY}", cost=1.0, extra={"log": {"k": KEY}})
    wanted = Record({MASK: [f"a {MASK}", 1]}, f"bad {MASK}", cost=1.0, extra={"log": {"k": MASK}})
    assert Redactor(job(PYTHON)).record(record) == wanted


def test_headers_urls_and_the_judges_key_are_secrets(job, monkeypatch):
    monkeypatch.setenv("TEAM", "from-the-env")
    monkeypatch.setenv("JUDGE", "the-judges-own")
    headers = '{ A = "x ${TEAM}", Authorization = "Bearer literal-one", Accept = "text/plain" }'
    url = "http://me:in%20the%20url@localhost/?api_key=in-the-query&mode=thorough"
    judge = '{ name = "judge", model = "openai:j", criteria = "c", api_key_env = "JUDGE" }'
    target = f'target = {{ http = "{url}", headers = {headers} }}'
    redactor = Redactor(job(f'{target}\ndepends_on = ["app.py"]', judge))
    for secret in ("from-the-env", "the-judges-own", "literal-one", "in the url", "in-the-query"):
        assert redactor.text(secret) == MASK
    assert redactor.text("text/plain thorough") == "text/plain thorough"


def test_ordinary_words_in_answers_are_left_alone(job, monkeypatch):
    for name in ("SORT_KEY", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME"):
        monkeypatch.setenv(name, "priority")
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    redactor = Redactor(job('target = { model = "openai:m" }'))
    record = redactor.record(Record("priority test", "the latest key is test"))
    assert (record.output, record.error) == ("priority test", f"the latest key is {MASK}")
    assert (redactor.value("postgres"), redactor.text("postgres")) == ("postgres", MASK)


def test_an_echoed_key_is_hidden_before_the_message_is_cut(job, server):
    target = ModelTarget(job('target = { model = "openai:m" }'))
    server.reply = lambda call: failure(401, message="." * 365 + call.headers["authorization"] * 9)
    with pytest.raises(Halt) as raised:
        target.answer(Case("1", "q"))
    target.close()
    assert MASK in str(raised.value) and KEY[:6] not in str(raised.value)
