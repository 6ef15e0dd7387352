"""Calls a JavaScript or TypeScript function in a Node worker, as a Python one is called."""

import shutil
import sys
from pathlib import Path

import msgspec

from floorline.model.targets import NodeSpec
from floorline.runs.process import OUTPUT_LIMIT, environment
from floorline.runs.targets.base import Halt
from floorline.runs.targets.python import PythonTarget
from floorline.runs.worker import pool

_PROGRAM = Path(pool.__file__).resolve().with_name("program.mjs")
_OWN_PIPES = 'exec "$@" 3 4 3<&0 4>&1 </dev/null >&2'
"""Node cannot move its own descriptors, so a shell puts the protocol out of the target's way."""


class NodeTarget(PythonTarget):
    def launch(self) -> pool.Launch:
        job, spec = self.job, self.job.suite.target
        assert isinstance(spec, NodeSpec)
        root, env, args = job.project.root.resolve(), environment(job), job.suite.args
        node = shutil.which("node", path=env.get("PATH"))
        if node is None:
            raise Halt(
                "no-interpreter",
                "a node target needs Node.js, and `node` is not on the PATH",
                remedy="Install Node.js 20.6 or later. In CI, set it up before floorline runs.",
            )
        command = [node, str(_PROGRAM)]
        if sys.platform != "win32":
            command = ["/bin/sh", "-c", _OWN_PIPES, "sh", *command]
        settings = {
            "file": str(root / spec.file),
            "name": spec.node.rpartition(":")[2],
            "args": msgspec.json.encode(args).decode() if args else None,
            "root": str(root),
            "limit": OUTPUT_LIMIT,
        }
        return pool.Launch(
            spec.node,
            command,
            root,
            env,
            settings,
            job.suite.seconds_per_case,
            job.options.log,
            remedy="Check the name: the file's path starts at the folder of floorline.toml. "
            "Install the project's packages. TypeScript needs tsx among them, or Node 22.18.",
        )
