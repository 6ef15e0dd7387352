"""The target for each kind of spec. Each is imported only when a suite uses it."""

import importlib

from floorline.model.targets import CommandSpec, TargetSpec
from floorline.running.job import Job
from floorline.running.targets.base import Target

BUILT_IN = {
    "python": "python:PythonTarget",
    "command": "command:CommandTarget",
    "harness": "harness:HarnessTarget",
    "model": "model:ModelTarget",
    "http": "http:HttpTarget",
    "agent": "agent:AgentTarget",
}


def is_harness(spec: TargetSpec) -> bool:
    return isinstance(spec, CommandSpec) and spec.writes is not None


def build_target(job: Job) -> Target:
    spec = job.suite.target
    module, _, name = BUILT_IN["harness" if is_harness(spec) else spec.kind].partition(":")
    kind: type[Target] = getattr(
        importlib.import_module(f"floorline.running.targets.{module}"), name
    )
    return kind(job)
