"""The echo job with pydantic-evals. Nothing configures logfire, so it sends nothing."""

import json
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


async def echo(text):
    return text


rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())
cases = [Case(name=r["id"], inputs=r["input"], expected_output=r["expected"]) for r in rows]
dataset = Dataset(name="echo", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(echo, progress=False)
results = [
    {"id": case.name, "output": case.output, "passed": case.assertions["EqualsExpected"].value}
    for case in report.cases
]
assert len(results) == len(cases)
Path("peer.json").write_text(json.dumps(results))
