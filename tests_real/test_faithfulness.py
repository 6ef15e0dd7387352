"""The `faithfulness` rubric under a real model. It reports the figure, however poor.

The public faithfulness-judge data has labels and no prose, so these answers are written here, and
their labels are model-labelled.
"""

import pytest

from support.sandbox import REPO

pytestmark = pytest.mark.timeout(3600)

ANSWERS = {
    "kiln": ("Glaze firings are on Thursdays.", "Glaze firings are on Sundays."),
    "guests": ("A member may sign in two guests.", "A member may sign in five guests."),
    "parking": ("The number 14 bus stops outside.", "Parking costs 3 an hour."),
    "key-fobs": ("A replacement fob costs 10.", "A replacement fob is free."),
    "tool-loans": ("Drills may be borrowed for three days.", "The lathe may be borrowed."),
}
"""For each page of the handbook, an answer that it supports and one that it does not."""


def test_agreement_with_labels(box, llm):
    pages = REPO / "examples/rag/handbook"
    box.write(
        "labelled.jsonl",
        [
            {"id": f"{page}-{label}", "output": answer, "expected": label}
            | {"context": (pages / f"{page}.md").read_text(encoding="utf-8")}
            for page, answers in ANSWERS.items()
            for answer, label in zip(answers, ("pass", "fail"), strict=True)
        ],
    )
    box.write(
        "floorline.toml",
        f"""
        [suites.check]
        cases = "labelled.jsonl"
        concurrency = 1
        timeout = 600

        [suites.check.grader]
        name = "judge"
        rubric = "faithfulness"
        agreement = true
        model = "{llm.model}"
        base_url = "{llm.url}"
        api_key_env = false
        params = {{ temperature = 0, max_tokens = 80 }}
        """,
    )
    result = box.json("run", "--live")
    suite = result.json["suites"]["check"]
    health = suite["health"]
    assert suite["spend"]["calls"] == health["scored"] + health["unscorable"] == 10
    assert suite["spend"]["tokens"] > 10 * 200
    result.expect(3 if health["unscorable"] else 0)
    kappa = result.metric("check", "kappa")["value"]
    print(f"{llm.model}: {health['scored']} of 10 replies could be read; kappa {kappa}")
    print(*(case.get("reason") for case in suite["cases"]), sep="\n")
