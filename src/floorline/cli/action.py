"""What action.yml runs: fetch the base, gate, show the report, and exit as the gate did."""

import base64
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from floorline.cli.announce import announce, comment_key
from floorline.cli.output import render, save, say, write
from floorline.errors import DataError, UsageError
from floorline.model.findings import Finding
from floorline.model.report import EXIT_CODES, Report
from floorline.project import git
from floorline.project.base import find_base
from floorline.project.config import CONFIG, find_config
from floorline.reports.annotations import annotations

_FILES = {"html": "report.html", "markdown": "report.md", "junit": "report.xml"}


@dataclass(frozen=True)
class Inputs:
    suites: list[str]
    config: str
    base: str
    args: list[str]
    comment: bool
    comment_key: str
    token: str

    @classmethod
    def taken(cls) -> "Inputs":
        """Read from the environment and removed from it, so that no target inherits the token."""

        def take(name: str) -> str:
            return os.environ.pop(f"FLOORLINE_INPUT_{name}", "").strip()

        def switch(name: str) -> bool:
            value = take(name.upper().replace("-", "_")).lower()
            if value not in ("true", "false"):
                raise _bad_input(name, f'is "{value}"', "Give it true or false.")
            return value == "true"

        comment, all_projects = switch("comment"), switch("all-projects")
        try:
            args = shlex.split(take("ARGS"))
        except ValueError as error:
            raise _bad_input("args", f"cannot be split ({error})", "Close the quote.") from None
        args += ["--all-projects"] if all_projects else []
        suites = take("SUITES").replace(",", " ").split()
        config, base, key, token = map(take, ("CONFIG", "BASE", "COMMENT_KEY", "TOKEN"))
        return cls(suites, config, base, args, comment, key, token)

    def arguments(self) -> list[str]:
        flags = {"--config": self.config, "--base": self.base}
        return [*self.args, *(f"{flag}={value}" for flag, value in flags.items() if value)]

    def key(self) -> str:
        """By default, two uses share a comment only if they gate the same thing in the same job."""
        words = [self.config, *self.args, *self.suites]
        return self.comment_key or comment_key(Path.cwd(), *words)

    def old_key(self) -> str:
        place = [os.environ.get("GITHUB_JOB", ""), os.fspath(Path.cwd())]
        return self.comment_key or shlex.join([*place, self.config, *self.args, *self.suites])


def _bad_input(name: str, problem: str, remedy: str) -> UsageError:
    return UsageError("bad-input", f"the Action's input `{name}` {problem}", remedy=remedy)


def main() -> int:
    try:
        inputs = Inputs.taken()
    except UsageError as error:
        write(sys.stdout, annotations([Finding.from_error(error)])[0] + "\n")
        return error.exit_code
    config = _config(inputs)
    fetch_base(config.parent, inputs.base or None, inputs.token)
    folder = Path(tempfile.mkdtemp(prefix="floorline-", dir=os.environ.get("RUNNER_TEMP")))
    code, report = _gate(inputs, folder / "report.json")
    try:
        _set_outputs({"verdict": report.verdict, "exit-code": str(code), "reports": str(folder)})
        for format, name in _FILES.items():
            save(render(report, format, config), folder / name)
        token = inputs.token if inputs.comment else None
        announce(report, config.parent, token=token, key=inputs.key(), old_key=inputs.old_key())
    except Exception as error:  # whatever goes wrong in showing a verdict, it stands
        say(f"floorline could not show the report: {type(error).__name__}: {error}")
    return code


def fetch_base(root: Path, named: str | None, token: str) -> None:
    """GitHub's default checkout of one commit leaves out the base.

    Fetches one more commit if that is enough, else all history. The gate says if it is missing.
    """
    head = git.ask(root, "rev-parse", "HEAD")
    if head is None or _has_base(root, named):
        return
    if _is_shallow(root):
        _fetch(root, token, "--deepen=1", "origin", head)
    if not _has_base(root, named):
        whole = ["--unshallow"] if _is_shallow(root) else []
        _fetch(root, token, *whole, "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")


def _is_shallow(root: Path) -> bool:
    return git.ask(root, "rev-parse", "--is-shallow-repository") == "true"


def _has_base(root: Path, named: str | None) -> bool:
    """True when no base is needed, or it is here with the history that joins it to HEAD."""
    try:
        base = find_base(root, named)
    except DataError:
        return False
    return base is None or git.ask(root, "merge-base", base, "HEAD") is not None


def _fetch(root: Path, token: str, *arguments: str) -> None:
    environment = git.clean_environment() | {"GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(
        ["git", "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *arguments],
        cwd=root,
        env=environment | _signed_in(token),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    for line in done.stderr.decode(errors="replace").splitlines():
        say(f"git fetch: {line}")


def _signed_in(token: str) -> dict[str, str]:
    """Git settings that send the token only to this GitHub, without putting it in a file or
    argument.
    """
    server = os.environ.get("GITHUB_SERVER_URL")
    if not (token and server):
        return {}
    basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value drops a header that the checkout left: GitHub refuses to get two.
    headers = ["", f"Authorization: Basic {basic}"]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    settings = {"GIT_CONFIG_COUNT": str(first + len(headers))}
    for place, header in enumerate(headers, first):
        settings[f"GIT_CONFIG_KEY_{place}"] = f"http.{server}/.extraheader"
        settings[f"GIT_CONFIG_VALUE_{place}"] = header
    return settings


def _config(inputs: Inputs) -> Path:
    """Does not raise for a missing config: the gate reports that, so it reaches the comment."""
    if "--all-projects" in inputs.args:
        return Path.cwd() / CONFIG
    try:
        return find_config(inputs.config or None)
    except UsageError:
        return Path.cwd() / CONFIG


def _gate(inputs: Inputs, out: Path) -> tuple[int, Report]:
    """If the gate wrote no report, makes one that says so, to replace an earlier comment."""
    gate = [sys.executable, "-P", "-m", "floorline", "gate", *inputs.arguments()]
    command = [*gate, "--format=json", f"--out={out}", "--", *inputs.suites]
    code = subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode
    try:
        return code, msgspec.json.decode(out.read_bytes(), type=Report)
    except (OSError, msgspec.MsgspecError):
        finding = Finding.unjudged(
            "no-verdict",
            f"the gate ended with exit {code} and no report, so nothing was judged",
            "The job's log has the cause.",
        )
        return max(code, 0) or EXIT_CODES["cannot_judge"], Report.of("gate", [finding])


def _set_outputs(outputs: dict[str, str]) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.writelines(f"{name}={value}\n" for name, value in outputs.items())


if __name__ == "__main__":
    sys.exit(main())
