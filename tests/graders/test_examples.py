"""The example projects pass their committed floors, and do what their READMEs say."""

import shutil

import pytest

from support.grading import minilm_folder
from support.sandbox import REPO


@pytest.fixture
def example(box):
    def copy(name):
        leftovers = shutil.ignore_patterns(".floorline", "__pycache__")
        shutil.copytree(REPO / "examples" / name, box.root, ignore=leftovers, dirs_exist_ok=True)
        return box

    return copy


def red(result):
    findings = result.expect(1).json["findings"]
    return {(f["suite"], f["slice"], f["metric"]) for f in findings if f["code"] == "below-floor"}


def test_classifier(example):
    box = example("classifier")
    before = box.json("gate", "--strict").expect(0).metric("tickets", "accuracy")
    box.edit("rules.txt", "refund, ", "")
    assert ("tickets", "overall", "accuracy") in red(box.json("gate"))
    box.edit("rules.txt", "billing: ", "billing: refund, receipt, vat, ")
    after = box.json("calibrate", "--runs", "2").expect(0).metric("tickets", "accuracy")
    assert after["floor"] > before["floor"] + 0.03


def test_retriever_by_words(example):
    box = example("retriever")
    box.json("gate", "handbook/bm25", "--strict").expect(0)
    (box / "handbook/kiln.md").unlink()
    assert "missing-corpus" in box.json("gate", "handbook/bm25").expect(3).codes


def test_retriever_by_embeddings(example):
    minilm_folder()
    result = example("retriever").json("gate", "--strict").expect(0)
    bm25, minilm = (
        result.metric(f"handbook/{arm}", "mrr", "wording=paraphrase") for arm in ("bm25", "minilm")
    )
    assert minilm["value"] > bm25["value"]


def test_extractor(example):
    box = example("extractor")
    box.json("gate", "--strict").expect(0)
    box.edit("extractor.py", "list(match.span())", "[0, 5]")
    assert {suite for suite, _, _ in red(box.json("gate"))} == {"quotes"}
    box.edit("extractor.py", "(?: million)?", "")
    assert ("facts", "overall", "recall[amounts]") in red(box.json("gate", "facts"))


def test_regulation(example):
    box = example("regulation")
    box.commit()
    result = box.json("gate", "--release", "1.0", "--strict").expect(0)
    assert result.json["suites"]["questions"]["health"]["deferred"] == 1
    box.git("apply", "evals/no-exemption.patch")
    slices = {name for _, name, _ in red(box.json("gate", "--release", "1.0"))}
    assert slices == {"overall", "category=exemption"}


def test_model(example):
    box = example("model")
    box.edit("train.py", "int(sys.argv[1])", "int(sys.argv[1]) + 100")
    box.json("gate", "--strict").expect(0)
    box.edit("train.py", "max_depth=8", "max_depth=1")
    result = box.json("gate").expect(1)
    assert result.finding("above-ceiling")["metric"] == "log_loss"
    assert len(set(result.metric("diagnosis", "log_loss")["runs"])) == 3
