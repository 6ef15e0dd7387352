"""Published figures, reproduced through the command line from files as their authors saved them."""

import json
import random
import re
import shutil
import tomllib

import pytest


def flags(name, *values):
    return [word for value in values for word in (f"--{name}", value)]


def values(result, suite="default"):
    overall = result.json["suites"][suite]["metrics"]["overall"]
    return {name: measurement["value"] for name, measurement in overall.items()}


def health(result):
    return result.json["suites"]["default"]["health"]


def expected(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


AXES = {"category": "category", "domain": "operational_domain", "region": "region"}


def defense_news(box, data, predictions, prefix="pred", axes=AXES):
    """One suite for each axis and one for the judge on it, with the project's own floors."""
    folder = data / "defense-news"
    shutil.copy(folder / "gold.csv", box.root)
    shutil.copy(folder / predictions, box / "predictions.csv")
    thresholds = tomllib.loads((folder / "thresholds.toml").read_text(encoding="utf-8"))
    columns = {axis: (axis, f"{prefix}_{AXES[axis]}") for axis in axes}
    if axes is AXES:
        columns |= {f"judge_{axis}": (axis, f"judge_{AXES[axis]}") for axis in axes}
    config, floors = "", "format = 1\n"
    for suite, (gold, output) in columns.items():
        config += (
            f'[suites.{suite}]\ncases = "gold.csv"\ngrader = "label"\n'
            'target = { outputs = "predictions.csv" }\n'
            f'fields = {{ input = "text", expected = "{gold}", output = "{output}" }}\n'
        )
        floors += f"[suites.{suite}.overall]\n"
        for name, floor in thresholds["baseline"].items():
            if name.startswith(f"{suite}_"):
                metric = name.removeprefix(f"{suite}_").replace("agreement", "accuracy")
                floors += f"{metric} = {floor}\n"
    box.write("floorline.toml", config)
    box.write("evals/floors.toml", floors)


def test_the_shipped_classifier_passes_and_is_not_judged_with_a_row_gone(box, data):
    defense_news(box, data, "gold_predictions_v3.csv")
    result = box.json("gate").expect(0)
    assert values(result, "category") == pytest.approx(
        {"accuracy": 0.944, "macro_f1": 0.930}, abs=5e-4
    )
    assert result.out.count('"floor"') == 8
    box.write("predictions.csv", "".join(box.read("predictions.csv").splitlines(True)[:-1]))
    assert "below-floor" not in box.json("gate").expect(3).codes


@pytest.mark.parametrize(
    ("predictions", "prefix", "accuracy"),
    [("gold_haiku_predictions.csv", "haiku", 0.889), ("baseline_predictions.csv", "pred", 0.722)],
)
def test_weaker_classifiers_are_red(box, data, predictions, prefix, accuracy):
    defense_news(box, data, predictions, prefix, ["category", "domain"])
    result = box.json("gate").expect(1)
    assert values(result, "category")["accuracy"] == pytest.approx(accuracy, abs=5e-4)


def faithfulness(box, folder, judge, *more):
    return box.json(
        *("score", folder / "claims.yaml", folder / f"judgments_{judge}.yaml"),
        *flags("field", "id=claim_id", "expected=label", "output=judge_label"),
        *("--grader", "label", "--metric", "kappa", "--exclude", "label=na"),
        *("--option", 'map={"partial": "unsupported"}', *more),
    )


@pytest.mark.parametrize(("judge", "kappa"), [("opus", 0.762), ("sonnet", 0.716)])
def test_a_judge_agrees_with_its_human_as_published(box, data, judge, kappa):
    result = faithfulness(box, data / "faithfulness-judge", judge).expect(0)
    assert values(result)["kappa"] == pytest.approx(kappa, abs=5e-4)
    assert (health(result)["scored"], result.json["suites"]["default"]["excluded"]) == (189, 4)


def test_null_verdicts_are_never_dropped(box, data):
    folder = data / "faithfulness-judge/at-fba7f5e"
    result = faithfulness(box, folder, "sonnet").expect(3)
    assert health(result)["unscored"] == 39
    result = faithfulness(box, folder, "sonnet", "--on-missing", "fail").expect(0)
    assert values(result)["kappa"] == pytest.approx(0.425, abs=5e-4)


OUR_NAMES = {
    "map": "map",
    "AP": "map",
    "recip_rank": "mrr",
    "RR": "mrr",
    "P": "precision",
    "recall": "recall",
    "R": "recall",
    "success": "hit",
    "Success": "hit",
    "ndcg": "ndcg",
    "ndcg_cut": "ndcg",
    "nDCG": "ndcg",
}


def assert_ranking(box, figures, *arguments):
    wanted = {}
    for name, figure in figures.items():
        base, k = re.fullmatch(r"(.*?)(?:[@_](\d+))?", name).groups()
        if base in OUR_NAMES:
            wanted[OUR_NAMES[base] + (f"@{k}" if k else "")] = figure
    assert len(wanted) >= 8
    result = box.json("score", *arguments, "--grader", "ranking", *flags("metric", *wanted))
    assert values(result.expect(0)) == pytest.approx(wanted, abs=5.01e-5)


@pytest.mark.parametrize(
    ("entry", "qrels", "run", "more"),
    [
        (0, "qrels.test", "results.test", []),
        (0, "qrels.test.with-comments", "results.test", []),
        (1, "qrels.test", "results.trunc", ["--on-missing", "fail"]),
        (2, "qrels.rel_level", "results.test", ["--option", "min_grade=2"]),
    ],
)
def test_trec_evals_own_figures(box, data, entry, qrels, run, more):
    folder = data / "trec-eval"
    figures = list(expected(folder).values())[entry]["published"]["all"]
    assert_ranking(box, figures, folder / qrels, folder / run, *more)


def test_a_run_that_lacks_a_query_is_not_judged(box, data):
    files = data / "trec-eval/qrels.test", data / "trec-eval/results.trunc"
    assert health(box.json("score", *files, "--grader", "ranking").expect(3))["unscored"] == 1


@pytest.mark.parametrize("run", ["bm25.run", "minilm.run"])
def test_cranfield(box, data, run):
    folder = data / "cranfield"
    assert_ranking(box, expected(folder)[run], folder / "cranqrel.trec.txt", folder / run)


def test_tau_bench_and_a_dropped_trial(box, data):
    folder = data / "tau-bench-airline"
    wanted = {
        name.replace("k", k): figure
        for name in ("pass^k", "pass@k")
        for k, figure in expected(folder)["computed"][name].items()
    }
    options = ["--grader", "value", *flags("field", "id=task_id", "output=reward")]
    rewards = folder / "gpt-4o-airline.rewards.json"
    result = box.json("score", rewards, *options, *flags("metric", *wanted)).expect(0)
    assert values(result) == pytest.approx(wanted)
    assert [round(values(result)[f"pass^{k}"], 3) for k in "1234"] == [0.420, 0.273, 0.220, 0.200]
    box.write("cut.jsonl", json.loads(rewards.read_bytes())[1:])
    assert health(box.json("score", "cut.jsonl", *options).expect(3))["unscored"] == 1


RETRIEVER = """
    import functools, os, re
    from pathlib import Path
    from rank_bm25 import BM25Okapi

    def words(text):
        return re.findall("[a-z0-9]+", text.lower())

    @functools.cache
    def index():
        folders = {"kb": Path("corpus/kb"), "learning-notes": Path(os.environ["NOTES_DIR"])}
        texts = {
            f"{name}/{path.relative_to(folder).as_posix()}": path.read_text(encoding="utf-8")
            for name, folder in folders.items()
            for path in sorted(folder.rglob("*.md"))
        }
        return list(texts), BM25Okapi([words(text) for text in texts.values()])

    def search(input, filtered):
        names, bm25 = index()
        ranked = sorted(zip(names, bm25.get_scores(words(input["query"]))), key=lambda x: -x[1])
        return [name for name, _ in ranked if not filtered or input["kind"] + "/" in name][:5]
"""
RETRIEVAL = """
    [suites.kb]
    cases = "gold_set.yaml"
    fields = { input = ["query", "kind"], expected = "expected_sources" }
    target = { python = "retriever:search" }
    grader = "ranking"
    metrics = ["hit@1", "recall@5", "mrr"]
    slices = ["kind", "tags"]
    corpus.kb = { path = "corpus/kb" }
    corpus.learning-notes = { path = "corpus/learning-notes", env = "NOTES_DIR" }
    arms.unfiltered.args = { filtered = false }
    arms.filtered.args = { filtered = true }
"""


def test_a_real_retriever_gates_and_a_partial_corpus_is_not_a_regression(box, data):
    folder = data / "kb-agent-retrieval"
    for source in folder.rglob("*.*"):
        box.write(source.relative_to(folder), source.read_bytes())
    box.write("retriever.py", RETRIEVER)
    box.write("floorline.toml", RETRIEVAL)
    floors = '[suites."kb/{}".overall]\nmrr = 0.8\n'
    box.write(
        "evals/floors.toml",
        "format = 1\n" + "".join(map(floors.format, ["unfiltered", "filtered"])),
    )
    result = box.json("gate").expect(0)
    figures = expected(folder)["computed"]["bm25_top5.jsonl"]
    assert values(result, "kb/unfiltered") == pytest.approx(
        {"hit@1": figures["Success@1"], "recall@5": figures["R@5"], "mrr": figures["RR"]}
    )
    assert values(result, "kb/filtered")["mrr"] > figures["RR"]

    box.edit("retriever.py", "-x[1]", "x[1]")
    box.json("gate").expect(1)
    for note in (box / "corpus/learning-notes").iterdir():
        if not note.name.startswith("glossary"):
            note.unlink()
    assert "12 of 27 cases" in box.json("gate").expect(3).finding("missing-corpus")["message"]
    shutil.rmtree(box / "corpus/learning-notes")
    assert box.json("gate").expect(3).codes.count("missing-corpus") == 2


def test_two_annotators_once_the_repeated_row_is_gone(box, data):
    source = data / "qa-judge-vs-human/NQ301_human.tsv"
    options = [
        *flags("field", "id=id", "id=Model answer", "expected=annotator1", "output=annotator2"),
        *("--grader", "label", "--metric", "kappa"),
    ]
    finding = box.json("score", source, *options).expect(3).finding("duplicate-id")
    assert finding["line"] == 1119 and "line 1117" in finding["message"]
    lines = source.read_bytes().splitlines(keepends=True)
    box.write("human.tsv", b"".join(lines[:1118] + lines[1119:]))
    box.json("score", "human.tsv", *options, "--max-unjudged", "6").expect(3)
    result = box.json("score", "human.tsv", *options, "--max-unjudged", "7").expect(0)
    assert values(result)["kappa"] == pytest.approx(0.735, abs=5e-4)


def test_a_model_judge_joins_its_human_although_its_file_lost_some_quotes(box, data):
    folder = data / "qa-judge-vs-human"
    for name in ("human", "gpt-4"):
        lines = (folder / f"NQ301_{name}.tsv").read_bytes().splitlines(keepends=True)
        box.write(f"{name}.tsv", b"".join(lines[:1118] + lines[1119:]))
    result = box.json(
        *("score", "human.tsv", "gpt-4.tsv", "--grader", "label", "--metric", "kappa"),
        *flags("field", "id=id", "id=Model answer", "expected=Acceptable?", "output=Acceptable?"),
        *("--max-unjudged", "3"),
    ).expect(0)
    wanted = expected(folder)["the same, blank verdicts left out"]
    assert health(result)["scored"] == wanted["n"]
    assert values(result)["kappa"] == pytest.approx(wanted["kappa"])


@pytest.mark.parametrize("grader", ["label", "ranking", "value"])
def test_the_order_of_rows_never_changes_a_report(box, grader):
    chance = random.Random(grader)
    answer = {
        "label": lambda: chance.choice(["spam", "Spam", "ham", "eggs"]),
        "ranking": lambda: chance.sample("abcdefg", 3),
        "value": chance.random,
    }[grader]
    cases = [{"id": n, "expected": answer(), "tags": chance.sample("xyz", 2)} for n in range(60)]
    rows = [{"id": n, "trial": t, "output": answer()} for n in range(1, 63) for t in range(3)]
    reports = set()
    for _ in range(3):
        box.write("cases.jsonl", chance.sample(cases, len(cases)))
        box.write("outputs.jsonl", chance.sample(rows, len(rows)))
        options = "--grader", grader, "--slice", "tags", "--max-unjudged", "1"
        reports.add(box.json("score", "cases.jsonl", "outputs.jsonl", *options).expect(0).out)
    assert len(reports) == 1
