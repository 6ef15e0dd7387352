"""Whether an agent suite's tests fail before the agent has done anything."""

import re
from collections.abc import Sequence

from floorline.errors import counted, listed
from floorline.graders.base import apply
from floorline.graders.support.values import shown
from floorline.model.cases import Case, Record
from floorline.model.extra import CommandRun, extra_of
from floorline.model.findings import Finding
from floorline.model.targets import AgentSpec
from floorline.runs.executor import job_of
from floorline.runs.job import RunOptions
from floorline.tools.prove.results import MOST_IDS, ProbeResult, failed, held, untried
from floorline.tools.prove.simulation import SimulatedGate

_UNTOUCHED = "untouched repo"
_CANNOT_START = (126, 127, 9009)
_NO_RUNNER = re.compile(r"^\S.*: No module named (pytest|nose2|tox|nox|coverage)$", re.MULTILINE)
"""What `python -m pytest` prints without pytest. Any other module may be the agent's to write."""


def untouched_repo_fails(gate: SimulatedGate, cases: Sequence[Case]) -> ProbeResult:
    if not isinstance(gate.suite.target, AgentSpec):
        return untried(_UNTOUCHED, "another harness runs the tests")
    from floorline.runs.targets.agent import untouched_records

    name, grader = gate.suite.name, gate.loaded.grader
    records = untouched_records(job_of(gate.loaded, RunOptions()), list(cases))
    if passing := [case.id for case in cases if apply(grader, case, records[case.id]).ok]:
        said = f"it already passes the tests of {counted(len(passing), 'case')}: {listed(passing)}"
        finding = Finding.worse(
            "golden-passes",
            f"{name}: before the agent has touched the golden repo, {said}",
            "An agent that does nothing passes these cases. Add a test that fails until the work "
            "is done.",
            cases=passing[:MOST_IDS],
        )
        return failed(_UNTOUCHED, said, finding)
    if broken := {case: why for case, record in records.items() if (why := _not_run(record))}:
        said = f"the tests of {counted(len(broken), 'case')} could not be run"
        finding = Finding.unjudged(
            "golden-untested",
            f"{name}: on the untouched golden repo, {said}",
            "A test that cannot run has detected nothing. Install what it needs, or correct it.",
            details=[f"{case}: {why}" for case, why in broken.items()][:5],
            cases=list(broken)[:MOST_IDS],
        )
        return untried(_UNTOUCHED, said, finding)
    return held(_UNTOUCHED, f"fails the tests of {counted(len(cases), 'case')}")


def _not_run(record: Record) -> str | None:
    """Why the tests could not run, or None if some test ran and failed."""
    if record.error is not None:
        return record.error
    failures = [test for test in extra_of(record)["tests"] if test["exit_code"] != 0]
    if any(map(_ran, failures)):
        return None
    return f"{shown(failures[0]['command'])} {failures[0].get('stopped', 'could not be started')}"


def _ran(test: CommandRun) -> bool:
    has_ended = test["exit_code"] not in (None, *_CANNOT_START)
    return has_ended and not _NO_RUNNER.search(test.get("output", ""))
