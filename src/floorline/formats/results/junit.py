"""JUnit XML: each test is a case, and its properties are fields."""

import re
from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from floorline.errors import counted, listed
from floorline.formats import table
from floorline.formats.cells import cell_number
from floorline.formats.results.promptfoo import GRADER_FAILED
from floorline.formats.results.rows import Result, check_totals, number_repeats, table_of
from floorline.formats.table import Request, Table
from floorline.model.findings import Finding

_PARAMETER = re.compile(r"[^\[]*\[(.+)\]", re.DOTALL)
_NUMBERED = re.compile(r"test \d+: ")
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|[ntr\\])")
_NOT_RUN = ("notrun", "disabled", "skipped")
_NAMES = (
    "metadata.id",
    "name",
    "parameter",
    "unescaped.id",
    "unescaped.name",
    "unescaped.parameter",
)


@dataclass
class _Test:
    line: int
    suite: str
    attributes: dict[str, str]
    properties: dict[str, list[str]] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)


class _Collector:
    """Gathers tests from the parser's events, which alone know their lines."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.tests: list[_Test] = []
        self.open: list[tuple[str, dict[str, str]]] = []
        self.test: _Test | None = None
        self.tool = ""
        self.faults = 0
        self.stated_faults = [0.0, 0.0]
        """Failures and errors as the root counts them, and as its children do."""
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.EntityDeclHandler = self._refuse_entity

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        if not self.open:
            self.tool = attributes.get("name", "")
            if tag not in ("testsuites", "testsuite"):
                what = f"is XML that starts with <{tag}>, not JUnit's <testsuites>"
                raise self.request.malformed(what, "Export it as CSV or JSON Lines.", line)
        if len(self.open) >= table.DEPTH:
            raise table.too_deep(self.request.file, line)
        if tag in ("testsuites", "testsuite") and len(self.open) < 2:
            stated = (cell_number(attributes.get(key)) for key in ("failures", "errors"))
            self.stated_faults[len(self.open)] += sum(filter(None, stated))
        if tag == "testcase":
            self.test = _Test(line, self.open[-1][1].get("name", ""), attributes)
            self.tests.append(self.test)
            if attributes.get("status") in _NOT_RUN:
                self.test.outcomes["skipped"] = ""
        elif self.test and tag == "property":
            values = self.test.properties.setdefault(attributes.get("name", ""), [])
            values.append(attributes.get("value", ""))
        elif self.test and tag in ("failure", "error", "skipped"):
            self.test.outcomes.setdefault(tag, attributes.get("message", ""))
            self.faults += tag != "skipped"
        self.open.append((tag, attributes))

    def _end(self, tag: str) -> None:
        self.open.pop()
        if tag == "testcase":
            self.test = None

    def _text(self, text: str) -> None:
        tag = self.open[-1][0]
        if self.test and self.test.outcomes.get(tag) == "":
            self.test.outcomes[tag] = text.strip()
        if self.test and self.tool == "promptfoo" and tag == "failure":
            for line in text.splitlines():
                if broke := GRADER_FAILED.match(line.removeprefix("Reason: ")):
                    self.test.outcomes.setdefault("error", f"an assertion broke: {broke[0]}")

    def _refuse_entity(self, *_: object) -> NoReturn:
        what = "declares XML entities, and none are allowed"
        raise table.exceeded(what, self.request.file, self.parser.CurrentLineNumber)


def read_junit(content: bytes, request: Request) -> Table:
    collector = _Collector(request)
    document = content.lstrip()
    skipped = content.count(b"\n", 0, len(content) - len(document))
    try:
        collector.parser.Parse(document, True)
    except expat.ExpatError as error:
        what = f"is not valid XML: {expat.ErrorString(error.code)}"
        raise request.malformed(what, "Write the report again.", error.lineno + skipped) from None
    tests = _without_teardowns(collector.tests)
    is_promptfoo = collector.tool == "promptfoo"
    qualified = not is_promptfoo or len({test.suite for test in tests}) > 1
    results = [_result(test, is_promptfoo, qualified) for test in tests]
    kept = list(range(len(tests))) if is_promptfoo else _one_of_each(results)
    if is_promptfoo:
        number_repeats(results)
    lines = [tests[at].line + skipped for at in kept]
    found = table_of("JUnit", request.file, [results[at] for at in kept], lines.__getitem__, _NAMES)
    for row in found.rows:
        row["unescaped"] = {key: _unescaped(row[key]) for key in ("id", "name", "parameter")}
    if len(kept) < len(tests):
        found.findings.append(_reruns(results, set(kept), request.file))
    # Tools differ on what they count as a test, but a failure that we did not see is never right.
    stated = max(*collector.stated_faults, collector.faults)
    check_totals(found, {"failures and errors": (stated, collector.faults)})
    return found


def _one_of_each(results: list[Result]) -> list[int]:
    """The worst entry of each test, and of equal ones the last.

    pytest writes a failed attempt that it ran again as a pass, so repeats cannot be trials.
    """
    worst: dict[str, tuple[tuple[bool, ...], int]] = {}
    for at, result in enumerate(results):
        entry = (result.passed is False, result.error is not None, result.score is None), at
        worst[result.id] = max(entry, worst.get(result.id, entry))
    return sorted(at for _, at in worst.values())


def _reruns(results: list[Result], kept: set[int], file: str) -> Finding:
    ids = dict.fromkeys(result.id for at, result in enumerate(results) if at not in kept)
    return Finding.note(
        "repeated-tests",
        f"{file}: has several entries for {counted(len(ids), 'test')}, and the worst result is "
        f"used",
        "If they are not reruns of one test, give each test a name of its own.",
        file=file,
        details=[listed(ids)],
    )


def _unescaped(name: object) -> str:
    r"""pytest writes the parameter `größe` as `gr\xf6\xdfe`."""
    text = _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), str(name))
    return text.encode(errors="replace").decode()


def _without_teardowns(tests: list[_Test]) -> list[_Test]:
    """pytest writes a test twice when it fails and its teardown then fails too."""
    kept: list[_Test] = []
    for test in tests:
        is_teardown = test.outcomes.get("error", "").startswith("failed on teardown")
        if is_teardown and kept and kept[-1].attributes.get("name") == test.attributes.get("name"):
            kept[-1].outcomes |= test.outcomes
        else:
            kept.append(test)
    return kept


def _result(test: _Test, is_promptfoo: bool, qualified: bool) -> Result:
    """A skipped test was not judged. A property named `score` replaces the 1 or 0."""
    name, group = test.attributes.get("name", ""), test.attributes.get("classname") or test.suite
    if is_promptfoo and (number := _NUMBERED.match(name)):
        name = name[number.end() :]
    parameter = _PARAMETER.fullmatch(name)
    properties = {key: v[0] if len(v) == 1 else v for key, v in test.properties.items()}
    passed = "failure" not in test.outcomes
    return Result(
        id=f"{group}::{name}" if group and name and qualified else name,
        score=None if passed and test.outcomes else properties.get("score", float(passed)),
        passed=passed,
        reason=test.outcomes.get("failure"),
        error=test.outcomes.get("error"),
        latency=test.attributes.get("time"),
        metadata={
            "suite": test.suite,
            "classname": group,
            "name": name,
            "parameter": parameter[1] if parameter else name,
            **properties,
        },
    )
