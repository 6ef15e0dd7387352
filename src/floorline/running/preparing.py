"""A suite's `setup` command."""

from floorline.errors import DataError
from floorline.running.commands import environment, fill
from floorline.running.job import Job
from floorline.running.processes import Processes

SETUP_SECONDS = 3600.0


def set_up(job: Job, processes: Processes) -> None:
    """A server that the command leaves running lasts until `processes` is closed."""
    if job.suite.setup is None:
        return
    done = processes.run(
        fill(job.suite.setup, job.suite.args),
        cwd=job.project.root,
        env=environment(job),
        timeout=max(SETUP_SECONDS, job.suite.seconds_per_case),
        log=job.options.log,
        capture=False,
        linger=True,
    )
    if failure := done.failure():
        raise DataError(
            "setup-failed",
            f"`setup` {failure}",
            remedy="Run it by hand in the folder of floorline.toml. No case was run.",
        )
