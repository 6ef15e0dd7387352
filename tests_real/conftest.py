"""A real model behind a real OpenAI-compatible server on loopback. Run with `make test-real`."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from support.sandbox import REPO, Sandbox

MODEL = os.environ.get("TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
START_SECONDS = 600
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "OMP_NUM_THREADS": "1"}
OUTSIDE = ("CI_", "GITHUB_", "GITLAB_", "GIT_", "OPENAI_", "ANTHROPIC_")
GIT = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}


@dataclass
class Llm:
    """`transformers serve`. The `llm` fixture starts it again after a test has stopped it."""

    port: int
    log: Path
    process: subprocess.Popen | None = None
    model = f"openai:{MODEL}"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        if self.process:
            return
        program = shutil.which("transformers", path=Path(sys.executable).parent)
        assert program, "install tests_real/requirements.txt, or use `make test-real`"
        place = ["--host", "127.0.0.1", "--port", str(self.port)]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [program, "serve", MODEL, *place, "--device", "cpu", "--dtype", "float32"],
                env=QUIET | os.environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{self.port}/health").is_success:
                    return
            time.sleep(0.5)
        self.stop()
        pytest.fail(f"the server did not start:\n{self.log.read_text(errors='replace')[-3000:]}")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


@pytest.fixture(scope="session")
def _server(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Llm(port, tmp_path_factory.mktemp("llm") / "server.log")
    yield server
    server.stop()


@pytest.fixture
def llm(_server, monkeypatch):
    """The running server. LLM_URL, which examples/prompt reads, points at it."""
    _server.start()
    monkeypatch.setenv("LLM_URL", _server.url)
    return _server


@pytest.fixture
def box(tmp_path, monkeypatch):
    """An empty project, in an environment with no key and no sign of a pull request."""
    for name in list(os.environ):
        if name == "CI" or name.startswith(OUTSIDE):
            monkeypatch.delenv(name)
    for name, value in GIT.items():
        monkeypatch.setenv(name, value)
    return Sandbox(tmp_path / "project")


@pytest.fixture
def example(box):
    """A copy of examples/prompt."""
    scratch = shutil.ignore_patterns(".floorline")
    shutil.copytree(REPO / "examples" / "prompt", box.root, ignore=scratch, dirs_exist_ok=True)
    return box
