"""A loopback GitHub, and a runner for the steps of action.yml."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from ruamel.yaml import YAML

from support.sandbox import REPO, Result

TOKEN = "ghs_token-for-tests"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
ACTION = YAML(typ="safe").load(REPO / "action.yml")


class Api(ThreadingHTTPServer):
    """The comments of pull request 7 in o/r. With `refusal`, every write gets that status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.calls, self.refusal, self.user = [], [], None, BOT

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})

    def answer(self, method, url, body):
        path, query = url.path, parse_qs(url.query)
        if path == "/user":
            return (403, {}) if self.user is BOT else (200, self.user)
        if method == "GET" and path == "/repos/o/r/issues/7/comments":
            size, page = int(query["per_page"][0]), int(query["page"][0])
            return 200, self.comments[(page - 1) * size : page * size]
        if self.refusal or len(body["body"]) > 65_536:
            return self.refusal or 422, {"message": "refused"}
        if method == "POST" and path == "/repos/o/r/issues/7/comments":
            self.add(body["body"], self.user)
            return 201, self.comments[-1]
        if method == "PATCH" and path.startswith("/repos/o/r/issues/comments/"):
            self.comments[int(path.rpartition("/")[2]) - 1].update(body)
            return 200, {}
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        self.server.calls.append(self.command)
        status, reply = 401, {}
        if self.headers["authorization"] == f"Bearer {TOKEN}":
            status, reply = self.server.answer(self.command, urlsplit(self.path), sent)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass


def job_environment(folder, workspace, api, event, payload):
    """GitHub's variables for one job. Its files are in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "event.json").write_text(json.dumps(payload))
    return {
        "CI": "true",
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTION_PATH": str(REPO),
        "GITHUB_API_URL": api.url,
        "GITHUB_SERVER_URL": api.url,
        "GITHUB_BASE_REF": "main" if event == "pull_request" else "",
        "GITHUB_EVENT_NAME": event,
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_JOB": "evals",
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_REPOSITORY": "o/r",
        "GITHUB_RUN_ID": "99",
        "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
        "GITHUB_WORKSPACE": str(workspace),
        "RUNNER_TEMP": str(folder),
    }


def bash(script, folder, env):
    """As the runner's `shell: bash`, with this Python first on PATH."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
        cwd=folder,
        env=os.environ | path | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def run_step(name, env, inputs=None):
    """One step of action.yml, with its expressions filled in as the runner does."""
    values = {key: spec["default"] for key, spec in ACTION["inputs"].items()} | (inputs or {})

    def filled(text):
        text = re.sub(r"\$\{\{ inputs\.([\w-]+) \}\}", lambda found: values[found[1]], text)
        return text.replace("${{ github.token }}", TOKEN)

    [step] = [step for step in ACTION["runs"]["steps"] if step["name"] == name]
    folder = Path(env["GITHUB_WORKSPACE"]) / filled(step.get("working-directory", "."))
    return bash(step["run"], folder, env | {key: filled(text) for key, text in step["env"].items()})
