"""Scripted workers that reply, fail or stall on cue, to test an orchestrator with no model.

`Worker` is the Python callable; `python -m floorline.fakes` is the command.
"""

from floorline.fakes.worker import Worker, WorkerFailed

__all__ = ["Worker", "WorkerFailed"]
