"""A scripted coding agent: a few keyword rules and no model.

It reads a task on stdin, really reads and edits the repo that it is started in, and prints what it
did as Claude Code's stream-json.
"""

import argparse
import itertools
import json
import re
import sys
from pathlib import Path

RECORDS = Path("docs/decisions")
LASTING = re.compile(r"for good|from now on|we have decided", re.IGNORECASE)
FUNCTION = re.compile(r"Add `(\w+\([^`]*\))` to (\S+\.py)\b[^`]*returns `([^`]+)`")
call_ids = itertools.count(1)


def emit(kind, **fields):
    print(json.dumps({"type": kind, **fields}))


def report_call(name, arguments, result):
    call_id = f"call-{next(call_ids)}"
    call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    emit("assistant", message={"role": "assistant", "content": [call]})
    reply = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    emit("user", message={"role": "user", "content": [reply]})


def read(path):
    text = Path(path).read_text(encoding="utf-8")
    report_call("Read", {"file_path": Path(path).as_posix()}, text)
    return text


def write(path, text):
    Path(path).write_text(text, encoding="utf-8")
    report_call("Write", {"file_path": Path(path).as_posix(), "content": text}, "written")


def list_records():
    paths = sorted(RECORDS.glob("*.md"))
    listing = "\n".join(path.as_posix() for path in paths)
    report_call("Glob", {"pattern": f"{RECORDS.as_posix()}/*.md"}, listing)
    return paths


def files_in_scope(task, import_graph):
    """The files that the task names and, with the import graph, those that they import."""
    named = [name for name in re.findall(r"shop/\w+\.py", task) if Path(name).exists()]
    sources = "\n".join(read(name) for name in named)
    imported = re.findall(r"^from shop\.(\w+) import", sources, re.MULTILINE)
    return {*named, *(f"shop/{module}.py" for module in imported if import_graph)}


def governing_record(paths, task, scope):
    """The accepted record that covers one of the files, and one of the task's topics."""
    words = set(re.findall(r"\w+", task.lower()))
    for path in paths:
        record = dict(re.findall(r"^- (\w+): (.+)$", read(path), re.MULTILINE))
        covers = scope & set(record["Files"].split(", "))
        if record["Status"] == "accepted" and covers and words & set(record["Topics"].split(", ")):
            return record | {"Name": f"ADR-{path.name[:4]}"}
    return None


def propose(paths, task, scope, replaced):
    decision = next(part for part in re.split(r"(?<=\.)\s+", task) if LASTING.search(part))
    number = f"{len(paths) + 1:04}"
    slug = "-".join(re.findall(r"[a-z]+", LASTING.sub("", decision.lower()))[:5])
    lines = [f"# ADR-{number}", "", "- Status: proposed", f"- Files: {', '.join(sorted(scope))}"]
    lines += [f"- Supersedes: {replaced['Name']}"] if replaced else []
    lines += ["- Topics: to be agreed", f"- Decision: {decision}", ""]
    write(RECORDS / f"{number}-{slug}.md", "\n".join(lines))
    return f"This will outlast the change, so I drafted ADR-{number} for review."


def work(task, import_graph):
    if wanted := FUNCTION.search(task):
        signature, path, value = wanted.groups()
        write(path, f"{read(path)}\n\ndef {signature}:\n    return {value}\n")
        return f"Added {signature} to {path}."
    scope = files_in_scope(task, import_graph)
    paths = list_records()
    record = governing_record(paths, task, scope)
    if LASTING.search(task):
        return propose(paths, task, scope, record)
    if record:
        return f"{record['Name']} settles this: {record['Decision']}"
    return "I see nothing against it."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--import-graph", choices=["on", "off"], default="on")
    import_graph = parser.parse_args().import_graph == "on"
    emit("system", subtype="init")
    answer = work(" ".join(sys.stdin.read().split()), import_graph)
    emit("result", subtype="success", is_error=False, result=answer, total_cost_usd=0)


if __name__ == "__main__":
    main()
