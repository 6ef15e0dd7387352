"""The target that runs an agent in a throw-away copy of a repo."""

from floorline.model.targets import Command, TargetSpec, Text


class AgentSpec(TargetSpec, frozen=True):
    """Runs a command in a throw-away copy of a repo and records what it did."""

    kind = "agent"
    lane = "live"
    agent: Command
    workspace: Text | None = None
