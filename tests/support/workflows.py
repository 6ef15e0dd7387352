"""Small repos for the audit, and the workflows that their tests are built from."""

import json
import textwrap

import floorline

CONFIG = """
    [suites.tickets]
    cases = "evals/tickets.csv"
    target = { python = "router:route" }
    grader = "label"
"""
MEASURED = """
    format = 1

    [suites.tickets.overall]
    accuracy = { floor = 0.7, measured = 0.75, basis = "noise", runs = 5 }
"""
PROJECT = {
    "floorline.toml": CONFIG,
    "evals/floors.toml": MEASURED,
    "evals/tickets.csv": "id,input,expected\n1,refund,billing\n",
    "evals/baselines/tickets.provenance.json": "{}",
    "evals/metrics.json": "{}",
}
WORKFLOW = ".github/workflows/ci.yml"
ON = "on: [pull_request, merge_group]"


def block(text, indent=0):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), " " * indent) + "\n"


def job(steps, *, keys="", name="evals"):
    head = f"  {name}:\n    runs-on: ubuntu-latest\n" + (block(keys, 4) if keys else "")
    return f"{head}    steps:\n      - uses: actions/checkout@v5\n{block(steps, 6)}"


def workflow(*jobs, on=ON):
    return f"{block(on)}jobs:\n{''.join(jobs)}"


def steps(text, *, keys="", on=ON):
    return workflow(job(text, keys=keys), on=on)


def script(text, **options):
    """A workflow whose one step runs this script."""
    return steps("- run: |\n" + block(text, 4), **options)


def classic(*checks):
    return {"required_status_checks": {"strict": True, "contexts": list(checks), "checks": []}}


def audited(box, files, protection=None):
    """The one repo's result. Text alone stands for a workflow in a calibrated project."""
    for name, content in (PROJECT | {WORKFLOW: files} if isinstance(files, str) else files).items():
        box.write(name, content)
    saved = [] if protection is None else [box.write("../reply.json", json.dumps(protection))]
    return floorline.audit(box.root, protection=saved).repos[0]


def codes(repo):
    """Its warnings and errors."""
    return {finding.code for finding in repo.findings if finding.level != "note"}


def finding(repo, code):
    return next(finding for finding in repo.findings if finding.code == code)


def line_of(box, found):
    """The text of the line that a finding or a piece of evidence points at."""
    return box.read(found.file).split("\n")[found.line - 1]
