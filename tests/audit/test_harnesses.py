"""Repos that do not use floorline."""

import pytest

from support.workflows import WORKFLOW, audited, classic, codes, finding, line_of, script, steps

GOLD = {"data/tickets.jsonl": '{"text": "refund", "label": "billing"}\n'}
GOLD_SET = {"evals/gold.jsonl": '{"input": "refund", "expected": "billing"}\n'}
MEASURE = """
import json, sys
from router import route

rows = [json.loads(line) for line in open("data/tickets.jsonl")]
accuracy = sum(route(row["text"]) == row["label"] for row in rows) / len(rows)
print(accuracy)
"""
READ_GOLD = 'import json\nROWS = [json.loads(line) for line in open("evals/gold.jsonl")]\n'
LIMITS = 'limits = json.load(open("floors.json"))\nsys.exit(accuracy < limits["floor"])\n'


def placed(box, command, files, **options):
    repo = audited(box, files | {WORKFLOW: script(command, **options)}, classic("evals"))
    return repo.rung, codes(repo)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("if accuracy < 0.9:\n    sys.exit(1)", "declared-floors"),
        ("assert accuracy >= 0.9", "declared-floors"),
        ("sys.exit(0 if accuracy >= 0.9 else 1)", "declared-floors"),
        (
            "def main():\n    ok = accuracy >= 0.9\n    return int(not ok)\nsys.exit(main())",
            "declared-floors",
        ),
        (
            "bad = []\nif accuracy < 0.9:\n    bad.append(1)\nif bad:\n    raise SystemExit('low')",
            "declared-floors",
        ),
        ("", "unknown-verdict"),
        ("# if accuracy < 0.9: sys.exit(1)", "unknown-verdict"),
        ("if accuracy < 0.9:\n    print('low')\n    sys.exit(0)", "unknown-verdict"),
        ("if accuracy < 0.9:\n    print('low')\nif not rows:\n    sys.exit(1)", "unknown-verdict"),
        ("report_to_dashboard(accuracy)", "unknown-verdict"),
    ],
)
def test_a_harness_with_no_eval_in_its_name(box, ending, code):
    files = GOLD | {"tools/measure.py": MEASURE + ending}
    assert placed(box, "python tools/measure.py", files) == (1, {code})


def test_own_floors_are_measured_only_if_their_file_says_what_was_measured(box):
    files = GOLD | {"measure.py": MEASURE + LIMITS, "floors.json": '{"floor": 0.8}'}
    assert placed(box, "python -m measure", files) == (1, {"declared-floors"})
    files["floors.json"] = '{"floor": 0.8, "measured": 0.85}'
    assert placed(box, "python -m measure", files) == (2, set())
    assert placed(box, "python -m measure --update-baseline", files) == (1, {"baseline-rewritten"})


def test_own_scripts_reach_rung_three(box):
    sidecar = 'made_by = json.load(open("run.provenance.json"))\n'
    files = GOLD | {
        "measure.py": MEASURE + sidecar + LIMITS,
        "floors.json": '{"floor": 0.8, "measured": 0.85}',
        "run.provenance.json": "{}",
        "publish.py": sidecar + 'sys.exit(open("metrics.json").read() != render(made_by))',
        "quoted.py": 'sys.exit(wrong(open("README.md"), open("metrics.json")))',
    }
    command = "python measure.py\npython publish.py --check\npython quoted.py"
    assert placed(box, command, files) == (3, set())
    files["publish.py"] = files["publish.py"].removeprefix(sidecar)
    assert placed(box, command, files) == (2, set())


@pytest.mark.parametrize(
    "command",
    [
        "ruff check src evals/ && mypy evals",
        "python -m black --check evals/run_evals.py",
        "npx prettier --check 'evals/**'",
        "npm run lint:evals",
        'eval "$(ssh-agent)"',
        "pip install -r evals/requirements.txt promptfoo deepeval",
        "pytest tests",
        "python scripts/retrieval_index.py",
    ],
)
def test_a_job_that_merely_mentions_evals(box, command):
    files = {"tests/test_game.py": "def test_score():\n    assert play().score > 10\n"}
    assert placed(box, command, files) == (None, set())
    assert placed(box, command, GOLD_SET) == (0, {"eval-not-run"})


def test_a_test_of_the_gold_sets_shape_is_a_half_step(box):
    test = (
        READ_GOLD + "def test_rows():\n    assert len(ROWS) >= 20\n    assert ROWS[0]['expected']"
    )
    found = placed(box, "pytest", GOLD_SET | {"tests/test_data.py": test})
    assert found == (0, {"gold-shape-only", "eval-not-run"})


def test_a_test_of_the_graders_code_is_a_half_step(box):
    test = """
        from evals.scoring import accuracy

        def test_accuracy():
            gold = ["a", "b"]
            assert accuracy(gold, ["a", "c"]) == 0.5
            assert 0 <= accuracy(gold, gold) <= 1
            assert accuracy(gold, ["a", "b"]) > 0.99

        def test_floors():
            assert floors["accuracy"] < 0.95
    """
    found = placed(box, "python -m pytest -q", GOLD_SET | {"tests/test_scoring.py": test})
    assert found == (0, {"grader-test-only", "eval-not-run"})


@pytest.mark.parametrize(
    ("flag", "found"),
    [("--dry-run", {"eval-not-run"}), ("--validate-only", {"eval-not-run", "gold-shape-only"})],
)
def test_a_script_that_is_told_to_score_nothing(box, flag, found):
    assert placed(box, f"python measure.py {flag}", GOLD | {"measure.py": MEASURE}) == (0, found)


def test_a_mark_can_name_the_eval(box):
    files = {"test_it.py": "@pytest.mark.eval\ndef test_it():\n    check()"}
    assert placed(box, "pytest -m eval", files) == (1, {"unknown-verdict"})


QUALITY = READ_GOLD + (
    "import pytest\n@pytest.mark.quality\ndef test_routes():\n"
    "    accuracy = mean(route(r['input']) == r['expected'] for r in ROWS)\n"
    "    assert accuracy >= 0.85\n"
)


@pytest.mark.parametrize(
    ("command", "more", "rung"),
    [
        ("pytest", {}, 1),
        ("pytest -m quality --cov src", {}, 1),
        ("pytest tests/test_quality.py::test_routes", {}, 1),
        ("pytest -m 'not quality'", {}, 0),
        ("pytest -k parser", {}, 0),
        ("pytest --ignore=tests/test_quality.py", {}, 0),
        ("pytest tests/unit", {}, 0),
        ("pytest", {"pyproject.toml": "addopts = \"-m 'not quality'\"\n"}, 0),
        ("pytest", {"pytest.ini": "[pytest]\ntestpaths = tests/unit\n"}, 0),
    ],
)
def test_pytest_counts_when_it_selects_the_eval(box, command, more, rung):
    assert placed(box, command, GOLD_SET | {"tests/test_quality.py": QUALITY} | more)[0] == rung


def test_a_test_for_each_gold_row_is_an_eval(box):
    test = READ_GOLD + "def test_row(row):\n    assert route(row['input']) == row['expected']"
    assert placed(box, "pytest", GOLD_SET | {"test_rows.py": test}) == (1, {"declared-floors"})


def test_a_test_that_skips_without_its_key(box):
    mark = "pytestmark = pytest.mark.skipif(not os.getenv('OPENAI_API_KEY'), reason='no key')\n"
    files = GOLD_SET | {"test_quality.py": QUALITY + mark, WORKFLOW: script("pytest")}
    repo = audited(box, files)
    assert repo.rung == 0
    assert "skipif" in line_of(box, finding(repo, "green-without-key"))


def test_a_script_that_calls_a_provider_needs_a_key(box):
    files = GOLD | {"measure.py": MEASURE + "client = OpenAI()\nassert accuracy > 0.8"}
    assert placed(box, "python measure.py", files)[0] == 0
    assert placed(box, "python measure.py --offline", files)[0] == 1


def test_a_script_that_reads_a_private_folder(box):
    files = GOLD | {"measure.py": MEASURE + "load('/Users/sam/notes')\nassert accuracy > 0.8"}
    repo = audited(box, files | {WORKFLOW: script("python measure.py")})
    assert repo.rung == 0
    assert ".../notes" in finding(repo, "input-not-rebuildable").message


DEEPEVAL = "from deepeval import assert_test\ndef test_it():\n    assert_test(case, [{}()])\n"
NODE = """
    const cases = JSON.parse(fs.readFileSync("golden.json"));
    const passRate = cases.filter((c) => route(c.input) === c.expected).length / cases.length;
    if (passRate < 0.9) {
      process.exit(1);
    }
"""


@pytest.mark.parametrize(
    ("command", "files", "rung", "code"),
    [
        (
            "npx promptfoo@latest eval",
            {"promptfooconfig.yaml": "providers: [echo]"},
            1,
            "declared-floors",
        ),
        (
            "npx promptfoo eval -c p.yaml",
            {"p.yaml": "providers: [openai:gpt-5]"},
            0,
            "paid-key-on-pull-request",
        ),
        ("PROMPTFOO_FAILED_TEST_EXIT_CODE=0 promptfoo eval", {}, 1, "no-score-gate"),
        ("promptfoo validate", {"promptfooconfig.yaml": "providers: [echo]"}, 0, "eval-not-run"),
        (
            "deepeval test run test_a.py",
            {"test_a.py": DEEPEVAL.format("ExactMatchMetric")},
            1,
            "declared-floors",
        ),
        (
            "deepeval test run test_a.py",
            {"test_a.py": DEEPEVAL.format("GEval")},
            0,
            "paid-key-on-pull-request",
        ),
        ("inspect eval task.py --model mockllm/model", {}, 1, "no-score-gate"),
        ("inspect eval task.py --model anthropic/claude", {}, 0, "paid-key-on-pull-request"),
        ("node check.mjs", {"check.mjs": NODE}, 1, "declared-floors"),
        ("just evals", {}, 1, "unknown-verdict"),
        ("python run_evals.py | tee log", {}, 1, "pipe-without-pipefail"),
        ("floorline score gold.csv out.csv --floor accuracy=0.9", {}, 1, "declared-floors"),
        ("floorline score gold.csv out.csv", {}, 1, "no-score-gate"),
    ],
)
def test_other_tools(box, command, files, rung, code):
    found, said = placed(box, command, files)
    assert (found, code in said) == (rung, True)


def test_an_action_that_cannot_be_read_is_not_vouched_for(box):
    assert audited(box, {WORKFLOW: steps("- uses: acme/run-evals@v2")}).rung == 0


def test_an_eval_with_no_ci_at_all(box):
    assert audited(box, {"README.md": "We evaluate accuracy on gold.\n"}).rung is None
    repo = audited(box, GOLD | {"tools/measure.py": MEASURE})
    assert (repo.rung, repo.evidence[0].file) == (0, "tools/measure.py")


def test_nothing_in_the_repo_is_run(box):
    trap = f"open({str(box / 'ran')!r}, 'w')\n"
    box.write("grading.py", trap)
    box.write(
        "Makefile", "X := $(shell touch ran)\ncheck:\n\tpython grading.py\n\tfloorline gate\n"
    )
    box.write("floorline.toml", '[suites.a]\ncases = "a.csv"\ngrader = "grading:Grader"\n')
    box.commit()
    box.git("config", "core.fsmonitor", "touch ran")
    before = sorted(box.root.rglob("*"))
    assert audited(box, {WORKFLOW: script("make check $(touch ran)")}).rung == 1
    assert [path for path in sorted(box.root.rglob("*")) if ".github" not in path.parts] == before


GATING = "assert accuracy > 0.8\n"


@pytest.mark.parametrize(
    ("command", "files", "rung"),
    [
        ("make eval", {"Makefile": "eval:\n\t./bin/tool --all\n"}, 1),
        ("make evals", {"Makefile": "evals:\n\truff check evals\n"}, None),
        ("python b.py --gold g.jsonl --min-recall 0.8", {"b.py": "main()"}, 1),
        ("python b.py", {"b.py": "assert coverage > threshold"}, None),
        ("uv run route", {"pyproject.toml": 'route = "cli:main"', "cli.py": GATING}, 1),
        ("python check_gold.py evals/gold.jsonl", GOLD_SET, 0),
        ("python validate.py", GOLD_SET | {"validate.py": READ_GOLD + "r['label'], r['score']"}, 0),
        ("pytest evals", {"evals/test_quality.py": "assert run_suite()"}, 1),
        ("pytest", GOLD_SET | {"evals/test_rows.py": "assert read(HERE / 'gold.jsonl')"}, 0),
        ("pytest", {"evals/grader.py": "", "test_grader.py": "assert grade(1, 1)"}, 0),
    ],
)
def test_what_counts_as_an_eval(box, command, files, rung):
    assert placed(box, command, files)[0] == rung
