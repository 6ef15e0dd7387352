"""The echo job with nothing but the standard library."""

import json
from pathlib import Path


def echo(text):
    return text


results = []
for row in map(json.loads, Path("cases.jsonl").read_text().splitlines()):
    output = echo(row["input"])
    results.append({"id": row["id"], "output": output, "passed": output == row["expected"]})
Path("plain.json").write_text(json.dumps(results))
