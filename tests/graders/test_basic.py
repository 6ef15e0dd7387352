"""The graders exact, label, value and ranking, and their metrics against independent libraries."""

import math
import random
import warnings

import pytest

from floorline.graders.base import apply
from floorline.graders.exact import Exact
from floorline.graders.label import Label
from floorline.graders.ranking import Ranking
from floorline.graders.value import Value
from floorline.metrics.metric import count, total
from floorline.model.cases import Case, Record


def grade(grader, gold, output):
    return apply(grader, Case("c", None, gold), Record(output), fail_missing=True)


def measured(grader, pairs):
    """A function from a metric's name to its value over (gold, output) pairs."""
    grader = grader.prepare([Case("c", None, gold) for gold, _ in pairs])
    totals = total(count(grade(grader, gold, output).tally for gold, output in pairs))
    return lambda name: grader.metric(name).value(totals)


@pytest.mark.parametrize(
    ("gold", "output", "right"),
    [
        ("Oslo", " Oslo\n", True),
        ("caf\u00e9", "cafe\u0301", True),
        ("a\nb", "a\r\nb", True),
        ("Oslo", "oslo", False),
        ("Oslo", "", False),
        ("a b", "a  b", False),
        ("7", 7, True),
        (7.0, "7", True),
        ("7.0", "7", False),
        ("007", 7, False),
        (2**63 + 1, str(2**63), False),
        ("TRUE", True, True),
        (1, True, False),
        ('{"b": [1, 2], "a": null}', {"a": None, "b": [1, 2]}, True),
        ("['a', 'b']", ["a", "b"], True),
        (["a", "b"], ["b", "a"], False),
        (["a", "b"], "a", False),
        ("", "", True),
    ],
)
def test_exact(gold, output, right):
    found = grade(Exact(), gold, output)
    assert (found.state, found.ok) == ("scored", right)


@pytest.mark.parametrize(
    ("gold", "output", "right"),
    [
        ("Billing", " billing\n", True),
        ("Straße", "STRASSE", True),
        ("1", 1.0, True),
        (1, "1.0", True),
        ("TRUE", True, True),
        ("na", "NA", True),
        ("unsupported", "Partial", True),
        ("partial", "unsupported", True),
        ("01", "1", False),
        ("billing", "billing.", False),
        ("billing", ["billing"], False),
        ("billing", "", False),
    ],
)
def test_label(gold, output, right):
    found = grade(Label(map={"partial": "unsupported"}), gold, output)
    assert (found.state, found.ok) == ("scored", right)


@pytest.mark.parametrize(
    ("grader", "gold", "output"),
    [
        (Exact(), math.nan, "a"),
        (Label(), "", ""),
        (Label(), math.nan, "nan"),
        (Label(), ["a", "b"], "a"),
        (Label(labels=("a", "b")), "c", "c"),
        (Label(labels=("a", "b")), "c", None),
        (Ranking(), {"a": "high"}, ["a"]),
        (Ranking(), [{"title": "a"}], None),
        *(
            (Value(), None, bad)
            for bad in (math.nan, "NaN", math.inf, "good", "", "1,234", [1], {})
        ),
    ],
)
def test_what_cannot_be_graded_is_unscorable(grader, gold, output):
    found = grade(grader, gold, output)
    assert found.state == "unscorable" and "raised" not in found.reason


@pytest.mark.parametrize(
    "make",
    [
        lambda: Label(labels=("a", " ")),
        lambda: Label(map={"a": "x", "A": "y"}),
        lambda: Value(threshold=math.nan),
        lambda: Ranking(min_grade=0),
        lambda: Ranking(separator=""),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize(
    ("threshold", "output", "score", "ok"),
    [
        (None, 1, 1, True),
        (None, "0,75", 0.75, False),
        (None, "0,125", 0.125, False),
        (0.7, "75 %", 0.75, True),
        (4, "4", 4, True),
        (None, "FALSE", 0, False),
        (None, "Pass", 1, True),
        (None, True, 1, True),
        (None, {"score": 0.8, "pass": True}, 0.8, True),
        (0.9, {"score": 0.8, "pass": True}, 0.8, False),
        (None, '{"score": 1, "pass": "false"}', 1, False),
        (None, {"pass": False}, 0, False),
    ],
)
def test_value(threshold, output, score, ok):
    found = grade(Value(threshold=threshold), None, output)
    assert (found.score, found.ok) == (score, ok)


def test_a_value_can_have_parts():
    value = measured(Value(), [(None, {"score": 1, "parts": {"tone": 0.5}}), (None, 0)])
    assert (value("score"), value("score[tone]")) == (0.5, 0.5)


@pytest.mark.parametrize("declared", [(), ("a", "b", "c", "d")])
def test_label_metrics_agree_with_scikit_learn(declared):
    from sklearn import metrics

    chance = random.Random(len(declared))
    for _ in range(30):
        golds = chance.choices("abc", [5, 2, 1], k=chance.randint(1, 25))
        said = [g if chance.random() < 0.6 else chance.choice([*"abcdxy", None]) for g in golds]
        value = measured(Label(labels=declared), list(zip(golds, said, strict=True)))
        said, labels = list(map(str, said)), list(declared or sorted(set(golds)))
        with warnings.catch_warnings(action="ignore"):
            kappa = metrics.cohen_kappa_score(golds, said)
            macro, weighted, each = (
                metrics.precision_recall_fscore_support(
                    golds, said, labels=labels, average=average, zero_division=empty
                )
                for average, empty in (("macro", 0), ("weighted", 0), (None, math.nan))
            )
        wanted = {"accuracy": metrics.accuracy_score(golds, said), "kappa": kappa}
        wanted["weighted_f1"] = weighted[2]
        for index, measure in enumerate(("precision", "recall", "f1")):
            wanted[f"macro_{measure}"] = macro[index]
            wanted |= {f"{measure}[{x.upper()}]": each[index][i] for i, x in enumerate(labels)}
        for name, figure in wanted.items():
            assert value(name) == (None if math.isnan(figure) else pytest.approx(figure)), name


def test_kappa_over_one_label_is_undefined():
    value = measured(Label(), [("pass", "pass")] * 6)
    assert (value("accuracy"), value("kappa")) == (1.0, None)


def test_the_confusion_matrix_spells_labels_as_the_gold_mostly_does():
    pairs = [("Spam", "spam"), ("Spam", "ham"), ("spam", "eggs"), ("ham", None)]
    grader = Label().prepare([Case("c", None, gold) for gold, _ in pairs])
    totals = total(count(grade(grader, *pair).tally for pair in pairs))
    assert grader.confusion(totals) == {
        "ham": {"(no output)": 1},
        "Spam": {"(other)": 1, "ham": 1, "Spam": 1},
    }


def test_only_real_metric_names_are_known():
    for name in ("f1[c]", "f1", "macro_kappa", "f1[LABEL]", "recall@5"):
        assert Label(labels=("a", "b")).metric(name) is None
    for name in ("recall", "recall@0", "map@5", "hit^2", "macro_f1"):
        assert Ranking().metric(name) is None


@pytest.mark.parametrize("min_grade", [1, 2])
def test_ranking_metrics_agree_with_pytrec_eval(min_grade):
    import pytrec_eval

    cut_off = {"recall": "recall", "precision": "P", "hit": "success", "ndcg": "ndcg_cut"}
    names = {"map": "map", "mrr": "recip_rank", "ndcg": "ndcg"}
    for ours, theirs in cut_off.items():
        names |= {f"{ours}@{k}": f"{theirs}_{k}" for k in (1, 3, 20)}
    chance, documents = random.Random(min_grade), [f"d{n}" for n in range(12)]
    for _ in range(60):
        qrels, runs = {}, {}
        for query in "abcd"[: chance.randint(1, 4)]:
            judged = chance.sample(documents, chance.randint(1, 8))
            qrels[query] = {name: chance.choice([0, 0, 1, 1, 2, 3]) for name in judged}
            runs[query] = chance.sample(documents, chance.randint(1, 12))
        scored = {query: {name: -rank for rank, name in enumerate(runs[query])} for query in runs}
        judge = pytrec_eval.RelevanceEvaluator(qrels, set(names.values()), min_grade)
        results = judge.evaluate(scored).values()
        value = measured(Ranking(min_grade=min_grade), [(qrels[q], runs[q]) for q in qrels])
        for ours, theirs in names.items():
            assert value(ours) == pytest.approx(sum(r[theirs] for r in results) / len(qrels)), ours
        cut = [r["recip_rank"] for r in results if r["recip_rank"] > 0.3]
        assert value("mrr@3") == pytest.approx(sum(cut) / len(qrels))


def test_a_list_keeps_its_order_whatever_its_scores():
    output = [{"id": "m", "score": 0.5}, {"id": "z", "score": 0.5}]
    assert measured(Ranking(), [(["m"], output)])("mrr") == 1.0


def test_a_repeated_document_keeps_its_place_and_earns_nothing_more():
    value = measured(Ranking(), [(["a"], ["a", "a", "a"])])
    assert [value(n) for n in ("recall@3", "ndcg@3", "precision@3")] == [1.0, 1.0, 1 / 3]
    assert measured(Ranking(), [(["a"], ["x", "x", "a"])])("mrr") == 1 / 3


@pytest.mark.parametrize("second", [(["b"], []), (["b"], None), ([], ["b"]), (["b"], {"a": "x"})])
def test_a_query_with_nothing_found_scores_zero_and_counts(second):
    assert measured(Ranking(), [(["a"], ["a"]), second])("mrr") == 0.5


@pytest.mark.parametrize(
    ("options", "gold", "output"),
    [
        ({}, "kb/a.md; 7", "x\nkb\\a.md\n7\n"),
        ({}, "['kb/a.md', 7]", '["x", "kb/a.md", "7"]'),
        ({}, "[a, b]", "x|a|b"),
        ({}, '{"a": "1,5", "b": 1, "x": 0}', {"b": 0.1, "x": 0.9, "a": 0.5}),
        ({}, [{"id": 1, "grade": 2}, {"id": 2}], [["x", 0.9], [1, 0.5], [2, 0.1]]),
        ({}, ["a", "b"], [{"text": "no id"}, {"doc_id": "a"}, {"source": "b"}]),
        ({"id_key": "meta.file"}, ["a", "b"], [{"id": "a", "meta": {"file": n}} for n in "xab"]),
        ({"separator": " "}, "a,1 b", "x a,1 b"),
    ],
)
def test_rankings_as_people_write_them(options, gold, output):
    value = measured(Ranking(**options), [(gold, output)])
    assert (value("mrr"), value("recall@2"), value("recall@3")) == (0.5, 0.5, 1.0)


@pytest.mark.parametrize(
    ("grader", "gold"),
    [
        *((Exact(), gold) for gold in ("Oslo", "", 7, True, ["a"], "42")),
        (Label(labels=("a", "b", "c"), map={"c": "a"}), "C"),
        (Value(), None),
        (Value(threshold=4), None),
        (Value(threshold=-2), None),
        (Ranking(), "a;b"),
        (Ranking(min_grade=2), {"a": 1, "b": 3, "c": 2, "d": -1}),
    ],
)
def test_the_ideal_answer_passes_and_every_corrupt_one_loses(grader, gold):
    case = Case("c", None, gold)
    best = grade(grader, gold, grader.ideal(case))
    wrong = [grade(grader, gold, output) for output in grader.corrupt(case)]
    assert best.ok and wrong
    assert all(not each.ok and each.score < best.score and each.reason for each in wrong)


@pytest.mark.parametrize(
    "output",
    [
        'Best first: ["z", "a"].',
        'Best first:\n```json\n[{"id": "z"}, {"id": "a"}]\n```',
        '```json\n{"a": 0.1, "z": 0.9}\n```',
        "```\nz\na\n```",
        "z[1]\na",
    ],
)
def test_a_ranking_inside_a_reply_is_found(output):
    assert grade(Ranking(), ["a"], output).score == 0.5
