"""floorline's own commands, whose config and floors the audit can read in full."""

import posixpath
import re
from collections.abc import Sequence
from typing import get_args

from floorline.errors import FloorlineError
from floorline.files import shown
from floorline.graders.registry import declared
from floorline.model.floors import Limits
from floorline.model.grades import Tier
from floorline.model.suites import Project, Suite
from floorline.model.tool_results import Evidence
from floorline.project.baselines import sidecar_path
from floorline.project.config import CONFIG, is_skipped, parse_project
from floorline.project.floors_file import floors_path, parse_floors
from floorline.project.gold_files import gold_files
from floorline.project.paths import BASELINES, METRICS
from floorline.tools.audit.evals.harness import Floors, Harness, Role
from floorline.tools.audit.evals.sources import Source
from floorline.tools.audit.expressions import Unknown, unknown_in
from floorline.tools.audit.repo import Repo, is_under, joined
from floorline.tools.audit.shell.builtins import operands, option
from floorline.tools.audit.trace import Call, doubts_of

_VALUED = (
    "--config --base --tier --from --release --format --out --scheduler --save --shard --case "
    "--runs --reason --metrics --badge --save-runs --skip-project"
)
_WRITERS = ("calibrate", "record", "waive")


def arguments_of(call: Call) -> list[str] | None:
    """What floorline is given, or None if the call is not floorline's."""
    if call.action.endswith("/floorline"):
        inputs = {name: call.env.get(name, "") for name in ("suites", "config", "args")}
        config = ["--config", inputs["config"]] if inputs["config"] else []
        return [
            "gate",
            *inputs["suites"].replace(",", " ").split(),
            *config,
            *inputs["args"].split(),
            *(["--all-projects"] if call.env.get("all-projects") == "true" else []),
        ]
    match [call.program, *call.argv[1:]]:
        case ["floorline", *rest] | ["python", "-m", "floorline", *rest]:
            return [] if {"--help", "-h", "--dry-run"}.intersection(rest) else rest
    return None


def recognise(call: Call, repo: Repo) -> list[Harness] | None:
    arguments = arguments_of(call)
    if not arguments:
        return None if arguments is None else []
    command, *rest = arguments
    if command == "gate" and "--all-projects" in rest:
        configs = [file for file in repo.files if posixpath.basename(file) == CONFIG]
        folder, skip = _folder(call), option(rest, "--skip-project")
        homes = [
            posixpath.relpath(f"/{c}/..", f"/{folder}") for c in configs if is_under(c, folder)
        ]
        gated = (home for home in homes if not is_skipped(home, skip))
        return [found for home in gated for found in as_gate(call, repo, [*rest, "--config", home])]
    if command in ("gate", "run"):
        return as_gate(call, repo, rest, judges=command == "gate")
    if command in ("score", "compare"):
        return [_ad_hoc(command, rest)]
    role = _role(command, rest)
    config = _config(call, repo, rest)
    if role is Role.CHECKS_CLAIMS and (metrics := option(rest, "--metrics")):
        config = "" if "://" in metrics[-1] else repo.nearest(joined(call.cwd, metrics[-1]), CONFIG)
    return [Harness(role, project=config)] if role else []


def from_python(call: Call, repo: Repo, source: Source) -> list[Harness]:
    """`floorline.gate().raise_for_verdict()` in a script or a test, on the nearest config."""
    is_gate = "floorline" in source.imports and {"gate", "raise_for_verdict"} <= source.names
    return as_gate(call, repo, []) if is_gate and "config" not in source.names else []


def _role(command: str, rest: list[str]) -> Role | None:
    if command == "publish":
        return Role.CHECKS_PUBLISHED if "--check" in rest else Role.WRITES_FIGURES
    if command == "claims":
        return Role.WRITES_FIGURES if "--write" in rest else Role.CHECKS_CLAIMS
    if command == "fresh" and "publish" in rest and any(w.endswith("metrics.json") for w in rest):
        return Role.CHECKS_PUBLISHED
    return Role.WRITES_BASELINE if command in _WRITERS else None


def _ad_hoc(command: str, rest: list[str]) -> Harness:
    if command == "compare":
        return Harness(
            Role.EVAL, Floors.DECLARED, "it compares two runs, and has no measured floor"
        )
    if option(rest, "--floor", "--ceiling"):
        return Harness(Role.EVAL, Floors.DECLARED, "its --floor was typed by a person")
    return Harness(Role.EVAL, Floors.NONE, "it is given no --floor")


def _folder(call: Call) -> str:
    return joined("", call.env.get("working-directory", "")) if call.action else call.cwd


def _config(call: Call, repo: Repo, arguments: Sequence[str]) -> str:
    folder = _folder(call)
    if named := option(arguments, "--config"):
        path = joined(folder, named[-1])
        return joined(path, CONFIG) if repo.has_folder(path) else path
    return repo.nearest(folder, CONFIG)


def as_gate(call: Call, repo: Repo, arguments: list[str], *, judges: bool = True) -> list[Harness]:
    config = _config(call, repo, arguments)
    harness = Harness(Role.EVAL, Floors.NONE, project=config)
    harness.reads_outputs = bool(option(arguments, "--from"))
    harness.key = "it is given --live" if "--live" in arguments else ""
    try:
        project = parse_project(repo.text(config), repo.root / config)
        file = shown(floors_path(project), repo.root)
        text = repo.text(file) if repo.has(file) else ""
        limits = parse_floors(text, file).suites
    except FloorlineError as error:
        harness.floors, harness.note = Floors.UNKNOWN, str(error)
        return [harness]
    suites = _selected(project, arguments)
    harness.baselines = [file, shown(project.evals / BASELINES, repo.root)]
    harness.inputs = [path for suite in suites for path in _inputs(project, suite, config, call)]
    harness.reads_outputs |= any(suite.target.kind == "outputs" for suite in suites)
    if not judges:
        harness.note = "`floorline run` does not check floors"
    else:
        _add_floors(
            harness, repo, project, {s.name: limits.get(s.name, {}) for s in suites if s.gate}
        )
        _add_line(harness, file, text)
    if not suites and unknown_in(*arguments):
        harness.floors, harness.note = Floors.UNKNOWN, "the suites that it is given are computed"
    elif not suites:
        harness.doubts = doubts_of(Unknown(), call.place, "no suite is selected")
    elif option(arguments, "--case"):
        harness.doubts = doubts_of(Unknown(), call.place, "--case")
    return [harness]


def _selected(project: Project, arguments: list[str]) -> list[Suite]:
    """The suites that are named, or else those of the tiers asked for."""
    suites = project.suites.values()
    if names := operands(arguments, _VALUED):
        return [suite for suite in suites if suite.name in names or suite.family in names]
    tiers = option(arguments, "--tier") or ["unit"]
    return [suite for suite in suites if not suite.held_out and _tier(suite) in tiers]


def _tier(suite: Suite) -> Tier:
    """A custom grader would have to be imported to be asked."""
    tiers = (declared(spec.name).tier for spec in suite.grader.each().values())
    return max(tiers, key=get_args(Tier).index)


def _inputs(project: Project, suite: Suite, config: str, call: Call) -> list[str]:
    paths = gold_files(project, suite)
    for corpus in suite.corpus.values():
        if corpus.env in call.env:
            paths.append(call.env[corpus.env or ""])
        elif not corpus.git:
            paths.append(corpus.path or f"~/wherever ${corpus.env} points")
    folder = posixpath.dirname(config)
    return [path if path.startswith("~") else joined(folder, path) for path in paths]


def _add_floors(harness: Harness, repo: Repo, project: Project, limits: dict[str, Limits]) -> None:
    measured = [n for n, own in limits.items() if any(limit.is_measured for limit in own.values())]
    harness.ungated = [name for name in project.suites if name not in measured]
    if measured:
        harness.floors = Floors.MEASURED
    elif any(limits.values()):
        harness.floors, harness.note = Floors.DECLARED, "its floors are all declared"
    else:
        harness.note = "no suite that it gates has a floor"
    sidecars = [shown(sidecar_path(project.evals, name), repo.root) for name in measured]
    published = shown(project.evals / METRICS, repo.root)
    if sidecars and all(map(repo.has, sidecars)) and repo.has(published):
        harness.sidecar = sidecars[0]


def _add_line(harness: Harness, file: str, text: str) -> None:
    if harness.floors is Floors.MEASURED:
        found = re.search("noise|deterministic", re.sub("#.*", lambda c: " " * len(c[0]), text))
        line = text.count("\n", 0, found.start() if found else 0) + 1
        harness.evidence.append(Evidence(file, line, "enforces measured floors"))
