"""The graders for ML models, against the libraries whose figures they promise."""

import math

import jiwer
import numpy as np
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from seqeval import metrics as seqeval
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.preprocessing import MultiLabelBinarizer

from floorline.errors import DataError
from floorline.graders.base import apply
from floorline.metrics.metric import count, total
from floorline.model.cases import Case, Record
from support.grading import graded, grader

SEEDED = settings(max_examples=30, derandomize=True, deadline=None)
NAN = math.nan
pytestmark = pytest.mark.filterwarnings("ignore")


class Scored:
    """A run's metrics, by name."""

    def __init__(self, name, pairs, **options):
        cases = [Case(str(n), None, gold) for n, (gold, _) in enumerate(pairs)]
        self.grader = grader(name, **options).prepare(cases)
        self.grades = [
            apply(self.grader, case, Record(output), fail_missing=True)
            for case, (_, output) in zip(cases, pairs, strict=True)
        ]
        self.totals = total(count(grade.tally for grade in self.grades))

    def __getitem__(self, name):
        return self.grader.metric(name).value(self.totals)


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-9)


def rows(*columns):
    return st.lists(st.tuples(*columns), min_size=1, max_size=25)


CHANCES = st.sampled_from([0.0, 0.1, 0.5, 0.5, 1.0]) | st.floats(0, 1)


@SEEDED
@given(rows(st.integers(0, 1), CHANCES))
def test_two_classes_as_scikit_learn(pairs):
    ours, (y, p) = Scored("probability", pairs), map(np.array, zip(*pairs, strict=True))
    assert ours["log_loss"] == close(sk.log_loss(y, p, labels=[0, 1]))
    assert ours["brier"] == close(sk.brier_score_loss(y, p, pos_label=1))
    assert ours["accuracy"] == close(sk.accuracy_score(y, p >= 0.5))
    assert ours["roc_auc"] == (close(sk.roc_auc_score(y, p)) if len(set(y)) > 1 else None)
    happened, said = calibration_curve(y, p, pos_label=1, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], p))
    assert ours["ece"] == close(np.average(abs(happened - said), weights=sizes[sizes > 0]))
    if not y.any():
        assert ours["average_precision"] is ours["recall@precision=0.6"] is ours["recall"] is None
        return
    precisions, recalls, _ = sk.precision_recall_curve(y, p)
    assert ours["average_precision"] == close(sk.average_precision_score(y, p))
    assert ours["recall@precision=0.6"] == close(recalls[precisions >= 0.6].max())
    assert ours["f1"] == ours["f1[1]"] == close(sk.f1_score(y, p >= 0.5))


@SEEDED
@given(rows(st.sampled_from([2, 9, 10]), st.tuples(*[st.integers(1, 4)] * 3)))
def test_more_classes_as_scikit_learn(drawn):
    drawn += [(2, (1, 1, 1)), (9, (1, 2, 1)), (10, (3, 1, 1))]
    y, p = [gold for gold, _ in drawn], np.array([np.array(w) / sum(w) for _, w in drawn])
    ours = Scored("probability", list(zip(y, p.tolist(), strict=True)))
    said, marks = np.array([2, 9, 10])[p.argmax(1)], np.equal.outer(y, [2, 9, 10])
    assert ours["roc_auc"] == close(sk.roc_auc_score(y, p, multi_class="ovr"))
    assert ours["average_precision"] == close(sk.average_precision_score(marks, p))
    assert ours["log_loss"] == close(sk.log_loss(y, p))
    assert ours["brier"] == close(((marks - p) ** 2).sum(1).mean())
    assert ours["macro_f1"] == close(sk.f1_score(y, said, average="macro"))
    assert ours["kappa"] == close(sk.cohen_kappa_score(y, said))


@pytest.mark.parametrize(
    ("yes", "no", "output", "options"),
    [
        ("TRUE", "false", "0.8", {}),
        ("Yes", "No", "80%", {}),
        ("1.0", "0.0", [0.2, 0.8], {}),
        (1, -1, {"1": 0.8, "-1": 0.2}, {}),
        ("spam", "ham", {"Spam": 0.8}, {"positive": "spam"}),
        ("b", "c", [0.1, 0.8, 0.1], {"positive": "b", "labels": ["a", "b", "c"]}),
    ],
)
def test_the_positive_class(yes, no, output, options):
    ours = Scored("probability", [(yes, output), (no, 0.3)], **options)
    assert [grade.score for grade in ours.grades] == close([0.8, 0.7])
    assert ours["roc_auc"] == ours["accuracy"] == 1


@pytest.mark.parametrize(
    ("golds", "options"),
    [(["cat", "dog"], {}), ([0, 1], {"positive": "spam"}), ([0, 1, 2], {"threshold": 0.3})],
)
def test_a_positive_class_is_never_guessed(golds, options):
    with pytest.raises(DataError) as raised:
        Scored("probability", [(gold, 0.5) for gold in golds], **options)
    assert raised.value.code == "unclear-classes"


NUMBERS = st.sampled_from([0.0, 1.0]) | st.integers(-(10**6), 10**6).map(lambda n: n / 64)


@SEEDED
@given(rows(NUMBERS, NUMBERS), st.sampled_from([0, 1e9]))
def test_regression_as_scikit_learn(pairs, offset):
    y, said = (np.array(side) + offset for side in zip(*pairs, strict=True))
    ours = Scored("regression", list(zip(y.tolist(), said.tolist(), strict=True)))
    assert ours["mae"] == close(sk.mean_absolute_error(y, said))
    assert ours["rmse"] == close(math.sqrt(sk.mean_squared_error(y, said)))
    assert ours["r2"] == (pytest.approx(sk.r2_score(y, said)) if len(set(y)) > 1 else None)


LABELS = st.lists(st.sampled_from("abcd"), max_size=4)


@SEEDED
@given(rows(LABELS, LABELS), st.booleans())
def test_multilabel_as_scikit_learn(pairs, as_rows):
    binarizer = MultiLabelBinarizer(classes=list("abcd"))
    y, said = (binarizer.fit_transform(side) for side in zip(*pairs, strict=True))
    given_as = list(zip(y.tolist(), said.tolist(), strict=True)) if as_rows else pairs
    ours = Scored("multilabel", given_as, labels=list("abcd"))
    assert ours["hamming_loss"] == close(sk.hamming_loss(y, said))
    assert ours["accuracy"] == close(sk.accuracy_score(y, said))
    for average in ("micro", "macro", "weighted"):
        assert (ours[f"{average}_f1"] or 0) == close(sk.f1_score(y, said, average=average))
    assert (ours["f1[B]"] or 0) == close(sk.f1_score(y, said, average=None)[1])


TAGS = st.sampled_from(
    ["O", "O", *(f"{mark}-{kind}" for mark in "BIES" for kind in ("PER", "A-B"))]
)


@SEEDED
@given(st.lists(rows(TAGS, TAGS), min_size=1, max_size=4))
def test_spans_as_seqeval(sentences):
    y, said = ([[pair[side] for pair in tags] for tags in sentences] for side in (0, 1))
    ours = Scored("spans", list(zip(y, said, strict=True)))
    for name in ("precision", "recall", "f1"):
        assert (ours[name] or 0) == close(getattr(seqeval, f"{name}_score")(y, said))
    if ours["f1[PER]"] is not None:
        report = seqeval.classification_report(y, said, output_dict=True)
        assert ours["f1[PER]"] == close(report["PER"]["f1-score"])


def test_spans_and_tags_are_the_same_to_the_grader():
    span = {"start": 1, "end": 3, "entity_group": "PER"}
    assert graded("spans", "O B-PER I-PER", [span]).ok
    assert graded("spans", [[1, 3, "PER"]], [span | {"end": 2}]).score == 0
    assert "2 tags" in graded("spans", "O O O", ["O", "O"]).reason
    assert graded("spans", ["PER"], ["O"]).state == "unscorable"


WORDS = ["the", "the", "cat", "sat", "on", "Mat", "mat.", "é", "42"]
TEXTS = st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join)


@SEEDED
@given(rows(TEXTS, TEXTS))
def test_text_as_its_libraries(pairs):
    ours, (references, said) = Scored("text", pairs), map(list, zip(*pairs, strict=True))
    assert ours["bleu"] == close(sacrebleu.corpus_bleu(said, [references]).score)
    assert ours["chrf"] == close(sacrebleu.corpus_chrf(said, [references]).score)
    rouge = [RougeScorer(["rougeL"]).score(*pair)["rougeL"].fmeasure for pair in pairs]
    assert ours["rouge_l"] == close(np.mean(rouge))
    for name in ("wer", "cer"):
        theirs = getattr(jiwer, name)(references, said)
        assert ours[name] == (close(theirs) if any(references) else None)


@SEEDED
@given(rows(TEXTS, TEXTS, TEXTS))
def test_several_references_as_sacrebleu(triples):
    ours = Scored("text", [([one, other], said) for one, other, said in triples])
    *references, said = map(list, zip(*triples, strict=True))
    assert ours["bleu"] == close(sacrebleu.corpus_bleu(said, references).score)
    assert ours["chrf"] == close(sacrebleu.corpus_chrf(said, references).score)


def test_text_is_normalised_on_request_and_signed():
    assert graded("text", "Hello, world!", "hello world", normalize=True).ok
    assert not graded("text", "Hello, world!", "hello world").ok
    signatures = grader("text", tokenize="char").settings({})["signatures"]
    assert "tok:char" in signatures["bleu"] and sacrebleu.__version__ in signatures["chrf"]


ANSWERS = {
    "probability": (rows(st.integers(0, 1), CHANCES), ["log_loss", "brier", "ece", "roc_auc"]),
    "regression": (rows(NUMBERS, NUMBERS), ["mae", "rmse", "r2"]),
    "multilabel": (rows(LABELS, LABELS.map(lambda own: [*own, *"vwxyz"])), ["hamming_loss"]),
    "text": (rows(TEXTS, TEXTS), ["wer", "cer", "rouge_l"]),
}


@pytest.mark.parametrize("name", ANSWERS)
@SEEDED
@given(data=st.data(), unusable=st.sampled_from([None, NAN, {"a": [1]}, [[1], [2]]]))
def test_an_unusable_answer_never_improves_a_metric(name, data, unusable):
    drawn, metrics = ANSWERS[name]
    pairs = data.draw(drawn)
    before, after = Scored(name, pairs), Scored(name, [(pairs[0][0], unusable), *pairs[1:]])
    assert after.grades[0].state == "scored" and not after.grades[0].ok
    for metric in metrics:
        if before[metric] is not None:
            assert before.grader.metric(metric).sign * (after[metric] - before[metric]) < 1e-9


@pytest.mark.parametrize("name", ["probability", "regression", "multilabel", "spans", "text"])
def test_gold_that_is_nan_is_unscorable(name):
    assert graded(name, NAN, 0.5).state == "unscorable"
