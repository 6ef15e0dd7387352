"""Things that look like an eval and are not one, and a gate that does not look like one."""

import pytest

from support.workflows import PROJECT, WORKFLOW, audited, classic, codes, finding, script, steps

PAID = """
- run: {install}
- run: promptfoo eval
  env:
    OPENAI_API_KEY: ${{{{ secrets.OPENAI_API_KEY }}}}
"""


@pytest.mark.parametrize(
    "install",
    [
        "npm i -g promptfoo",
        "npm -g install promptfoo@latest",
        "npm update -g promptfoo",
        "yarn global add promptfoo",
        "pnpm i -D promptfoo",
        "pnpm --filter web add promptfoo",
        "bun i -g promptfoo",
        "cargo binstall eval-tool",
        "uv tool install deepeval",
        "brew install promptfoo",
        "make promptfoo",
    ],
)
def test_installing_a_tool_is_not_running_it(box, install):
    files = {"Makefile": "promptfoo:\n\tnpm i -g promptfoo\n"}
    repo = audited(box, files | {WORKFLOW: steps(PAID.format(install=install))})
    assert (repo.rung, "promptfoo eval" in repo.evidence[0].message) == (0, True)


HELPER = """
import json, sys
def evaluate(rows, system=None): ...
if __name__ == "__main__":
    print(evaluate([json.loads(line) for line in open("evals/gold.jsonl")])["accuracy"])
"""
ROWS = '[{"expected": "a", "output": "a"}, {"expected": "a", "output": "b"}]'
HOLDS = '    assert result["accuracy"] >= 0.5\n'
KEYED = """
- run: pytest
- run: python evals/run.py
  env:
    OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
"""


def with_test(box, test, workflow):
    files = {"evals/run.py": HELPER, "evals/gold.jsonl": "{}\n", WORKFLOW: workflow}
    head = "from evals.run import Case, evaluate\nfrom app import route\n"
    return audited(box, files | {"tests/test_eval.py": head + test + HOLDS})


@pytest.mark.parametrize(
    "test",
    [
        f"def test_it():\n    result = evaluate({ROWS})\n",
        f"ROWS = {ROWS}\ndef test_it():\n    result = evaluate(rows=ROWS)\n",
        f"@pytest.fixture\ndef rows():\n    return {ROWS}\ndef test_it(rows):\n    result = evaluate(rows)\n",  # noqa: E501
        'def test_it():\n    result = evaluate([Case("q", "a"), Case("r", "b")], lambda q: "a")\n',
        f"def fake(q):\n    return q\ndef test_it():\n    result = evaluate({ROWS} * 5, fake)\n",
    ],
)
def test_a_test_of_the_evals_helper_is_not_the_eval(box, test):
    repo = with_test(box, test, script("pytest\npython evals/run.py"))
    assert (repo.rung, "evals/run.py" in repo.evidence[0].message) == (1, True)
    assert with_test(box, test, steps(KEYED)).rung == 0


@pytest.mark.parametrize("given", [f"{ROWS}, route", 'load("evals/gold.jsonl")', ""])
def test_a_test_that_gives_the_helper_the_system_or_the_gold_is_the_eval(box, given):
    assert (
        with_test(box, f"def test_it():\n    result = evaluate({given})\n", steps(KEYED)).rung == 1
    )


GATE = """
import json, sys
limits = json.load(open("evals/thresholds.json"))
rows = [json.loads(line) for line in open("evals/snapshot.jsonl")]
if len(rows) < json.load(open("evals/{sidecar}"))["rows"]:
    sys.exit("the snapshot is short")
accuracy = sum(row["output"] == row["expected"] for row in rows) / len(rows)
if accuracy < limits["accuracy"]:
    sys.exit(1)
"""


@pytest.mark.parametrize("sidecar", ["snapshot.provenance.json", "snapshot.meta.json"])
def test_a_gate_that_checks_provenance_is_not_marked_down_for_a_missing_key(box, sidecar):
    files = {
        WORKFLOW: script("python gate.py"),
        "gate.py": GATE.format(sidecar=sidecar),
        "evals/thresholds.json": '{"accuracy": 0.8}',
        f"evals/{sidecar}": "{}",
    }
    repo = audited(box, files, classic("evals"))
    assert (repo.mechanism, repo.rung, codes(repo)) == (2, 2, set())
    assert "evals/thresholds.json" in finding(repo, "floors-origin-unseen").message


PLUG_IN_TEST = """
from deepeval import evaluate
def test_run():
    assert Evaluator(evaluate).run(["q"])["score"] >= 0.5
"""


@pytest.mark.parametrize(
    ("folder", "name"), [("integrations/deepeval", "connector"), ("libs/de", "acme-deepeval")]
)
def test_a_plug_in_for_an_eval_library_is_no_eval(box, folder, name):
    files = {
        WORKFLOW: script(f"cd {folder}\npytest"),
        f"{folder}/pyproject.toml": f'[project]\nname = "{name}"\n',
        f"{folder}/src/evaluator.py": "from deepeval import evaluate\naccuracy = evaluate()\n",
        f"{folder}/tests/test_evaluator.py": PLUG_IN_TEST,
    }
    assert audited(box, files).rung is None


def test_a_monorepos_one_command_gates_each_project_that_it_does_not_skip(box):
    files = {f"services/a/{name}": text for name, text in PROJECT.items()}
    command = "floorline gate --all-projects"
    assert audited(box, files | {WORKFLOW: script(command)}).mechanism == 2
    assert audited(box, {WORKFLOW: script(f"{command} --skip-project services")}).mechanism == 0
