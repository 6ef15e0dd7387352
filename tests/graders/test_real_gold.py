"""The graders against published figures and real gold files, through the command line."""

import json

import pytest

from floorline.project.columns import Layout
from floorline.project.gold import load_cases
from support.grading import graded_as, grader


def expected(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def score_squad(box, data, system, *more):
    gold, outputs = (data / "squad-v1.1" / name for name in ("dev-gold.jsonl", system))
    return box.json("score", gold, outputs, "--grader", "qa", "--field", "expected=answers", *more)


@pytest.mark.parametrize(
    ("system", "more"),
    [("bert-ensemble.json", []), ("logistic-regression.json", ["--on-missing", "fail"])],
)
def test_squad(box, data, system, more):
    result = score_squad(box, data, system, *more).expect(0)
    figures = expected(data / "squad-v1.1")["computed"][system]
    # One answer of the second system holds Chinese, where a character is a token here.
    for ours, theirs in (("exact_match", "exact_match"), ("token_f1", "f1")):
        assert result.metric("default", ours)["value"] == pytest.approx(figures[theirs], abs=2e-5)


def test_an_incomplete_squad_system_cannot_be_judged(box, data):
    result = score_squad(box, data, "logistic-regression.json").expect(3)
    assert result.json["suites"]["default"]["health"]["unscored"] == 13


def kleister(path, column):
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
        facts = {}
        for family, _, value in (pair.partition("=") for pair in line.split()):
            facts.setdefault(family, []).append(value.replace("_", " "))
        rows.append({"id": number, column: facts})
    return rows


@pytest.mark.parametrize("families", ["{}", '{ effective_date = "date", party = "name" }'])
def test_kleister(box, data, families):
    folder = data / "kleister-nda"
    box.write("gold.jsonl", kleister(folder / "expected.tsv", "expected"))
    box.write("out.jsonl", kleister(folder / "out.tsv", "output"))
    box.write(
        "floorline.toml",
        f"""
        [suites.nda]
        cases = "gold.jsonl"
        target = {{ outputs = "out.jsonl" }}
        grader = {{ name = "extraction", families = {families} }}
        """,
    )
    box.write("evals/floors.toml", 'format = 1\n[suites.nda.overall]\nf1 = 0.7\n"f1[term]" = 0.1\n')
    result = box.json("gate").expect(1)
    assert [f["metric"] for f in result.json["findings"] if f["level"] == "error"] == ["f1[term]"]
    for family, figures in expected(folder)["as_written"]["upper_cased"].items():
        for metric in ("precision", "recall", "f1"):
            name = metric if family == "all" else f"{metric}[{family}]"
            assert result.metric("nda", name)["value"] == pytest.approx(figures[metric])


def test_review_verdicts_load_as_they_are(data):
    folder, verdict = data / "review-verdicts", grader("verdict")
    cases = load_cases(folder / "expected", Layout(folder, gold_columns=verdict.gold_columns)).cases
    verdict = verdict.prepare(cases)
    assert len(cases) == expected(folder)["files"]
    clean = {"status": "pass", "issues": [], "summary": "All good."}
    passes = sum(graded_as(verdict, case, clean).ok for case in cases)
    assert passes == expected(folder)["expectedStatus"]["pass"]
    for case in cases:
        assert graded_as(verdict, case, verdict.ideal(case)).ok, case.id
        assert {graded_as(verdict, case, wrong).score for wrong in verdict.corrupt(case)} == {0}


@pytest.mark.parametrize(
    ("name", "table", "output"),
    [
        (
            "rubric",
            'ID;Citations;Phrases;Forbidden phrases\na;art_5, art_9;"[""30 days""]";\n',
            {"citations": ["art_5", "art_9"], "text": "in 30 days"},
        ),
        (
            "extraction",
            'id,dates,amounts\na,1 March 2024|2024-04-01,"1.200,50 EUR"\n',
            {"dates": ["2024-03-01", "2024-04-01"], "amounts": ["€1,200.50"]},
        ),
        (
            "verdict",
            "id,expected_status,issue_count,must_mention\na,fail,1-2,layer\n",
            {"status": "fail", "issues": [{"severity": "error", "message": "A layer"}]},
        ),
        ("skill_gate", "id,expectedGates,expectedLayers\na,A;B,\n", {"gates": ["A", "B"]}),
        ("checks", "id,contains,lacks,max_length\na,Oslo,,10\n", "In Oslo"),
        ("qa", "id,answers\na,\"['Oslo', 'Christiania']\"\n", "Christiania"),
    ],
)
def test_gold_spread_over_the_columns_of_a_table(box, name, table, output):
    unprepared = grader(name)
    layout = Layout(box.root, gold_columns=unprepared.gold_columns)
    [case] = load_cases(box.write("gold.csv", table), layout).cases
    prepared = unprepared.prepare([case])
    assert graded_as(prepared, case, output).ok
    assert graded_as(prepared, case, "something else entirely").score == 0
