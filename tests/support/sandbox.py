"""A scratch project in which tests run the real command line and real git."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
SHARED = REPO.parent / "shared"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [finding["code"] for finding in self.json["findings"]]

    def finding(self, code):
        found = [finding for finding in self.json["findings"] if finding["code"] == code]
        assert found, f"no {code} among {self.json['findings']}"
        return found[0]

    def metric(self, suite, name, slice="overall"):
        return self.json["suites"][suite]["metrics"][slice][name]

    def expect(self, code):
        assert self.code == code, f"exit {self.code}, not {code}\n{self.out[:6000]}\n{self.err}"
        assert "Traceback" not in self.err or code == 4, self.err
        return self


class Sandbox:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, content):
        """Text is dedented; bytes are written as they are; a list becomes JSON Lines."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content).encode()
        elif isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text, f"{old!r} is not in {name}"
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def start(self, *args, env=None, cwd=None, **popen):
        return subprocess.Popen(
            [sys.executable, "-m", "floorline", *map(str, args)],
            cwd=self.root / (cwd or "."),
            env=os.environ | (env or {}),
            **{
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
                **popen,
            },
        )

    def cli(self, *args, **options):
        with self.start(*args, **options) as process:
            out, err = process.communicate()
        return Result(process.returncode, out.decode(), err.decode(errors="replace"))

    def json(self, command, *args, **options):
        return self.cli(command, "--format", "json", *args, **options)

    def git(self, *args):
        done = subprocess.run(["git", *map(str, args)], cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def commit(self, message="Change"):
        """Commit everything, making the repo first if need be. Returns the commit's id."""
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")
