import sys

import pytest

from floorline.errors import DataError, UsageError
from floorline.graders import similarity
from support.grading import graded, grader, minilm_folder


@pytest.fixture(autouse=True, scope="module")
def folder():
    return minilm_folder()


@pytest.mark.parametrize(
    ("one", "other", "published"),
    [  # what sentence-transformers prints for all-MiniLM-L6-v2 in its own usage example
        ("The new movie is awesome", "The new movie is so great", 0.8939),
        ("The cat sits outside", "The cat plays in the garden", 0.6788),
        ("I love pasta", "Do you like pizza?", 0.5096),
    ],
)
def test_cosines_are_the_published_ones(one, other, published):
    grade = graded("similarity", one, other)
    assert grade.score == pytest.approx(published, abs=1e-4)
    assert grade.ok == (published > 0.8)


def test_a_model_from_a_folder_and_the_best_of_several_references(folder):
    options = {"root": folder.parent, "model": folder.name, "threshold": 0.5}
    assert graded("similarity", ["Tax law", "I love pasta"], "Do you like pizza?", **options).ok


def test_the_end_of_a_long_answer_counts():
    text = "The cat sits outside in the sun. " * 40
    assert graded("similarity", text, text + "Sell all your shares today. " * 80).score < 0.9


def test_a_script_that_the_model_cannot_read_is_never_a_match():
    assert graded("similarity", "ខ្ញុំស្រឡាញ់អ្នក", "ថ្ងៃនេះភ្លៀង").state == "unscorable"
    assert graded("similarity", [], "x").state == "unscorable"


def test_a_model_that_is_not_there(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="cannot be loaded"):
        grader("similarity", model=str(tmp_path)).prepare([])
    with pytest.raises(UsageError, match="threshold"):
        grader("similarity", threshold=0)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(DataError) as refusal:
        similarity.load_encoder(similarity.MINILM, None, tmp_path)
    assert "floorline[similarity]" in refusal.value.remedy


def test_other_weights_in_the_same_folder_are_another_grader(tmp_path):
    def settings(weights, tokenizer):
        (tmp_path / "model.onnx").write_bytes(weights)
        (tmp_path / "tokenizer.json").write_bytes(tokenizer)
        return grader("similarity", root=tmp_path, model=".").settings({"model": "."})

    assert settings(b"a", b"{\n}") == settings(b"a", b"{\r\n}") != settings(b"b", b"{\n}")
