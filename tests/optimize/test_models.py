"""A model as the proposer, alone and under GEPA, and a model as the target."""

import itertools
import sys

import pytest

from floorline.tools.optimize.edits import File
from floorline.tools.optimize.proposers.model import file_in, rewritten
from support.provider import KEY, KEYS, Provider, completion, failure, verdicts
from support.searches import CONFIG, ROWS, WORDS, calibrate, codes, fates, search, write_project

PRICE = {"input": 10_000, "output": 0}  # 1 a call


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEYS["OPENAI_API_KEY"])


def with_model(box, server, price=PRICE, **flags):
    options = {"base_url": server.url} | ({"price": price} if price else {})
    return search(box, model="openai:writer", model_options=options, **{"live": True} | flags)


def learnt(call):
    return "\n".join(
        ["alpha", "foxtrot", *(word for word in WORDS[1:5] if word.upper() in call.text)]
    )


def test_the_model_rewrites_the_file_from_failures_and_history(words):
    replies = iter(
        [
            lambda call: failure(500, {"retry-after": 0}),
            lambda call: "Try:\n```text\nalpha\nfoxtrot\nzulu\n```",
            lambda call: completion(None, "length"),
            lambda call: f"Here it is. <file>\n{learnt(call)}\n</file>",
        ]
    )
    with Provider(lambda call: next(replies)(call)) as server:
        report = with_model(words, server, rounds=3)
        assert with_model(words, server, rounds=3, resume=True).to_json() == report.to_json()
    assert fates(report) == ["no-gain", "proposer-failed", "kept"] and report.improved
    assert "+zulu" in server.calls[-1].text and KEY not in report.to_json()
    told = {row["id"] for row in ROWS for call in server.calls if row["input"] in call.text}
    assert 20 <= len(told) <= report.search.parts["feedback"]
    assert report.search.candidates[2].spend.cost == 1


def test_the_cost_limit_covers_the_proposer(words):
    numbers = itertools.count()
    with Provider(lambda call: f"alpha\nfoxtrot\n{next(numbers)}") as server:
        report = with_model(words, server, rounds=9, max_cost=2.5)
        assert (len(server.calls), report.search.spend.cost, report.exit_code) == (2, 2, 0)
        assert "cost limit" in report.search.stopped
        assert codes(with_model(words, server, price=None, max_cost=1)) == ["unknown-price"]


def test_a_model_that_cannot_be_asked(words, calls, monkeypatch):
    with Provider(lambda call: failure(401)) as server:
        assert codes(with_model(words, server, live=False)) == ["needs-live"]
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "gepa", None)
            assert codes(with_model(words, server, gepa=True)) == ["missing-sdk"]
            patch.delenv("OPENAI_API_KEY")
            assert codes(with_model(words, server)) == ["missing-key"]
        assert not calls() and not server.calls
        assert codes(with_model(words, server)) == ["bad-key"]


def test_gepa_proposes_and_floorline_decides(words, calls):
    pytest.importorskip("gepa")
    with Provider(lambda call: "```\n" + "\n".join(WORDS) + "\n```") as server:
        report = with_model(words, server, gepa=True)
    assert fates(report) == ["kept"] and report.improved
    assert "Expected" in server.calls[0].text and "+delta" in report.search.patch
    assert report.search.spend.calls == len(calls()) + len(server.calls)
    with Provider(lambda call: failure(401)) as server:
        assert codes(with_model(words, server, gepa=True)) == ["bad-key"]


def test_a_noisy_live_prompt_is_run_again_and_never_from_the_cache(box):
    """The server gets every seventh call wrong. The writer is reached as the target is."""
    count = itertools.count()
    prompts = iter(["alpha {{ inptu }}", "alpha bravo charlie delta echo foxtrot: {{ input }}"])

    def reply(call):
        if call.body["model"] == "writer":
            return next(prompts)
        known, _, question = call.text.partition(":")
        word = question.split()[-1]
        return word.upper() if word in known and next(count) % 7 else "?"

    with Provider(reply) as server:
        target = f'{{ model = "openai:m", prompt = "prompt.txt", base_url = "{server.url}" }}'
        config = CONFIG.replace('{ python = "app:answer" }', target)
        write_project(box, config.replace('slices = ["kind"]', "confirm = 2\nconcurrency = 1"))
        box.write("prompt.txt", "alpha foxtrot: {{ input }}\n")
        box.write("evals/words.jsonl", ROWS[:90])
        calibrate(box, live=True)
        assert codes(search(box, "learn()")) == ["needs-live"]
        server.calls.clear()
        report = search(box, model="openai:writer", live=True, rounds=2)
    assert fates(report) == ["unhealthy", "kept"] and "inptu" in report.search.candidates[0].reason
    assert report.search.candidates[1].selection.runs == report.search.final.runs == 2
    assert report.search.spend.calls == len(server.calls) and not report.search.spend.replayed


def test_a_rewritten_file_keeps_its_habits():
    old = {"p": File(b"\xef\xbb\xbfa\r\nb\r\n\r\n", executable=True)}
    assert rewritten(old, {"p": "a\nb"}) == old


@pytest.mark.parametrize(
    ("reply", "old", "new"),
    [
        ("<file>\nnew\n</file> Or else: <file>newer</file>", "old", "new\n"),
        ("<file>\nsee <file>x</file>!</file>", "<file></file>", "see <file>x</file>!"),
        ("So:\n````\nuse\n```\njson\n```\n````\nDone.", "old", "use\n```\njson\n```\n"),
        (" just this ", "old", "just this"),
    ],
)
def test_the_file_is_found_in_a_chatty_reply(reply, old, new):
    assert file_in(reply, old) == new


def test_a_judge_of_another_suites_outputs(words):
    """The verdicts cost money, and the outputs that both suites grade are made once."""

    def judge(call):
        return verdicts(call.fenced("answer") == call.fenced("reference"))

    with Provider(judge) as server:
        grader = (
            f'name = "judge", model = "openai:j", base_url = "{server.url}", criteria = ["Same"]'
        )
        config = CONFIG.replace(".words]", ".judged]").replace('"exact"', f"{{ {grader} }}")
        config = config.replace('python = "app:answer"', 'suite = "words"')
        config = config.replace("accuracy", "pass_rate").replace('slices = ["kind"]', "")
        words.write("floorline.toml", words.read("floorline.toml") + config)
        calibrate(words, "judged", live=True)
        server.calls.clear()
        report = search(words, "learn()", suite="judged", live=True)
    assert report.improved and report.search.spend.calls == 2 * len(server.calls)
