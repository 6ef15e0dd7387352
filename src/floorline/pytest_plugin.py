"""`pytest --floorline`: each suite's health and each floor is a test.

pytest imports this module in every session, so all else is imported only once the flag is seen.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from floorline.errors import FloorlineError
    from floorline.model.findings import Finding
    from floorline.model.report import Report
    from floorline.model.suites import Project
    from floorline.reports.outcomes import Outcome


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("floorline", "evals as a merge gate").addoption
    add("--floorline", action="store_true", help="Make each floor and suite's health a test.")
    add("--floorline-config", metavar="FILE", help="The floorline.toml; by default the nearest.")
    add("--floorline-suite", metavar="NAME", action="append", help="Gate this suite. Repeatable.")
    add("--floorline-tier", metavar="NAME", action="append", help="Gate this tier. Repeatable.")
    add("--floorline-base", metavar="REF", help="The base commit, such as origin/main.")
    add("--floorline-live", action="store_true", help="Let live suites run, and spend money.")
    add("--floorline-strict", action="store_true", help="Fail on a warning.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("floorline"):
        config.addinivalue_line("markers", "floorline: a test that `--floorline` adds")
        config.pluginmanager.register(Gate(config), "floorline-gate")


class Gate:
    """Lists the tests from the config and the floors, and gates once, when the first one runs."""

    def __init__(self, config: pytest.Config) -> None:
        from floorline.errors import FloorlineError
        from floorline.project.config import load_project
        from floorline.project.floors_file import load_floors

        self._config = config
        self._report: Report | None = None
        self._outcomes: dict[tuple[str | None, str], Outcome] = {}
        try:
            self.project: Project = load_project(config.getoption("floorline_config"))
            self._floors = load_floors(self.project)
        except FloorlineError as error:
            raise pytest.UsageError("\n".join(_finding(error).lines())) from None

    def tests(self) -> Iterator[tuple[str | None, str]]:
        from floorline.reports.outcomes import HEALTH, REST, limit_name

        named = self._config.getoption("floorline_suite")
        for name, suite in self.project.suites.items():
            if not named or name in named or suite.family in named:
                yield name, HEALTH
                yield from ((name, limit_name(*key)) for key in self._floors.suites.get(name, ()))
        yield None, REST

    def outcome(self, suite: str | None, name: str) -> "Outcome":
        """A floor that the report does not mention was not judged, and never passes."""
        from floorline.reports.outcomes import HEALTH, Outcome, outcomes

        if not self._outcomes:
            self._outcomes = {(each.suite, each.name): each for each in outcomes(self.report())}
        if (suite, name) in self._outcomes:
            return self._outcomes[suite, name]
        health = self._outcomes.get((suite, HEALTH))
        if health and health.state == "skipped":
            return health
        lines = ["not judged: see the other floorline tests"]
        return Outcome(suite, name, "error" if self.report().exit_code else "skipped", lines)

    def report(self) -> "Report":
        import msgspec

        from floorline.model.findings import Finding
        from floorline.model.report import Report

        if self._report is None:
            # This stands if the gate is cut short, as by a time limit, so it is not paid for twice.
            cut = Finding.unjudged(
                "no-verdict", "the gate did not finish", "See the first failure."
            )
            self._report = Report.of("gate", [cut])
            sent = getattr(self._config, "workerinput", {}).get("floorline")
            self._report = msgspec.json.decode(sent, type=Report) if sent else self._gate()
        return self._report

    def _gate(self) -> "Report":
        import floorline

        option = self._config.getoption
        try:
            return floorline.gate(
                *option("floorline_suite") or (),
                config=self.project.config,
                tiers=option("floorline_tier") or (),
                base=option("floorline_base"),
                live=option("floorline_live"),
                strict=option("floorline_strict"),
            )
        except floorline.FloorlineError as error:
            return floorline.Report.of("gate", [_finding(error)])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """First, so that `-k` and `-m` choose among these tests too."""
        path = self.project.config
        inside = path.is_relative_to(self._config.rootpath)
        name = path.relative_to(self._config.rootpath).as_posix() if inside else path.name
        file = ConfigFile.from_parent(session, path=path, nodeid=name, gate=self)
        items.extend(session.genitems(file))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Under xdist the controller gates, so that the workers do not each run the system."""
        node.workerinput["floorline"] = self.report().to_json()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        from floorline.model.text import log_line
        from floorline.reports import outline
        from floorline.reports.outline import VERDICTS

        if report := self._report:
            terminalreporter.section("floorline")
            lines = [f"{VERDICTS[report.verdict]}. {outline.headline(report)}"]
            lines += [f"Waived: {outline.waived(waiver)}" for waiver in report.waivers]
            for finding in report.findings:
                lines += finding.lines() if finding.level == "warning" else []
            for line in lines + outline.scope(report):
                terminalreporter.line(log_line(line))


class ConfigFile(pytest.File):
    """floorline.toml, as the file that contains the tests."""

    def __init__(self, *, gate: Gate, **node: Any) -> None:
        super().__init__(**node)
        self.gate = gate

    def collect(self) -> Iterator[pytest.Item]:
        from floorline.model.text import log_line

        for suite, name in self.gate.tests():
            title = log_line(f"{suite}::{name}" if suite else name)
            yield Check.from_parent(self, name=title, gate=self.gate, key=(suite, name))


class Check(pytest.Item):
    def __init__(self, *, gate: Gate, key: tuple[str | None, str], **node: Any) -> None:
        super().__init__(**node)
        self._gate, self._key = gate, key
        self.add_marker("floorline")

    def runtest(self) -> None:
        from floorline.model.text import log_line

        outcome = self._gate.outcome(*self._key)
        message = "\n".join(map(log_line, outcome.lines))
        if outcome.state == "skipped":
            pytest.skip(message)
        if outcome.state != "passed":
            pytest.fail(message, pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, pytest.fail.Exception):
            return excinfo.value.msg
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _finding(error: "FloorlineError") -> "Finding":
    from floorline.model.findings import Finding

    return Finding.from_error(error)
